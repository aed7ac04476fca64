#pragma once

// lm-evaluation-harness's YAML files: what each says once its includes are read, and which file a
// name stands for.

#include <map>
#include <set>
#include <string>
#include <vector>

#include "lib/io/file_system.h"
#include "lib/json/json.h"

namespace trainyard {

// Whether a task file has keys that are the harness's and not ours.
bool IsHarnessFile(const Json& document);

// The first "!function NAME" in a value; empty if it has none.
std::string PythonIn(const Json& value);

// It reads each included file and each folder once. For one thread at a time.
class HarnessFiles {
 public:
  static constexpr size_t kMaxIncludeDepth = 16, kMaxFolderDepth = 12, kMaxEntries = 200'000;

  // A task or a group has a file. A tag has the names of its tasks.
  struct Entry {
    std::string file;
    std::set<std::string> tagged;
  };

  explicit HarnessFiles(FileSystem& files) : files_(files) {}

  // IsHarnessFile, of a file that can be parsed as the harness parses it.
  bool IsOwn(const std::string& path);

  // Without `include`, whose keys are merged in.
  absl::StatusOr<Json> Read(const std::string& path, size_t depth = 0);

  // In the first of `folders` that has it, at any depth. Null if none has.
  absl::StatusOr<const Entry*> Find(const std::string& name,
                                    const std::vector<std::string>& folders);

 private:
  using Index = std::map<std::string, Entry>;

  absl::Status ListYaml(const std::string& folder, size_t depth, size_t& entries,
                        std::vector<std::string>& paths);
  absl::StatusOr<Index> IndexOf(const std::string& folder);

  FileSystem& files_;
  std::map<std::string, Json> included_;
  std::map<std::string, Index> indexes_;
};

}  // namespace trainyard
