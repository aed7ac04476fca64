#include "lib/io/line_reader.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "lib/base/numbers.h"

namespace trainyard {

// The first CR or LF at or after `from`, or end_.
size_t LineReader::FindLineEnd(size_t from) const {
  constexpr size_t kWindow = 4096;  // Keeps a file with no LF from being rescanned for each line.
  for (; from < end_; from += kWindow) {
    const std::string_view window(buffer_.data() + from, std::min(kWindow, end_ - from));
    size_t found = window.find('\n');
    if (buffer_has_cr_) found = std::min(found, window.substr(0, found).find('\r'));
    if (found != std::string_view::npos) return from + found;
  }
  return end_;
}

absl::Status LineReader::Fill() {
  constexpr size_t kReadBytes = 64 << 10;
  if (begin_ > 0) {
    std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
    buffer_offset_ += begin_;
    end_ -= std::exchange(begin_, 0);
  }
  if (buffer_.size() < end_ + kReadBytes) buffer_.resize(end_ + kReadBytes);
  const absl::StatusOr<size_t> size = source_.Read(std::span(buffer_).subspan(end_));
  ended_ = !size.ok() || *size == 0;
  if (!size.ok()) {
    end_ = 0;
    return size.status();
  }
  buffer_has_cr_ = std::memchr(buffer_.data() + end_, '\r', *size) != nullptr;
  end_ += *size;
  return absl::OkStatus();
}

absl::StatusOr<std::optional<std::string_view>> LineReader::Next() {
  size_t searched = 0;  // Bytes after begin_ that hold no line end.
  while (true) {
    if (after_cr_ && begin_ < end_) {
      if (buffer_[begin_] == '\n') ++begin_;
      after_cr_ = false;
    }
    const size_t stop = FindLineEnd(begin_ + searched);
    const std::string_view line(buffer_.data() + begin_, stop - begin_);
    const bool terminated = stop < end_;
    const bool too_long = line.size() > max_line_bytes_;
    if (terminated || too_long || (ended_ && !line.empty())) {
      const uint64_t offset = buffer_offset_ + begin_;
      after_cr_ = terminated && buffer_[stop] == '\r';
      begin_ = stop + (terminated ? 1 : 0);
      searched = 0;
      if (std::exchange(skipping_, !terminated)) continue;
      ++line_number_;
      line_offset_ = offset;
      if (!too_long) return line;
      return LimitError(place(), ": the line is over the limit of ", HumanBytes(max_line_bytes_));
    }
    if (ended_) return std::nullopt;
    searched = line.size();
    RETURN_IF_ERROR(Fill());
  }
}

std::string LineReader::place() const { return Cat(source_.name(), ":", line_number_); }

}  // namespace trainyard
