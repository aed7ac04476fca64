#pragma once

#include <initializer_list>
#include <map>
#include <mutex>
#include <string>

#include "lib/io/file_system.h"

namespace trainyard {

// Behaves as an object store does: flat keys, folders that exist only through their files, no
// rename and no mapping. It lists in reverse order, so nothing can lean on a store's own order.
class MemoryFileSystem : public FileSystem {
 public:
  MemoryFileSystem() = default;
  MemoryFileSystem(std::initializer_list<std::pair<std::string, std::string>> files);

  absl::StatusOr<FileInfo> Stat(std::string_view path) override;
  absl::StatusOr<std::unique_ptr<File>> Open(std::string_view path) override;
  absl::Status PutAtomic(std::string_view path, std::string_view bytes) override;

  void Put(std::string_view path, std::string_view bytes) { PutAtomic(path, bytes).IgnoreError(); }
  void Remove(const std::string& path);
  // Copies a local file or folder, such as one of testdata/, to `path`.
  void CopyIn(const std::string& local_path, const std::string& path);

 private:
  struct Stored {
    std::shared_ptr<const std::string> bytes;
    uint64_t version;
  };

  absl::StatusOr<std::vector<FileInfo>> ListUnsorted(std::string_view folder,
                                                     std::string_view) override;

  std::mutex mutex_;
  std::map<std::string, Stored, std::less<>> files_;
  uint64_t writes_ = 0;
};

}  // namespace trainyard
