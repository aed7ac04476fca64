#include "lib/eval/harness/dataset_files.h"

#include <fnmatch.h>

#include <algorithm>
#include <map>

#include "lib/base/environment.h"
#include "lib/base/numbers.h"
#include "lib/base/regex.h"
#include "lib/eval/harness/task_files.h"
#include "lib/formats/table/data_names.h"
#include "lib/formats/table/table_folder.h"
#include "lib/io/path.h"
#include "lib/io/store/hub_client.h"
#include "lib/io/text.h"
#include "lib/json/yaml.h"

namespace trainyard {
namespace {

using Paths = std::vector<std::string>;
using PathsBySplit = std::map<std::string, Paths>;

// Adds the files below `folder` that the parts of a pattern match. "**" is any depth of folders.
absl::Status MatchBelow(FileSystem& files, const std::string& folder,
                        std::span<const std::string_view> parts, size_t& listed, Paths& found) {
  const std::string part(parts[0]);
  if (parts.size() > 1 && part.find_first_of("*?[") == std::string::npos)
    return MatchBelow(files, JoinPath(folder, part), parts.subspan(1), listed, found);
  const absl::StatusOr<std::vector<FileInfo>> entries = files.List(folder.empty() ? "." : folder);
  if (!entries.ok())
    return absl::IsNotFound(entries.status()) ? absl::OkStatus() : entries.status();
  if (part == "**" && parts.size() > 1)
    RETURN_IF_ERROR(MatchBelow(files, folder, parts.subspan(1), listed, found));
  for (const FileInfo& entry : *entries) {
    if (++listed > kMaxDatasetFiles)
      return LimitError(folder, ": over ", HumanCount(kMaxDatasetFiles), " files to search");
    if (fnmatch(part.c_str(), entry.name.c_str(), FNM_PERIOD) != 0) continue;
    const std::string path = JoinPath(folder, entry.name);
    if (!entry.is_folder && parts.size() == 1) found.push_back(path);
    if (entry.is_folder && (part == "**" || parts.size() > 1))
      RETURN_IF_ERROR(MatchBelow(files, path, parts.subspan(part == "**" ? 0 : 1), listed, found));
  }
  return absl::OkStatus();
}

absl::StatusOr<Paths> Matching(FileSystem& files, const std::string& folder,
                               std::string_view pattern) {
  const size_t wild = pattern.find_first_of("*?[");
  if (wild == std::string_view::npos) {
    const std::string path = JoinPath(folder, pattern);
    const absl::Status status = files.Stat(path).status();
    if (!status.ok() && !absl::IsNotFound(status)) return status;
    return status.ok() ? Paths{path} : Paths();
  }
  const size_t rest = pattern.rfind('/', wild) + 1;
  const std::string start =
      rest == 0 ? folder : JoinPath(folder, pattern.substr(0, std::max<size_t>(rest - 1, 1)));
  Paths found;
  size_t listed = 0;
  RETURN_IF_ERROR(MatchBelow(files, start, Split(pattern.substr(rest), '/'), listed, found));
  std::erase_if(found, [](const std::string& path) {
    const std::string_view name = BaseName(path);
    return name == "README.md" || name == "config.json" || name.starts_with("dataset_info");
  });
  std::ranges::sort(found);
  return found;
}

template <typename Map>
absl::Status NoSplitAmong(std::string_view place, const std::string& split, const Map& splits) {
  Paths names;
  for (const auto& [name, rest] : splits) names.push_back(name);
  if (names.empty()) return MissingError(place, ": holds no table");
  return InvalidError(place, ": has the splits ", Join(names, ", "), ", and none named ", split);
}

// data_files is one pattern or several for "train", a map from splits to those, or as a data set's
// card has it, a list of {split, path}. A pattern is taken from the first folder where it matches.
absl::StatusOr<Paths> ListedFiles(FileSystem& files, const Json& data_files, const Paths& folders,
                                  const std::string& split) {
  Json by_split = data_files.is_object() ? data_files : Json();
  for (const Json& entry :
       data_files.is_object() ? std::span<const Json>() : OneOrMany(data_files)) {
    for (const Json& pattern : OneOrMany(entry.is_object() ? entry["path"] : entry))
      by_split.Slot(TextOr(entry["split"], "train")).Push(pattern);
  }
  if (OneOrMany(by_split[split]).empty())
    return NoSplitAmong("data_files", split, by_split.members());
  Paths all;
  for (const Json& pattern : OneOrMany(by_split[split])) {
    Paths found;
    for (size_t i = 0; i < folders.size() && found.empty(); ++i) {
      ASSIGN_OR_RETURN(found, Matching(files, folders[i], TextOr(pattern)));
    }
    if (found.empty() || !pattern.is_string())
      return MissingError("data_files: no file is ",
                          Printable(JoinPath(folders[0], TextOr(pattern))));
    std::ranges::move(found, std::back_inserter(all));
  }
  return all;
}

// By the first of these that tells of any split: data/SPLIT-00000-of-00001, a word in a folder's
// name, a word in a file's name. Failing those, all files are for training.
PathsBySplit SplitsByNames(const std::string& folder, const Paths& paths) {
  static const Regex sharded = *Regex::Compile(R"(^data/([\w.]+)-\d{5}-of-\d{5}[^/]*\.[^/]*$)");
  constexpr std::pair<const char*, const char*> kWords[] = {
      {"train", "train|training"},
      {"validation", "validation|valid|dev|val"},
      {"test", "test|testing|eval|evaluation"}};
  const auto inside = [&](std::string_view path) {
    return path.substr(JoinPath(folder, "x").size() - 1);
  };
  PathsBySplit splits;
  for (const std::string& path : paths) {
    const std::vector<std::string_view> parts = sharded.Groups(inside(path));
    if (!parts.empty()) splits[std::string(parts[1])].push_back(path);
  }
  for (const char* after : {"([-._ 0-9][^/]*)?/", "[-._ 0-9][^/]*$"}) {
    if (!splits.empty()) return splits;
    for (const auto& [split, words] : kWords) {
      const Regex named = *Regex::Compile(Cat("(^|[-._ 0-9/])(", words, ")", after));
      for (const std::string& path : paths) {
        if (named.FoundIn(inside(path))) splits[split].push_back(path);
      }
    }
  }
  if (splits.empty() && !paths.empty()) splits["train"] = paths;
  return splits;
}

absl::StatusOr<Paths> FilesByNames(FileSystem& files, const std::string& folder,
                                   const std::string& split) {
  ASSIGN_OR_RETURN(Paths paths, Matching(files, folder, "**"));
  std::erase_if(paths, [](const std::string& path) { return !IsTable(FormatOfExtension(path)); });
  PathsBySplit splits = SplitsByNames(folder, paths);
  if (!splits.contains(split)) return NoSplitAmong(folder, split, splits);
  // Of several formats, the one that most files have.
  Paths& own = splits[split];
  std::map<DataFormat, size_t> counts;
  for (const std::string& path : own) ++counts[FormatOfExtension(path)];
  const DataFormat usual =
      std::ranges::max_element(counts, {}, [](const auto& one) { return one.second; })->first;
  std::erase_if(own, [&](const std::string& path) { return FormatOfExtension(path) != usual; });
  return std::move(own);
}

// The entry of `configs` in the YAML that starts README.md. Null if it lists none.
absl::StatusOr<Json> ConfigInCard(FileSystem& files, const std::string& folder,
                                  const std::string& config) {
  static constexpr std::string_view kTextKeys[] = {"config_name", "split", "path", "data_dir"};
  const std::string path = JoinPath(folder, "README.md");
  if (!files.IsFile(path)) return Json();
  ASSIGN_OR_RETURN(const std::string card, ReadText(files, path, kMaxConfigBytes));
  if (!Trim(card).starts_with("---")) return Json();
  std::vector<std::string> repeated_keys;
  ASSIGN_OR_RETURN(const std::vector<Json> head,
                   ParseYaml(card.substr(0, card.find("\n---", card.find("---"))), path,
                             {.text_keys = kTextKeys, .warnings = &repeated_keys}));
  if (head.empty() || head[0]["configs"].items().empty()) return Json();
  const Json::Array& configs = head[0]["configs"].items();
  Paths names;
  for (const Json& one : configs) {
    names.emplace_back(TextOr(one["config_name"]));
    const bool is_default =
        configs.size() == 1 || one["default"] == true || names.back() == "default";
    if (config.empty() ? is_default : names.back() == config) return one;
  }
  if (names.size() > 8) names = {names[0], names[1], names[2], Cat(names.size() - 3, " more")};
  return InvalidError(path, ": has no config ", config.empty() ? "by default" : Quote(config),
                      "; dataset_name may be ", Join(names, ", "));
}

absl::StatusOr<Paths> FilesOfRepository(FileSystem& files, std::string folder,
                                        const DatasetName& name, const std::string& split) {
  if (!name.data_dir.empty()) folder = JoinPath(folder, name.data_dir);
  if (!name.data_files.is_null() && name.stand_in.empty())
    return ListedFiles(files, name.data_files, {folder}, split);
  ASSIGN_OR_RETURN(const Json config, ConfigInCard(files, folder, name.config));
  if (config["data_dir"].is_string()) folder = JoinPath(folder, config["data_dir"].as_string());
  if (!config["data_files"].is_null())
    return ListedFiles(files, config["data_files"], {folder}, split);
  if (config.is_null() && !name.config.empty() && name.config != "default") {
    if (files.IsFolder(JoinPath(folder, name.config))) {
      folder = JoinPath(folder, name.config);
    } else if (name.stand_in.empty()) {
      return InvalidError(folder, ": neither its README.md nor a folder gives the config ",
                          Quote(name.config), "; a loading script is Python, and is not run");
    }
  }
  if (!files.IsFile(JoinPath(folder, "dataset_dict.json")))
    return FilesByNames(files, folder, split);
  ASSIGN_OR_RETURN(folder, FolderOfSplit(files, folder, split));
  ASSIGN_OR_RETURN(SplitFiles saved, FilesOfSplit(files, folder, split));
  if (saved.names.empty()) return MissingError(folder, ": holds no table");
  for (std::string& file : saved.names) file = JoinPath(folder, file);
  return std::move(saved.names);
}

// CACHE/ORG___NAME/CONFIG/VERSION/HASH/NAME-SPLIT[-00000-of-00002].arrow, of the newest HASH. Empty
// if the cache lacks the data set.
absl::StatusOr<Paths> FilesInDatasetsCache(FileSystem& files, const DatasetName& name,
                                           const std::string& split) {
  static const Regex word_start =
      *Regex::Compile("(?<=[A-Z])(?=[A-Z][a-z])|(?<=[a-z0-9])(?=[A-Z])");
  const std::string cache = name.cache_dir.empty() ? DatasetsCacheFolder(Variable) : name.cache_dir;
  if (cache.empty() || !name.data_files.is_null() || !name.data_dir.empty()) return Paths();
  const size_t slash = name.path.rfind('/') + 1;
  const std::string stem = Lower(*word_start.Replace(name.path.substr(slash), "_"));
  const std::string root =
      JoinPath(cache, ReplaceAll(name.path.substr(0, slash), "/", "___") + stem);
  const bool has_default = files.IsFolder(JoinPath(root, "default"));
  const std::string config = !name.config.empty() ? name.config : has_default ? "default" : "*";
  ASSIGN_OR_RETURN(const Paths all, Matching(files, root, Cat(config, "/*/*/*.arrow")));
  std::string newest;
  int64_t newest_ns = INT64_MIN;
  for (const std::string& path : all) {
    if (!BaseName(path).starts_with(stem + "-")) continue;
    const std::string_view folder = DirName(path);
    if (!newest.empty() && DirName(DirName(folder)) != DirName(DirName(newest)))
      return InvalidError(root, ": holds several configs; name one with dataset_name");
    const int64_t modified_ns = files.Stat(path).value_or(FileInfo()).modified_ns;
    if (modified_ns > newest_ns) newest = folder, newest_ns = modified_ns;
  }
  static const Regex part = *Regex::Compile(R"(^-([\w.]+?)(-\d{5}-of-\d{5})?\.arrow$)");
  PathsBySplit splits;
  for (const std::string& path : all) {
    if (DirName(path) != newest || !BaseName(path).starts_with(stem)) continue;
    const std::vector<std::string_view> found = part.Groups(BaseName(path).substr(stem.size()));
    if (!found.empty()) splits[std::string(found[1])].push_back(path);
  }
  if (!splits.empty() && !splits.contains(split)) return NoSplitAmong(newest, split, splits);
  return splits[split];
}

// Empty if huggingface_hub has not downloaded that revision.
std::string SnapshotOf(FileSystem& files, const DatasetName& name) {
  const std::string root =
      JoinPath(HubCacheFolder(Variable), "datasets--" + ReplaceAll(name.path, "/", "--"));
  const std::string revision = name.revision.empty() ? "main" : name.revision;
  const std::string commit =
      files.ReadFile(JoinPath(root, "refs/" + revision), 100).value_or(revision);
  const std::string folder = JoinPath(root, Cat("snapshots/", Trim(commit)));
  return files.IsFolder(folder) ? folder : "";
}

}  // namespace

absl::StatusOr<Paths> FindDatasetFiles(FileSystem& files, const DatasetName& given,
                                       const std::string& split) {
  DatasetName name = given;
  if (!name.stand_in.empty()) {
    if (files.IsFolder(name.stand_in)) return FilesOfRepository(files, name.stand_in, name, split);
    if (split == name.stand_in_split) return Paths{name.stand_in};
    name.stand_in.clear();
  }
  constexpr std::string_view kFormats[] = {"json", "csv", "parquet", "arrow", "text"};
  if (std::ranges::count(kFormats, name.path) > 0) {
    const Paths folders = {name.data_dir, JoinPath(name.task_folder, name.data_dir)};
    if (!name.data_files.is_null()) return ListedFiles(files, name.data_files, folders, split);
    if (name.data_dir.empty()) return InvalidError("dataset_kwargs: has no data_files or data_dir");
    return FilesByNames(files, folders[files.IsFolder(folders[0]) ? 0 : 1], split);
  }
  if (name.path.ends_with(".py")) return UnsupportedError("dataset_path: needs Python");
  for (const std::string& folder : {name.path, JoinPath(name.task_folder, name.path)}) {
    if (IsUrl(folder) || files.IsFolder(folder))
      return FilesOfRepository(files, folder, name, split);
  }
  if (name.path.empty() || !StaysInside(name.path) || std::ranges::count(name.path, '/') > 1)
    return MissingError("dataset_path: there is no folder ", Printable(name.path));
  ASSIGN_OR_RETURN(Paths cached, FilesInDatasetsCache(files, name, split));
  if (!cached.empty()) return cached;
  if (const std::string snapshot = SnapshotOf(files, name); !snapshot.empty()) {
    // It may hold no more than the card, or the files of another config.
    absl::StatusOr<Paths> held = FilesOfRepository(files, snapshot, name, split);
    if (!absl::IsNotFound(held.status())) return held;
  }
  if (!name.may_fetch) {
    return MissingError("the data set ", Printable(name.path), name.config.empty() ? "" : " ",
                        Printable(name.config),
                        " is in no cache; pass --fetch, or name a copy with --data");
  }
  const std::string revision = name.revision.empty() ? "main" : EscapeForUrl(name.revision, false);
  return FilesOfRepository(files, Cat("hf://datasets/", name.path, "@", revision), name, split);
}

}  // namespace trainyard
