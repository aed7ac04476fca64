#pragma once

// The task file, described in trainyard-task(5).

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lib/base/regex.h"
#include "lib/io/file_system.h"
#include "lib/json/fields.h"
#include "lib/text/chat/text_template.h"

namespace trainyard {

enum class TaskType { kGenerate, kScore, kChoice, kPerplexity };

struct HarnessTask;  // In harness/harness_task.h.
class HarnessFiles;  // In harness/task_files.h.

struct Task {
  std::string name;
  std::string file;   // For messages.
  std::string split;  // Which files of a folder are its data.
  TaskType type = TaskType::kGenerate;
  // Every key, checked, with defaults and the command line's overrides. Paths are ready to open.
  Json settings;
  TextTemplate input, target;
  std::vector<TextTemplate> choices;
  std::optional<TextTemplate> weight, system;
  std::vector<std::string> metrics, labels, stop;
  std::optional<GivenRegex> extract;
  // Of a task of lm-evaluation-harness, in place of the templates above.
  std::shared_ptr<const HarnessTask> harness;

  const Json& operator[](std::string_view key) const { return settings[key]; }
};

// Tasks whose metrics are also reported as means, under a name of their own.
struct TaskGroup {
  struct Mean {
    std::string key;
    bool by_size = true;
    std::map<std::string, std::string> key_of_task;  // Of those that have it.
  };
  std::string name;
  std::set<std::string> tasks;
  std::vector<Mean> means;
};

// What one task file gives: itself, or for a mixture, the tasks that it lists.
struct TaskSet {
  std::string name;
  std::vector<Task> tasks;
  std::vector<TaskGroup> groups;
  std::vector<absl::Status> refused;  // Members of a group or a tag that are left out.
};

struct TaskOptions {
  Json overrides = Json::Object();  // Task keys that win over every file's.
  std::string split = "test";
  std::vector<std::string> search_path;  // Folders in which a task's name is a file's stem.
  bool fetch = false;                    // Whether a data set's id may be read from the hub.
};

// `reference` is a task file, or a name to look for along the search path. Calls that share
// `harness_files` search each folder once.
absl::StatusOr<TaskSet> LoadTaskSet(FileSystem& files, const std::string& reference,
                                    const TaskOptions& options, Warnings& warnings,
                                    HarnessFiles* harness_files = nullptr);

// A task from settings that are already in hand. Relative paths start at `folder`.
absl::StatusOr<Task> MakeTask(Json settings, const std::string& file, std::string_view folder,
                              const TaskOptions& options, Warnings& warnings,
                              std::shared_ptr<const HarnessTask> harness = nullptr);

// Whether these task keys ask for beams or for sampling.
bool ChoosesDecoding(const Json& settings);

// An error, starting with `file`, unless `name` is safe as part of a file's name.
absl::Status CheckTaskName(const std::string& name, const std::string& file);

// CheckFields, but an unknown key is an error, since it would most often change the result.
absl::Status CheckTaskKeys(FieldTable fields, const FieldPlace& place, Json& object,
                           Warnings& warnings);

}  // namespace trainyard
