#pragma once

// The results that an output folder remembers.
//
// Each is one file, written once and never changed, so a kill loses at most the work in hand and
// several processes need no lock:
//
//   ledger/results/TASK/STEP_TIME_KEY-CURVE.jsonl
//     line 1  {"version":2,"checkpoint":PATH,"weights":HASH,"measure":HASH,"summary":{...},
//              "tallies":[{"key":METRIC,"formula":NAME,"scale":N,"classes":N},...]}
//     others  one example each, with its "row" and its "terms" for each tally
//
// TIME is in nanoseconds since 1970. KEY and the two hashes are those of a Basis (backend.h), and
// CURVE is a Curve's id (curves.h). Version 1 has no CURVE and no hashes. Nor has a result taken
// over from T5X's own files, whose KEY is "t5x" and whose TIME is 0. Any result may lack tallies.

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "lib/base/pacer.h"
#include "lib/eval/result.h"
#include "lib/io/file_system.h"

namespace trainyard {

inline constexpr int kLedgerVersion = 2;
inline constexpr std::string_view kT5xKey = "t5x";

struct LedgerEntry {
  std::string task;
  int64_t step = 0;
  int64_t time_ns = 0;
  std::string key, curve;

  auto operator<=>(const LedgerEntry&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct StoredResult {
  std::string checkpoint;  // As it was spelt then; empty if T5X did not list it.
  Result result;
  std::string weights, measure;
};

class Ledger {
 public:
  // Borrows `files`.
  Ledger(FileSystem& files, std::string output_folder)
      : files_(files), folder_(std::move(output_folder)) {}

  FileSystem& files() const { return files_; }
  const std::string& output_folder() const { return folder_; }

  // Lists a task's results anew, for those of other processes.
  absl::Status Refresh(const std::string& task);
  // Those last listed and those added since: by step, and then oldest first.
  const std::set<LedgerEntry>& Entries(const std::string& task) { return tasks_[task].entries; }
  bool HasVersion1(const std::string& task) { return tasks_[task].has_version_1; }
  // Those of one step. It refreshes as often as that stays a small part of the work.
  absl::StatusOr<std::vector<LedgerEntry>> AtStep(const std::string& task, int64_t step);

  absl::StatusOr<StoredResult> Read(const LedgerEntry& entry, bool with_examples);

  // Adds the newest result for its task and step, and gives `entry` with its time.
  absl::StatusOr<LedgerEntry> Add(LedgerEntry entry, const StoredResult& stored);

 private:
  struct Listing {
    std::set<LedgerEntry> entries;
    bool has_version_1 = false;
    Pacer pacer;
  };

  std::string FolderOf(const std::string& task) const;
  std::string PathOf(const LedgerEntry& entry) const;

  FileSystem& files_;
  std::string folder_;
  std::map<std::string, Listing> tasks_;
  std::map<LedgerEntry, StoredResult> summaries_;  // Files never change, so these never go stale.
};

}  // namespace trainyard
