#include "tests/support/memory_file_system.h"

#include <cerrno>

#include "lib/io/local_file_system.h"
#include "lib/io/path.h"

namespace trainyard {
namespace {

class MemoryFile : public File {
 public:
  MemoryFile(std::string_view path, std::shared_ptr<const std::string> bytes)
      : File(std::string(path), bytes->size()), bytes_(std::move(bytes)) {}

  absl::StatusOr<size_t> ReadAt(uint64_t offset, std::span<char> buffer) const override {
    return offset >= bytes_->size() ? 0 : bytes_->copy(buffer.data(), buffer.size(), offset);
  }

 private:
  std::shared_ptr<const std::string> bytes_;
};

}  // namespace

MemoryFileSystem::MemoryFileSystem(
    std::initializer_list<std::pair<std::string, std::string>> files) {
  for (const auto& [path, bytes] : files) Put(path, bytes);
}

absl::StatusOr<FileInfo> MemoryFileSystem::Stat(std::string_view path) {
  FileInfo info = {.name = std::string(BaseName(path))};
  info.is_folder = List(path).ok();
  if (info.is_folder) return info;
  const std::lock_guard lock(mutex_);
  const auto found = files_.find(path);
  if (found == files_.end()) return ErrnoError(path, ENOENT);
  info.size_bytes = found->second.bytes->size();
  info.version = found->second.version;
  return info;
}

absl::StatusOr<std::unique_ptr<File>> MemoryFileSystem::Open(std::string_view path) {
  const std::lock_guard lock(mutex_);
  const auto found = files_.find(path);
  if (found == files_.end()) return ErrnoError(path, ENOENT);
  return std::make_unique<MemoryFile>(path, found->second.bytes);
}

absl::Status MemoryFileSystem::PutAtomic(std::string_view path, std::string_view bytes) {
  const std::lock_guard lock(mutex_);
  files_[std::string(path)] = {std::make_shared<const std::string>(bytes), ++writes_};
  return absl::OkStatus();
}

void MemoryFileSystem::Remove(const std::string& path) {
  const std::lock_guard lock(mutex_);
  files_.erase(path);
}

void MemoryFileSystem::CopyIn(const std::string& local_path, const std::string& path) {
  LocalFileSystem local;
  if (!local.IsFolder(local_path)) return Put(path, local.ReadFile(local_path, SIZE_MAX).value());
  const std::vector<FileInfo> entries = local.List(local_path).value();
  for (const FileInfo& entry : entries) {
    CopyIn(JoinPath(local_path, entry.name), JoinPath(path, entry.name));
  }
}

absl::StatusOr<std::vector<FileInfo>> MemoryFileSystem::ListUnsorted(std::string_view folder,
                                                                     std::string_view) {
  const std::lock_guard lock(mutex_);
  const std::string prefix = JoinPath(folder, "");
  std::vector<FileInfo> entries;
  for (auto file = files_.rbegin(); file != files_.rend(); ++file) {
    if (!file->first.starts_with(prefix)) continue;
    const std::string rest = file->first.substr(prefix.size());
    const size_t slash = rest.find('/');
    if (slash == std::string::npos) {
      entries.push_back({rest, false, file->second.bytes->size(), 0, file->second.version});
    } else if (entries.empty() || entries.back().name != rest.substr(0, slash)) {
      entries.push_back({rest.substr(0, slash), true});
    }
  }
  if (entries.empty()) return ErrnoError(folder, ENOENT);
  return entries;
}

}  // namespace trainyard
