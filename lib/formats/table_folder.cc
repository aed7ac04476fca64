#include "lib/formats/table_folder.h"

#include <algorithm>
#include <set>

#include "lib/base/regex.h"
#include "lib/io/path.h"
#include "lib/json/parse.h"

namespace trainyard {
namespace {

// Empty if the name starts with none.
std::string_view SplitInName(std::string_view name) {
  static const Regex pattern =
      *Regex::Compile(R"(^(train|validation|valid|val|dev|test|eval)(?![A-Za-z]))");
  const std::vector<std::string_view> parts = pattern.Groups(name);
  return parts.empty() ? "" : parts[1];
}

absl::Status NoSuchSplit(std::string_view folder, std::string_view split, std::string_view others) {
  return InvalidError(folder, ": has the splits ", others, ", and none named ", split);
}

}  // namespace

bool IsAboutData(std::string_view name) {
  static const Regex pattern = *Regex::Compile(
      R"((?i)^([._]|readme|license|data_params|dataset_info|dataset_dict|state\.|meta|vocab|merges|tokenizer|config\.))");
  return pattern.FoundIn(name);
}

absl::StatusOr<std::string> FolderOfSplit(FileSystem& files, const std::string& path,
                                          std::string_view split) {
  if (!files.IsFolder(path)) return path;
  ASSIGN_OR_RETURN(const std::vector<FileInfo> entries, files.List(path));
  std::vector<std::string> folders;
  for (const FileInfo& entry : entries) {
    if (!entry.is_folder && !IsAboutData(entry.name)) return path;
    if (entry.is_folder && !entry.name.starts_with('.')) folders.push_back(entry.name);
  }
  for (const std::string_view name : {split, std::string_view("data")}) {
    if (std::ranges::count(folders, name) > 0) return JoinPath(path, name);
  }
  if (std::ranges::count(entries, "dataset_dict.json", &FileInfo::name) == 0) return path;
  return NoSuchSplit(path, split, Join(folders, ", "));
}

absl::StatusOr<std::vector<std::string>> NamesOfSplit(FileSystem& files, const std::string& folder,
                                                      std::string_view split) {
  ASSIGN_OR_RETURN(const std::vector<FileInfo> entries, files.List(folder));
  std::vector<std::string> names;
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
    if (!names.empty()) return names;
  }
  std::set<std::string_view> splits;
  for (const FileInfo& entry : entries) {
    // datasets keeps the results of map() beside the data that they came from.
    const bool is_derived = entry.name.starts_with("cache-") && entry.name.ends_with(".arrow");
    if (entry.is_folder || is_derived || IsAboutData(entry.name)) continue;
    names.push_back(entry.name);
    splits.insert(SplitInName(entry.name));
  }
  splits.erase("");
  if (splits.size() < 2) return names;
  if (!splits.contains(split)) return NoSuchSplit(folder, split, Join(splits, ", "));
  std::erase_if(names, [&](const std::string& name) { return SplitInName(name) != split; });
  return names;
}

}  // namespace trainyard
