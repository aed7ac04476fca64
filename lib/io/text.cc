#include "lib/io/text.h"

#include "lib/base/utf8.h"
#include "lib/io/compression.h"

namespace trainyard {
namespace {

class Utf16Stream : public ByteSource {
 public:
  Utf16Stream(std::unique_ptr<ByteSource> source, bool big_endian)
      : ByteSource(source->name()), source_(std::move(source)), big_endian_(big_endian) {}

 private:
  absl::StatusOr<size_t> ReadSome(std::span<char> buffer) override {
    while (converted_.empty()) {
      char block[16 << 10];
      ASSIGN_OR_RETURN(const size_t size, source_->Read(block));
      if (size == 0 && !raw_.empty()) {
        return DamagedError(name(), ": UTF-16 text ends in the middle of a character");
      }
      if (size == 0) return 0;
      raw_.append(block, size);
      RETURN_IF_ERROR(ConvertWholeCharacters());
    }
    const size_t size = converted_.copy(buffer.data(), buffer.size());
    converted_.erase(0, size);
    return size;
  }

  char32_t UnitAt(size_t at) const {
    const auto first = static_cast<uint8_t>(raw_[at]), second = static_cast<uint8_t>(raw_[at + 1]);
    return big_endian_ ? first << 8 | second : second << 8 | first;
  }

  absl::Status ConvertWholeCharacters() {
    size_t at = 0;
    for (; at + 2 <= raw_.size(); at += 2) {
      char32_t code = UnitAt(at);
      if (code >= 0xD800 && code < 0xE000) {
        if (at + 4 > raw_.size()) break;
        const char32_t low = UnitAt(at + 2);
        if (code >= 0xDC00 || low < 0xDC00 || low >= 0xE000) {
          return InvalidError(name(), ": half of a UTF-16 character at byte ", offset_ + at);
        }
        code = 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
        at += 2;
      }
      if (code != 0xFEFF || offset_ + at > 0) AppendUtf8(code, converted_);
    }
    raw_.erase(0, at);
    offset_ += at;
    return absl::OkStatus();
  }

  std::unique_ptr<ByteSource> source_;
  bool big_endian_;
  std::string raw_, converted_;
  uint64_t offset_ = 0;  // Of raw_ in the source.
};

}  // namespace

absl::StatusOr<std::unique_ptr<ByteSource>> DecodeText(std::unique_ptr<ByteSource> source) {
  ASSIGN_OR_RETURN(source, DecompressIfPacked(std::move(source)));
  ASSIGN_OR_RETURN(const std::string_view head, source->Peek(4));
  if (head.starts_with("\xEF\xBB\xBF")) {
    char mark[3];
    RETURN_IF_ERROR(source->Read(mark).status());
    return source;
  }
  if (head == std::string_view("\xFF\xFE\0\0", 4) || head == std::string_view("\0\0\xFE\xFF", 4)) {
    return UnsupportedError(source->name(), ": is UTF-32 text; save it as UTF-8");
  }
  // Without a mark, UTF-16 shows as a zero beside each of its first two characters.
  const auto zeros_at = [&](int i) {
    return head.size() == 4 && head[i] == 0 && head[i + 2] == 0 && head[1 - i] != 0 &&
           head[3 - i] != 0;
  };
  const bool big_endian = head.starts_with("\xFE\xFF") || zeros_at(0);
  if (big_endian || head.starts_with("\xFF\xFE") || zeros_at(1)) {
    return std::make_unique<Utf16Stream>(std::move(source), big_endian);
  }
  return source;
}

absl::StatusOr<std::unique_ptr<ByteSource>> OpenText(FileSystem& files, std::string_view path) {
  ASSIGN_OR_RETURN(std::unique_ptr<ByteSource> source, files.OpenStream(path));
  ASSIGN_OR_RETURN(const std::string_view head, source->Peek(64));
  if (head.starts_with("version ")) RETURN_IF_ERROR(RefusePlaceholder(path, head));
  return DecodeText(std::move(source));
}

absl::StatusOr<std::string> ReadText(FileSystem& files, std::string_view path, size_t limit_bytes) {
  ASSIGN_OR_RETURN(const std::unique_ptr<ByteSource> source, OpenText(files, path));
  return source->ReadAll(limit_bytes);
}

}  // namespace trainyard
