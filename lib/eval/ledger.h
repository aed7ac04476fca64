#pragma once

// The results that an output folder remembers.
//
// Each is one file, written once and never changed, so a kill loses at most the work in hand and
// several processes need no lock:
//
//   ledger/results/TASK/STEP_TIME_KEY.jsonl
//     line 1  {"version":1,"checkpoint":PATH,"summary":{...}}
//     others  one example each
//
// TIME is in nanoseconds since 1970. KEY is a hash of the weights, the task and the settings, or
// "t5x" for a result taken over from T5X's own files, whose TIME is 0.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "lib/eval/result.h"
#include "lib/io/file_system.h"

namespace trainyard {

inline constexpr int kLedgerVersion = 1;
inline constexpr std::string_view kT5xKey = "t5x";

struct LedgerEntry {
  std::string task;
  int64_t step = 0;
  int64_t time_ns = 0;
  std::string key;

  auto operator<=>(const LedgerEntry&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct StoredResult {
  std::string checkpoint;  // As it was spelt then; empty if T5X did not list it.
  Result result;
};

class Ledger {
 public:
  // Borrows `files`.
  Ledger(FileSystem& files, std::string output_folder)
      : files_(files), folder_(std::move(output_folder)) {}

  FileSystem& files() const { return files_; }
  const std::string& output_folder() const { return folder_; }

  // By step, and then oldest first.
  absl::StatusOr<std::vector<LedgerEntry>> List(const std::string& task) const;
  // The last of those at each step.
  absl::StatusOr<std::vector<LedgerEntry>> Newest(const std::string& task) const;

  absl::StatusOr<StoredResult> Read(const LedgerEntry& entry, bool with_examples);

  // Adds the newest result for its task and step.
  absl::StatusOr<LedgerEntry> Add(const std::string& task, int64_t step, std::string_view key,
                                  const StoredResult& stored);

  size_t added_count() const { return added_count_; }  // By this object.

 private:
  std::string FolderOf(const std::string& task) const;
  std::string PathOf(const LedgerEntry& entry) const;

  FileSystem& files_;
  std::string folder_;
  size_t added_count_ = 0;
  std::map<LedgerEntry, StoredResult> summaries_;  // Files never change, so these never go stale.
};

}  // namespace trainyard
