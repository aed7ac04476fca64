#include "lib/io/store/read_ahead.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <map>
#include <mutex>

namespace trainyard {
namespace {

constexpr uint64_t kMostFetchBytes = 2 << 20, kMostAheadBytes = 24 << 20, kSharedBytes = 48 << 20;
constexpr size_t kMostExtents = 64;

std::atomic<uint64_t> bytes_held_for_reads = 0;

class ReadAheadFile : public File {
 public:
  ReadAheadFile(std::string path, uint64_t size_bytes, std::string head, RangeFetcher fetch)
      : File(std::move(path), size_bytes), fetch_(std::move(fetch)) {
    if (head.empty()) return;
    const uint64_t size = head.size();
    std::promise<absl::StatusOr<std::string>> known;
    known.set_value(std::move(head));
    extents_[0] = {size, 0, known.get_future()};
    bytes_held_for_reads += size;
  }
  ~ReadAheadFile() override {
    for (const auto& [offset, extent] : extents_) bytes_held_for_reads -= extent.size;
  }

  absl::StatusOr<size_t> ReadAt(uint64_t offset, std::span<char> buffer) const override {
    const size_t size = std::min(buffer.size(), size_bytes() - std::min(offset, size_bytes()));
    for (size_t done = 0; done < size;) {
      const auto [start, extent] = Cover(offset + done, size - done);
      const absl::StatusOr<std::string>& bytes = extent.bytes.get();
      RETURN_IF_ERROR(bytes.status());
      done += bytes->copy(&buffer[done], size - done, offset + done - start);
    }
    return size;
  }

 private:
  struct Extent {
    uint64_t size = 0;
    uint64_t streak = 0;  // The bytes of the extents that lead up to it without a gap.
    std::shared_future<absl::StatusOr<std::string>> bytes;
    uint64_t last_use = 0;
  };
  using Extents = std::map<uint64_t, Extent>;

  // The extent that holds `offset`. It also starts those that are likely to be read next.
  std::pair<uint64_t, Extent> Cover(uint64_t offset, uint64_t wanted) const {
    const std::lock_guard lock(mutex_);
    const auto here = FindOrAdd(offset, wanted, std::launch::deferred);
    here->second.last_use = ++clock_;
    const uint64_t ahead = std::min(std::max(wanted, here->second.streak / 2), kMostAheadBytes);
    const uint64_t horizon = std::min(offset + ahead, size_bytes());
    Evict(here->first, horizon);
    for (uint64_t at = here->first + here->second.size;
         at < horizon && bytes_held_for_reads < kSharedBytes;) {
      const auto next = FindOrAdd(at, horizon - at, std::launch::async);
      next->second.last_use = clock_;
      at = next->first + next->second.size;
    }
    return *here;
  }

  Extents::iterator FindOrAdd(uint64_t offset, uint64_t wanted, std::launch policy) const {
    const auto after = extents_.upper_bound(offset);
    uint64_t streak = 0;
    if (after != extents_.begin()) {
      const auto& [start, before] = *std::prev(after);
      if (offset < start + before.size) return std::prev(after);
      if (offset == start + before.size) streak = before.streak + before.size;
    }
    const uint64_t room = (after == extents_.end() ? size_bytes() : after->first) - offset;
    const uint64_t size =
        std::min(std::clamp(std::max(wanted, streak / 2), kLeastFetchBytes, kMostFetchBytes), room);
    bytes_held_for_reads += size;
    // With both policies, it is deferred only if no thread can be started.
    return extents_.emplace_hint(
        after, offset,
        Extent{size, streak,
               std::async(policy | std::launch::deferred, std::cref(fetch_), offset, size)});
  }

  // Drops the extents used longest ago, but for those that start in the given range.
  void Evict(uint64_t begin, uint64_t end) const {
    while (extents_.size() > kMostExtents ||
           bytes_held_for_reads > kSharedBytes - 2 * kMostFetchBytes) {
      const auto age = [&](const Extents::value_type& entry) {
        return entry.first >= begin && entry.first < end ? UINT64_MAX : entry.second.last_use;
      };
      const auto oldest = std::ranges::min_element(extents_, {}, age);
      if (age(*oldest) == UINT64_MAX || extents_.size() <= 2) return;
      bytes_held_for_reads -= oldest->second.size;
      extents_.erase(oldest);
    }
  }

  RangeFetcher fetch_;
  mutable std::mutex mutex_;
  mutable Extents extents_;  // By offset. Dropping one waits for its fetch.
  mutable uint64_t clock_ = 0;
};

}  // namespace

std::unique_ptr<File> NewReadAheadFile(std::string path, uint64_t size_bytes, std::string head,
                                       RangeFetcher fetch) {
  return std::make_unique<ReadAheadFile>(std::move(path), size_bytes, std::move(head),
                                         std::move(fetch));
}

}  // namespace trainyard
