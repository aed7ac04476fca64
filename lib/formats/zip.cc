#include "lib/formats/zip.h"

#include <minizip/unzip.h>

#include <algorithm>

namespace trainyard {
namespace {

// Deflate cannot pack better than this, so a member that claims more is lying.
constexpr uint64_t kMaxDeflateRatio = 1100;

// minizip's view of a File. It reads a few bytes at a time.
struct ZipInput {
  FileWindow window;
  uint64_t position = 0;

  uLong Read(void* buffer, uint64_t size) {
    const uint64_t end = window.file().size_bytes();
    const auto bytes = window.View(position, std::min(size, end - std::min(position, end)));
    if (!bytes.ok()) return 0;
    position += bytes->size();
    return bytes->copy(static_cast<char*>(buffer), bytes->size());
  }
  long Seek(uint64_t offset, int origin) {
    position = offset + (origin == ZLIB_FILEFUNC_SEEK_CUR   ? position
                         : origin == ZLIB_FILEFUNC_SEEK_END ? window.file().size_bytes()
                                                            : 0);
    return 0;
  }
};

zlib_filefunc64_def ZipCallbacks(ZipInput& input) {
  return {
      .zopen64_file = [](void* in, const void*, int) { return in; },
      .zread_file = [](void* in, void*, void* buffer,
                       uLong size) { return static_cast<ZipInput*>(in)->Read(buffer, size); },
      .ztell64_file = [](void* in, void*) -> ZPOS64_T {
        return static_cast<ZipInput*>(in)->position;
      },
      .zseek64_file = [](void* in, void*, ZPOS64_T offset,
                         int origin) { return static_cast<ZipInput*>(in)->Seek(offset, origin); },
      .zclose_file = [](void*, void*) { return 0; },
      .zerror_file = [](void*, void*) { return 0; },
      .opaque = &input};
}

absl::Status AddZipMember(const SharedFile& file, unzFile zip,
                          std::map<std::string, SharedFile>& members) {
  unz_file_info64 info{};
  char name[1024] = {};
  int method = 0;
  if (unzGetCurrentFileInfo64(zip, &info, name, sizeof name - 1, nullptr, 0, nullptr, 0) !=
          UNZ_OK ||
      unzOpenCurrentFile2(zip, &method, nullptr, /*raw=*/1) != UNZ_OK ||
      info.uncompressed_size / kMaxDeflateRatio > info.compressed_size) {
    return DamagedError(file->path(), ": the header of zip member ", Quote(name), " is damaged");
  }
  const std::string place = Cat(file->path(), ": ", name);
  if ((method != 0 && method != Z_DEFLATED) || (info.flag & 1) != 0) {
    return UnsupportedError(place, ": is encrypted, or packed by a method other than deflate");
  }
  ASSIGN_OR_RETURN(const SharedFile stored,
                   FilePart(file, unzGetCurrentFileZStreamPos64(zip), info.compressed_size, place));
  unzCloseCurrentFile(zip);
  members[name] =
      method == 0 ? stored : UnpackedFile(stored, Codec::kDeflate, info.uncompressed_size);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::map<std::string, SharedFile>> OpenZip(const SharedFile& file) {
  ZipInput input = {FileWindow(*file, 1024)};
  zlib_filefunc64_def callbacks = ZipCallbacks(input);
  const std::unique_ptr<void, int (*)(unzFile)> zip(unzOpen2_64("", &callbacks), unzClose);
  if (zip == nullptr) {
    return DamagedError(file->path(), ": the zip directory at its end is missing or damaged; ",
                        "was the copy cut short?");
  }
  std::map<std::string, SharedFile> members;
  size_t count = 0;
  for (int result = unzGoToFirstFile(zip.get()); result != UNZ_END_OF_LIST_OF_FILE;
       result = unzGoToNextFile(zip.get())) {
    if (result != UNZ_OK) return DamagedError(file->path(), ": the zip directory is damaged");
    if (++count > kMaxZipMembers) return LimitError(file->path(), ": has too many members");
    RETURN_IF_ERROR(AddZipMember(file, zip.get(), members));
  }
  return members;
}

}  // namespace trainyard
