#pragma once

// The only way that library code reaches stored files.
//
// It offers what an object store offers: no rename, no append, no mapping. Folders need not exist
// by themselves, and writing a file makes its parents. Every method may be called from any thread,
// and errors start with the path.

#include <cstdint>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/status.h"
#include "lib/io/byte_source.h"

namespace trainyard {

struct FileInfo {
  std::string name;  // The last part of the path.
  bool is_folder = false;
  uint64_t size_bytes = 0;
  int64_t modified_ns = 0;  // Since 1970.
  // Differs whenever the contents may: a store's ETag, or a local file's inode and change time.
  uint64_t version = 0;
  int64_t changed_ns = 0;  // When a local file was last written or renamed, whatever it claims.
};

// An open file. Any number of threads may read it at once.
class File {
 public:
  File(std::string path, uint64_t size_bytes) : path_(std::move(path)), size_bytes_(size_bytes) {}
  virtual ~File() = default;

  const std::string& path() const { return path_; }
  uint64_t size_bytes() const { return size_bytes_; }  // When it was opened.

  // Fills `buffer` from `offset` and says how much; less than all only at the end of the file.
  virtual absl::StatusOr<size_t> ReadAt(uint64_t offset, std::span<char> buffer) const = 0;

  // DataLoss if the file ends early.
  absl::Status ReadExactly(uint64_t offset, std::span<char> buffer) const;
  // The same. `size` may come from the file: it is checked before anything is allocated.
  absl::StatusOr<std::string> ReadRange(uint64_t offset, uint64_t size) const;

  // Up to `size` first bytes of a file that should hold data. An error if it is empty, or if
  // RefusePlaceholder gives one.
  absl::StatusOr<std::string> ReadHead(uint64_t size) const;

 private:
  std::string path_;
  uint64_t size_bytes_;
};

class FileSystem {
 public:
  virtual ~FileSystem() = default;

  // The direct children of a folder, sorted by name. NotFound if there is no such folder.
  // Where a listing is dear, names that sort before `after` may be left out.
  absl::StatusOr<std::vector<FileInfo>> List(std::string_view folder, std::string_view after = "");

  // The same, for a search that passes over what cannot be listed.
  std::vector<FileInfo> ListOrEmpty(std::string_view folder) {
    return List(folder).value_or(std::vector<FileInfo>());
  }

  virtual absl::StatusOr<FileInfo> Stat(std::string_view path) = 0;
  virtual absl::StatusOr<std::unique_ptr<File>> Open(std::string_view path) = 0;

  // Readers see the old contents or the new, never a part, even if we are killed.
  virtual absl::Status PutAtomic(std::string_view path, std::string_view bytes) = 0;

  // A file front to back. Locally this also reads pipes, such as the shell's <(...).
  virtual absl::StatusOr<std::unique_ptr<ByteSource>> OpenStream(std::string_view path);

  // A hint that a file will soon be read. It may block while the reads are issued.
  virtual void Prefetch(std::string_view) {}

  // One spelling for all the ways of naming a path, for use as a key.
  virtual std::string Canonical(std::string_view path);

  // A whole file's bytes, or an error if it is over `limit_bytes`.
  absl::StatusOr<std::string> ReadFile(std::string_view path, size_t limit_bytes);

  // PutAtomic, unless the file already holds exactly this. It does not replace a kept input.
  absl::Status PutIfChanged(std::string_view path, std::string_view bytes);

  // Marks a file as the user's own, so that CheckNotInput fails for it under any of its names.
  void KeepInput(std::string_view path);
  absl::Status CheckNotInput(std::string_view path);

  virtual bool IsFile(std::string_view path);
  virtual bool IsFolder(std::string_view path);

  // How many threads are worth having, whatever the processors, to read many files there.
  virtual int UsefulReaders(std::string_view) { return 1; }

  // Not OK once a store has stopped answering. A "no" from IsFile may then have been wrong.
  virtual absl::Status outage() { return absl::OkStatus(); }

 private:
  virtual absl::StatusOr<std::vector<FileInfo>> ListUnsorted(std::string_view folder,
                                                             std::string_view after) = 0;

  std::mutex inputs_mutex_;
  std::set<std::string> inputs_;  // Canonical.
};

// An open file from `offset` on, front to back.
std::unique_ptr<ByteSource> StreamFile(std::shared_ptr<const File> file, uint64_t offset = 0);

// An error that names the cause if `head`, the first bytes of `path`, shows that a download gave
// a Git LFS pointer or a web page instead of the data.
absl::Status RefusePlaceholder(std::string_view path, std::string_view head);

}  // namespace trainyard
