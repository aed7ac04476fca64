#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

namespace trainyard {

// Large blocks of memory that are freed together. They lie on huge pages where the system allows,
// which spares a page fault for every 4 KB of weights. Any thread may allocate.
class Arena {
 public:
  // 64-byte aligned and not cleared. Throws std::bad_alloc, as `new` does.
  template <typename T>
  T* Allocate(size_t count) {
    return static_cast<T*>(AllocateBytes(count * sizeof(T)));
  }

  // Forgets every allocation, and keeps the largest block for the next ones.
  void Reset();

 private:
  struct Unmap {
    size_t size_bytes;
    void operator()(char* start) const;
  };
  void* AllocateBytes(size_t size_bytes);

  std::mutex mutex_;
  std::vector<std::unique_ptr<char, Unmap>> blocks_;
  size_t used_bytes_ = 0;  // Of the last block.
};

}  // namespace trainyard
