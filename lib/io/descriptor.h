#pragma once

// POSIX file descriptors: for the local file system, standard streams and pipes.

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "lib/io/byte_source.h"

namespace trainyard {

// Owns a descriptor and closes it.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int number() const { return number_; }
  bool is_open() const { return number_ >= 0; }

  // Closes it now. Some file systems report a failed write only here.
  absl::Status Close(std::string_view name);

 private:
  int number_;
};

// Reads until the descriptor's end. `before_waiting` is called whenever a read would block.
std::unique_ptr<ByteSource> StreamDescriptor(std::string name, Descriptor descriptor,
                                             std::function<void()> before_waiting = nullptr);

// Writes all of `bytes`. Cancelled if the reader of a pipe has gone.
absl::Status WriteAll(int descriptor, std::string_view name, std::string_view bytes);

}  // namespace trainyard
