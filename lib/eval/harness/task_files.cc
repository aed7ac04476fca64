#include "lib/eval/harness/task_files.h"

#include <algorithm>

#include "lib/base/numbers.h"
#include "lib/io/path.h"
#include "lib/json/yaml.h"

namespace trainyard {
namespace {

constexpr std::string_view kFunctionTag = "!function";

absl::StatusOr<Json> ReadAsHarness(FileSystem& files, const std::string& path) {
  std::vector<std::string> repeated_keys;  // The last wins.
  return ReadYamlFile(files, path, {.warnings = &repeated_keys, .kept_tag = kFunctionTag});
}

}  // namespace

bool IsHarnessFile(const Json& document) {
  constexpr std::string_view kOwnKeys[] = {"include", "class", "dataset_path", "doc_to_text"};
  const auto has = [&](std::string_view key) { return document.Find(key) != nullptr; };
  // In a file of ours, `task` would be a slip for `tasks`.
  return std::ranges::any_of(kOwnKeys, has) || (has("group") && has("task"));
}

std::string PythonIn(const Json& value) {
  if (value[kFunctionTag].is_string())
    return Cat(kFunctionTag, " ", Printable(value[kFunctionTag].as_string()));
  for (const Json& item : value.items()) {
    if (std::string found = PythonIn(item); !found.empty()) return found;
  }
  for (const auto& [key, member] : value.members()) {
    if (std::string found = PythonIn(member); !found.empty()) return found;
  }
  return "";
}

bool HarnessFiles::IsOwn(const std::string& path) {
  return IsHarnessFile(ReadAsHarness(files_, path).value_or(Json()));
}

absl::StatusOr<Json> HarnessFiles::Read(const std::string& path, size_t depth) {
  if (depth > kMaxIncludeDepth) {
    return LimitError(path, ": includes nest more than ", kMaxIncludeDepth,
                      " deep; does one include itself?");
  }
  ASSIGN_OR_RETURN(Json own, ReadAsHarness(files_, path));
  if (!own.is_object()) return InvalidError(path, ": expected a task, found ", Describe(own));
  const Json includes = own["include"];
  own.Erase("include");
  Json::Members merged;
  for (const Json& include : OneOrMany(includes)) {
    if (!include.is_string())
      return InvalidError(path, ": include: expected a file, found ", Describe(include));
    const std::string file = JoinPath(DirName(path), include.as_string());
    if (!included_.contains(file)) {
      absl::StatusOr<Json> read = Read(file, depth + 1);
      ASSIGN_OR_RETURN(included_[file], depth == 0 ? At(path, std::move(read)) : std::move(read));
    }
    std::ranges::copy(included_[file].members(), std::back_inserter(merged));
    merged = Json::ObjectOfLast(std::move(merged)).members();
  }
  std::ranges::move(own.mutable_members(), std::back_inserter(merged));
  return Json::ObjectOfLast(std::move(merged));
}

absl::Status HarnessFiles::ListYaml(const std::string& folder, size_t depth, size_t& entries,
                                    std::vector<std::string>& paths) {
  for (const FileInfo& entry : files_.ListOrEmpty(folder)) {
    if (++entries > kMaxEntries) {
      return LimitError("over ", HumanCount(kMaxEntries),
                        " files to search for a task; name a smaller folder with --task-path");
    }
    if (entry.name.starts_with('.')) continue;
    const std::string path = JoinPath(folder, entry.name);
    if (!entry.is_folder && entry.name.ends_with(".yaml")) paths.push_back(path);
    if (entry.is_folder && depth < kMaxFolderDepth)
      RETURN_IF_ERROR(ListYaml(path, depth + 1, entries, paths));
  }
  return absl::OkStatus();
}

// Of two files that give one name, the first by its path counts.
absl::StatusOr<HarnessFiles::Index> HarnessFiles::IndexOf(const std::string& folder) {
  std::vector<std::string> paths;
  size_t entries = 0;
  RETURN_IF_ERROR(At(folder, ListYaml(folder, 0, entries, paths)));
  std::ranges::sort(paths);
  Index index;
  for (const std::string& path : paths) {
    const Json config = Read(path).value_or(Json());  // A folder may hold any YAML.
    const bool is_group = config.Find("group") != nullptr && config.Find("class") == nullptr;
    const std::string name(TextOr(config[is_group ? "group" : "task"]));
    if (name.empty() || !index.try_emplace(name, Entry{path}).second || is_group) continue;
    for (const Json& tag : OneOrMany(config["tag"])) {
      if (tag.is_string()) index[tag.as_string()].tagged.insert(name);
    }
  }
  return index;
}

absl::StatusOr<const HarnessFiles::Entry*> HarnessFiles::Find(
    const std::string& name, const std::vector<std::string>& folders) {
  for (const std::string& folder : folders) {
    if (!indexes_.contains(folder)) {
      ASSIGN_OR_RETURN(indexes_[folder], IndexOf(folder));
    }
    const Index& index = indexes_[folder];
    if (const auto found = index.find(name); found != index.end()) return &found->second;
  }
  return nullptr;
}

}  // namespace trainyard
