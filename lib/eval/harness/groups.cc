#include "lib/eval/harness/groups.h"

#include <algorithm>

#include "lib/eval/harness/harness_task.h"
#include "lib/io/path.h"

namespace trainyard {
namespace {

constexpr size_t kMaxGroupDepth = 8, kMaxGroupMembers = 20'000;
constexpr std::string_view kGroupKeys[] = {"group", "group_alias", "task", "aggregate_metric_list",
                                           "metadata"};

// Keys of a group or of its member, other than a group's own, change the tasks below.
Json WithChanges(Json base, const Json& changes) {
  for (const auto& [key, value] : changes.members()) {
    if (std::ranges::count(kGroupKeys, key) == 0) base.Set(key, value);
  }
  return base;
}

// The means that one entry of aggregate_metric_list asks for: one for each filter.
void AddMeans(const Json& entry, std::span<const Task> tasks, TaskGroup& group) {
  const std::string_view metric = TextOr(entry["metric"]);
  const std::span<const Json> wanted = OneOrMany(entry["filter_list"]);
  std::map<std::string, TaskGroup::Mean> by_filter;
  for (const Task& task : tasks) {
    const std::string key = ReportedKey(task, metric);
    for (size_t i = 0; !key.empty() && i < task.harness->filters.size(); ++i) {
      const std::string& filter = task.harness->filters[i].name();
      if (!wanted.empty() && std::ranges::count(wanted, Json(filter)) == 0) continue;
      TaskGroup::Mean& mean = by_filter[filter];
      mean.key = key;
      mean.by_size = entry["weight_by_size"] != false;
      mean.key_of_task[task.name] = key + FilterSuffix(*task.harness, i);
    }
  }
  for (auto& [filter, mean] : by_filter) {
    const std::string suffix = Cat(",", filter);
    const auto is_suffixed = [&](const auto& one) { return one.second.ends_with(suffix); };
    if (by_filter.size() > 1 || std::ranges::any_of(mean.key_of_task, is_suffixed))
      mean.key += suffix;
    if (std::ranges::count(group.means, mean.key, &TaskGroup::Mean::key) > 0)
      mean.key = Cat(metric, suffix);
    group.means.push_back(std::move(mean));
  }
}

class GroupWalk {
 public:
  GroupWalk(HarnessFiles& files, const TaskOptions& options, Warnings& warnings, TaskSet& set)
      : files_(files),
        options_(options),
        warnings_(warnings),
        set_(set),
        folders_(options.search_path) {}

  // The members of a group that the user names by its file may also lie below that file's folder.
  absl::Status AddFirstFile(const std::string& path) {
    folders_.emplace_back(DirName(path));
    return AddFile(path, {}, 0);
  }

  absl::Status AddEntry(const HarnessFiles::Entry& entry, const Json& changes, size_t depth) {
    if (!entry.file.empty()) return AddFile(entry.file, changes, depth);
    for (const std::string& name : entry.tagged) {
      ASSIGN_OR_RETURN(const HarnessFiles::Entry* tagged, files_.Find(name, folders_));
      if (!tagged->file.empty()) Keep("", AddFile(tagged->file, changes, depth + 1));
    }
    return absl::OkStatus();
  }

 private:
  void Keep(const std::string& group_file, const absl::Status& status) {
    if (status.ok()) return;
    const bool has_place = group_file.empty() || status.message().rfind(group_file, 0) == 0;
    set_.refused.push_back(has_place ? status : At(group_file, status));
  }

  absl::Status AddFile(const std::string& path, const Json& changes, size_t depth) {
    ASSIGN_OR_RETURN(Json config, files_.Read(path));
    const bool is_group = config.Find("group") != nullptr && config.Find("class") == nullptr;
    if (set_.name.empty()) set_.name = TextOr(config[is_group ? "group" : "task"]);
    if (is_group)
      return AddGroup(std::string(TextOr(config["group"])), config, path, changes, depth);
    return AddTask(WithChanges(std::move(config), changes), path);
  }

  absl::Status AddTask(const Json& config, const std::string& path) {
    ASSIGN_OR_RETURN(Task task, MakeHarnessTask(config, path, options_, warnings_));
    reached_.push_back(task);
    if (names_.insert(task.name).second) set_.tasks.push_back(std::move(task));
    return absl::OkStatus();
  }

