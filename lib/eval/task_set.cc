// From a name or a file to its tasks: one of ours, a mixture, or those of the harness.

#include "lib/eval/harness/groups.h"
#include "lib/eval/task.h"
#include "lib/io/path.h"
#include "lib/json/yaml.h"

namespace trainyard {
namespace {

constexpr size_t kMaxMixtureDepth = 8, kMaxTasksInMixture = 1000;
constexpr Field kMixtureFields[] = {
    {"name", FieldType::kText}, {"description", FieldType::kText}, {"tasks", FieldType::kTexts}};

class TaskFinder {
 public:
  TaskFinder(FileSystem& files, HarnessFiles& harness_files, const TaskOptions& options,
             Warnings& warnings, TaskSet& set)
      : files_(files),
        harness_files_(harness_files),
        options_(options),
        warnings_(warnings),
        set_(set) {}

  // `mixture` is the file that lists it, if any.
  absl::Status Add(const std::string& reference, const std::string& mixture, size_t depth) {
    const std::string_view folder = mixture.empty() ? "" : DirName(mixture);
    if (const std::optional<std::string> path = FindFile(reference, folder))
      return AddFile(*path, depth);
    const std::string_view extension = Extension(reference);
    absl::Status missing = files_.Stat(JoinPath(folder, reference)).status();
    if (extension != ".yaml" && extension != ".yml" && extension != ".json") {
      ASSIGN_OR_RETURN(const bool found,
                       AddHarnessName(harness_files_, reference, options_, warnings_, set_));
      if (found) return absl::OkStatus();
      missing = MissingError(
          reference, ": no task file has this name. A task that exists only as Python ",
          "cannot be run: write ", reference, ".yaml as trainyard-task(5) shows, and name ",
          "its folder with --task-path");
    }
    if (missing.ok()) missing = InvalidError(reference, ": is a folder, not a task file");
    return mixture.empty() ? missing : At(mixture, missing);
  }

 private:
  std::optional<std::string> FindFile(const std::string& reference, std::string_view folder) {
    if (files_.IsFile(JoinPath(folder, reference))) return JoinPath(folder, reference);
    std::vector<std::string> folders = options_.search_path;
    folders.emplace_back(folder);
    for (const std::string& searched : folders) {
      for (const char* extension : {"", ".yaml", ".yml", ".json"}) {
        std::string path = JoinPath(searched, reference + extension);
        if (files_.IsFile(path)) return path;
      }
    }
    return std::nullopt;
  }

  absl::Status AddFile(const std::string& path, size_t depth) {
    static constexpr std::string_view kTextKeys[] = {"choices", "labels", "stop", "name"};
    if (Extension(path) == ".py") {
      return UnsupportedError(path,
                              ": a task written in Python cannot be run; see trainyard-task(5)");
    }
    absl::StatusOr<Json> read = ReadYamlFile(files_, path, {.text_keys = kTextKeys});
    // The harness's files may have tags and repeated keys, which ours may not.
    if (read.ok() ? IsHarnessFile(*read) : harness_files_.IsOwn(path))
      return AddHarnessFile(harness_files_, path, options_, warnings_, set_);
    ASSIGN_OR_RETURN(Json settings, std::move(read));
    if (!settings.is_object())
      return InvalidError(path, ": expected a task, found ", Describe(settings));
    if (settings["name"].is_null()) settings.Set("name", Stem(path));
    if (depth == 0) set_.name = ScalarText(settings["name"]);
    if (!settings["tasks"].is_null()) return AddMixture(std::move(settings), path, depth);
    ASSIGN_OR_RETURN(Task task,
                     MakeTask(std::move(settings), path, DirName(path), options_, warnings_));
    set_.tasks.push_back(std::move(task));
    return absl::OkStatus();
  }

  absl::Status AddMixture(Json settings, const std::string& path, size_t depth) {
    RETURN_IF_ERROR(CheckTaskKeys(kMixtureFields, {path}, settings, warnings_));
    RETURN_IF_ERROR(CheckTaskName(settings["name"].as_string(), path));
    if (settings["tasks"].items().empty()) return InvalidError(path, ": tasks: is empty");
    for (const std::string& member : TextsOf(settings["tasks"])) {
      if (depth == kMaxMixtureDepth || set_.tasks.size() >= kMaxTasksInMixture) {
        return LimitError(path, ": mixtures nest more than ", kMaxMixtureDepth,
                          " deep or hold over ", kMaxTasksInMixture,
                          " tasks; does one list itself?");
      }
      RETURN_IF_ERROR(Add(member, path, depth + 1));
    }
    return absl::OkStatus();
  }

  FileSystem& files_;
  HarnessFiles& harness_files_;
  const TaskOptions& options_;
  Warnings& warnings_;
  TaskSet& set_;
};

}  // namespace

absl::StatusOr<TaskSet> LoadTaskSet(FileSystem& files, const std::string& reference,
                                    const TaskOptions& options, Warnings& warnings,
                                    HarnessFiles* harness_files) {
  HarnessFiles own(files);
  TaskSet set;
  RETURN_IF_ERROR(
      TaskFinder(files, harness_files != nullptr ? *harness_files : own, options, warnings, set)
          .Add(reference, "", 0));
  return set;
}

}  // namespace trainyard
