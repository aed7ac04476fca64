#include "lib/loader/images/class_folders.h"

#include <algorithm>
#include <map>
#include <set>

#include "lib/formats/image/image.h"
#include "lib/io/path.h"
#include "lib/loader/array_datasets.h"

namespace trainyard {
namespace {

constexpr int kMaxClassDepth = 16;  // A link may lead back up.

using FolderFiles = std::map<std::string, std::vector<std::string>>;

bool IsVisibleFolder(const FileInfo& entry) {
  return entry.is_folder && !entry.name.starts_with('.');
}

absl::Status WalkClass(FileSystem& files, const std::string& folder,
                       bool (*wanted)(std::string_view), int depth, FolderFiles& found) {
  if (depth > kMaxClassDepth) return LimitError(folder, ": lies over ", kMaxClassDepth, " deep");
  ASSIGN_OR_RETURN(const std::vector<FileInfo> entries, files.List(folder));
  for (const FileInfo& entry : entries) {
    const std::string path = JoinPath(folder, entry.name);
    if (IsVisibleFolder(entry)) RETURN_IF_ERROR(WalkClass(files, path, wanted, depth + 1, found));
    if (!entry.is_folder && wanted(entry.name)) found[folder].push_back(path);
  }
  return absl::OkStatus();
}

// Looks into the first few folders only.
bool HasImagesBelow(FileSystem& files, const std::string& folder, int depth) {
  int looks_left = depth > 0 ? 3 : 0;
  for (const FileInfo& entry : files.ListOrEmpty(folder)) {
    if (IsVisibleFolder(entry)
            ? looks_left-- > 0 && HasImagesBelow(files, JoinPath(folder, entry.name), depth - 1)
            : IsFolderImage(entry.name)) {
      return true;
    }
  }
  return false;
}

}  // namespace

bool IsFolderImage(std::string_view name) {
  return HasImageName(name) && !name.starts_with('.') && Lower(Extension(name)) != ".gif";
}

bool HoldsImages(FileSystem& files, const std::string& folder, DataFormat likeliest) {
  if (likeliest == DataFormat::kNone) return HasImagesBelow(files, folder, 3);
  if (likeliest != DataFormat::kLines && likeliest != DataFormat::kJson) return false;
  // A caption or a record of the same name lies beside each image.
  std::set<std::string, std::less<>> images, others;
  for (const FileInfo& entry : files.ListOrEmpty(folder)) {
    if (IsFolderImage(entry.name)) images.emplace(Stem(entry.name));
    if (FormatOfName(entry.name) == likeliest) others.emplace(Stem(entry.name));
  }
  return others.size() > 1 && std::ranges::includes(images, others);
}

absl::Status ListClassFiles(const std::string& root, bool (*wanted)(std::string_view name),
                            const Opening& opening, std::vector<ClassFile>& found) {
  if (opening.store.IsFile(root)) {
    found.push_back({root});
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const std::vector<FileInfo> entries, opening.store.List(root));
  const size_t found_before = found.size();
  std::vector<std::string> loose, empty;
  int32_t label = 0;
  for (const FileInfo& entry : entries) {
    const std::string path = JoinPath(root, entry.name);
    if (!entry.is_folder && wanted(entry.name)) loose.push_back(path);
    if (!IsVisibleFolder(entry)) continue;
    FolderFiles folders;
    RETURN_IF_ERROR(WalkClass(opening.store, path, wanted, 1, folders));
    if (folders.empty()) empty.push_back(path);
    for (auto& [folder, paths] : folders) {
      for (std::string& file : paths) found.push_back({std::move(file), label});
    }
    ++label;
  }
  if (found.size() == found_before) {
    for (std::string& path : loose) found.push_back({std::move(path)});
    return loose.empty() ? MissingError(root, ": holds no file of a sample") : absl::OkStatus();
  }
  if (!loose.empty())
    opening.note(
        Cat(root, ": ", loose.size(), " files that are in no class's folder are not read"));
  for (const std::string& path : empty) {
    RETURN_IF_ERROR(opening.Tolerate(
        "missing_shard", path, MissingError(path, ": is the folder of a class with no samples")));
  }
  return absl::OkStatus();
}

std::unique_ptr<Dataset> NewClassDataset(
    std::vector<ClassFile> files,
    std::function<absl::Status(const ClassFile&, const Ticket&, Batch&)> load) {
  std::vector<CountedShard> shards;
  shards.reserve(files.size());
  for (const ClassFile& file : files) shards.push_back({file.path, 1});
  return NewCountedDataset(std::move(shards), [files = std::move(files), load = std::move(load)](
                                                  const Ticket& ticket, Batch& batch) {
    return load(files[ticket.shard], ticket, batch);
  });
}

}  // namespace trainyard
