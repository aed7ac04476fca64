#include "lib/formats/table_folder.h"

#include <algorithm>
#include <functional>
#include <set>

#include "lib/formats/data_names.h"
#include "lib/io/path.h"
#include "lib/json/parse.h"

namespace trainyard {
namespace {

absl::Status NoSuchSplit(std::string_view folder, std::string_view split, std::string_view others) {
  return InvalidError(folder, ": has the splits ", others, ", and none named ", split);
}

// Beside a table of a likelier kind, JSON and plain text are mostly notes and settings.
void KeepLikeliestTables(const std::string& folder, SplitFiles& found) {
  using enum DataFormat;
  std::set<DataFormat> formats;
  for (const std::string& name : found.names) formats.insert(FormatOfExtension(name));
  std::erase_if(formats, std::not_fn(IsTable));
  if (formats.empty()) return;  // Their content must tell.
  if (formats.contains(kTfRecord) || formats.contains(kColumns)) formats.erase(kJson);
  if (formats.size() > 1) formats.erase(kLines);
  std::vector<std::string> left_out;
  std::erase_if(found.names, [&](const std::string& name) {
    const DataFormat format = FormatOfExtension(name);
    if (IsTable(format) && !formats.contains(format)) left_out.push_back(name);
    return !formats.contains(format);
  });
  if (left_out.empty()) return;
  found.notes.push_back(Cat(folder, ": ", left_out[0],
                            left_out.size() > 1 ? Cat(" and ", left_out.size() - 1, " more") : "",
                            " not read, being of another format than ", found.names[0]));
}

}  // namespace

absl::StatusOr<std::string> FolderOfSplit(FileSystem& files, const std::string& path,
                                          std::string_view split) {
  if (!files.IsFolder(path)) return path;
  ASSIGN_OR_RETURN(const std::vector<FileInfo> entries, files.List(path));
  std::vector<std::string> folders;
  for (const FileInfo& entry : entries) {
    if (!entry.is_folder && FormatOfName(entry.name) != DataFormat::kNone) return path;
    if (entry.is_folder && !entry.name.starts_with('.')) folders.push_back(entry.name);
  }
  for (const std::string_view name : {split, std::string_view("data")}) {
    if (std::ranges::count(folders, name) > 0) return JoinPath(path, name);
  }
  if (std::ranges::count(entries, "dataset_dict.json", &FileInfo::name) == 0) return path;
  return NoSuchSplit(path, split, Join(folders, ", "));
}

absl::StatusOr<SplitFiles> FilesOfSplit(FileSystem& files, const std::string& folder,
                                        std::string_view split) {
  ASSIGN_OR_RETURN(const std::vector<FileInfo> entries, files.List(folder));
  SplitFiles found;
  std::vector<std::string>& names = found.names;
  if (std::ranges::count(entries, "state.json", &FileInfo::name) > 0) {
    const std::string path = JoinPath(folder, "state.json");
    ASSIGN_OR_RETURN(const Json state, ReadJsonFile(files, path));
    for (const Json& file : state["_data_files"].items()) {
      const Json& name = file["filename"];
      if (!name.is_string() || !StaysInside(name.as_string())) {
        return InvalidError(path, ": ", Describe(name), " is not a file in this folder");
      }
      names.push_back(name.as_string());
    }
    if (!names.empty()) return found;
  }
  for (const FileInfo& entry : entries) {
    // datasets keeps the results of map() beside the data that they came from.
    const bool is_derived = entry.name.starts_with("cache-") && entry.name.ends_with(".arrow");
    if (!entry.is_folder && !is_derived && !IsAboutData(entry.name)) names.push_back(entry.name);
  }
  KeepLikeliestTables(folder, found);
  std::set<std::string> splits;
  for (const std::string& name : names) splits.emplace(SplitInName(name));
  splits.erase("");
  const bool has_it = splits.contains(std::string(split));
  if (splits.size() > 1) {
    if (!has_it) return NoSuchSplit(folder, split, Join(splits, ", "));
    std::erase_if(names, [&](const std::string& name) { return SplitInName(name) != split; });
  } else if (!splits.empty() && !has_it) {
    found.notes.push_back(Cat(folder, ": has no split named ", split, ", so ", *splits.begin(),
                              " is read in its place"));
  }
  return found;
}

}  // namespace trainyard