  // What no file has the name of is defined where it stands.
  absl::Status AddMember(const std::string& group, const Json& member, const std::string& path,
                         const Json& inherited, size_t depth) {
    const bool is_group = member.Find("group") != nullptr;
    const std::string name(
        TextOr(member.is_object() ? member[is_group ? "group" : "task"] : member));
    if (name.empty()) return InvalidError(path, ": task: a member has neither task nor group");
    ASSIGN_OR_RETURN(const HarnessFiles::Entry* entry, files_.Find(name, folders_));
    Json changes = WithChanges(inherited, member);
    if (entry != nullptr) return AddEntry(*entry, changes, depth);
    if (is_group) return AddGroup(Cat(group, "::", name), member, path, inherited, depth);
    if (changes["dataset_path"].is_null()) {
      return MissingError(path, ": task: nothing is named ", Quote(name),
                          "; name the folder that holds it with --task-path");
    }
    changes.Set("task", Cat(group, "::", name));
    return AddTask(changes, path);
  }

  absl::Status AddGroup(const std::string& name, const Json& config, const std::string& path,
                        const Json& inherited, size_t depth) {
    if (depth >= kMaxGroupDepth) {
      return LimitError(path, ": groups nest more than ", kMaxGroupDepth,
                        " deep; does one list itself?");
    }
    RETURN_IF_ERROR(CheckTaskName(name, path));
    if (config["task"].items().empty())
      return InvalidError(path, ": task: a group needs a list of members");
    const Json changes = WithChanges(WithChanges({}, config), inherited);
    const size_t first = reached_.size(), refused = set_.refused.size();
    for (const Json& member : config["task"].items()) {
      if (++members_ > kMaxGroupMembers)
        return LimitError(path, ": groups have over ", kMaxGroupMembers, " members");
      absl::Status status = AddMember(name, member, path, changes, depth + 1);
      if (absl::IsResourceExhausted(status)) return status;
      Keep(path, status);
    }
    // A mean of some of its tasks would pass for the group's.
    if (set_.refused.size() > refused) return absl::OkStatus();
    return At(path, AddMeansOfGroup(name, config, std::span(reached_).subspan(first)));
  }

  absl::Status AddMeansOfGroup(const std::string& name, const Json& config,
                               std::span<const Task> tasks) {
    TaskGroup group = {name};
    for (const Task& task : tasks) group.tasks.insert(task.name);
    for (const Json& entry : OneOrMany(config["aggregate_metric_list"])) {
      if (const std::string function = PythonIn(entry); !function.empty())
        return UnsupportedError("aggregate_metric_list: needs Python (", function, ")");
      if (TextOr(entry["aggregation"], "mean") != "mean")
        return InvalidError("aggregate_metric_list: the only aggregation is mean");
      const size_t before = group.means.size();
      AddMeans(entry, tasks, group);
      if (group.means.size() == before && options_.overrides["metrics"].is_null()) {
        warnings_.push_back(Cat(name, ": none of its tasks has ", Describe(entry["metric"]),
                                entry["filter_list"].is_null() ? "" : " under those filters",
                                ", so there is no mean of it"));
      }
    }
    if (!group.means.empty() && std::ranges::count(set_.groups, name, &TaskGroup::name) == 0)
      set_.groups.push_back(std::move(group));
    return absl::OkStatus();
  }

  HarnessFiles& files_;
  const TaskOptions& options_;
  Warnings& warnings_;
  TaskSet& set_;
  std::vector<std::string> folders_;
  std::vector<Task> reached_;  // With those that a second group reaches again.
  std::set<std::string> names_;
  size_t members_ = 0;
};

}  // namespace

absl::Status AddHarnessFile(HarnessFiles& files, const std::string& path,
                            const TaskOptions& options, Warnings& warnings, TaskSet& set) {
  return GroupWalk(files, options, warnings, set).AddFirstFile(path);
}

absl::StatusOr<bool> AddHarnessName(HarnessFiles& files, const std::string& name,
                                    const TaskOptions& options, Warnings& warnings, TaskSet& set) {
  ASSIGN_OR_RETURN(const HarnessFiles::Entry* entry, files.Find(name, options.search_path));
  if (entry == nullptr) return false;
  RETURN_IF_ERROR(CheckTaskName(name, "--task"));
  if (set.name.empty()) set.name = name;
  RETURN_IF_ERROR(GroupWalk(files, options, warnings, set).AddEntry(*entry, {}, 0));
  return true;
}

}  // namespace trainyard
