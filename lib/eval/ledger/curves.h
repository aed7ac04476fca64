#pragma once

// Which curve of an output folder a result belongs to: there is one for each run, task and
// question.
//
//   ledger/runs/RUN.json
//     {"path":ABSOLUTE,"relative":FROM THE OUTPUT FOLDER,"name":NAME}
//   ledger/curves/RUN/TASK/ID.json
//     {"spelling":HASH,"contents":HASH,"name":NAME}
//
// A file named "first" beside either kind holds the id of the one that has T5X's plain names, and
// is never changed once it has one. Files cannot be locked, so a process writes its own record, and
// takes the first place only if it then sees no other. Of two that start at once, at most one does.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"

#include "lib/eval/backends/backend.h"

namespace trainyard {

struct Curve {
  std::string task;
  std::string id;      // RUN-ID.
  std::string folder;  // Of its files: the output folder for the first run, else runs/NAME in it.
  std::string suffix;  // After the task in their names. Empty for the run's first question.
  // The first of the first run. Results with no curve, T5X's and those of version 1, are its own.
  bool is_plain = false;
  bool is_new = false;  // Whether this call made it.

  std::string name() const { return task + suffix; }
  bool Holds(const LedgerEntry& entry) const {
    return entry.curve.empty() ? is_plain : entry.curve == id;
  }
  // The newest result at each step.
  std::vector<LedgerEntry> Points(Ledger& ledger) const;
};

class Curves {
 public:
  // What only the caller can tell of the run and the work in hand.
  struct Witness {
    // Nullopt if there is no such checkpoint, or it cannot be read.
    absl::FunctionRef<std::optional<Basis>(const std::string& checkpoint)> basis_of;
    // For a result with no curve whose checkpoint is gone: whether it seems to be of this work.
    absl::FunctionRef<bool(const LedgerEntry&)> is_alike;
  };

  // Borrows `ledger`.
  explicit Curves(Ledger& ledger) : ledger_(ledger), files_(ledger.files()) {}

  // Finds the curve or begins it. A run is known by its real path. One that is elsewhere now is
  // known by two of these: nothing is at its old path; it is at the same path from the output
  // folder; the last step that it shares with the ledger has the same weights.
  absl::StatusOr<Curve> Of(const std::string& run, const std::string& task,
                           const Question& question, const Witness& witness);

 private:
  struct Claim {
    std::string id, name;
    bool is_new = false, is_settled = false, is_first = false;
  };
  // Whose the first place is, if there are results with no curve.
  enum class Title { kVacant, kOurs, kAnothers };
  struct Likeness {
    bool same_weights = false, same_key_v1 = false;
  };

  absl::StatusOr<Claim> ClaimRun(const std::string& run, const std::string& task,
                                 const Witness& witness);
  absl::StatusOr<Claim> ClaimQuestion(const std::string& folder, const Question& question);
  absl::Status Settle(const std::string& folder, Claim& claim, absl::FunctionRef<Title()> title);
  std::optional<Likeness> CompareLastStep(const std::string& run, const std::string& task,
                                          std::string_view run_id, bool with_unowned,
                                          const Witness& witness);
  std::optional<LedgerEntry> LastUnowned(const std::string& task);
  Title TitleOfRun(const std::string& run, const std::string& task, const Witness& witness);
  Title TitleOfQuestion(const std::string& run, const std::string& task, const Witness& witness);
  bool IsGone(const std::string& path, const std::string& run);

  Ledger& ledger_;
  FileSystem& files_;
  std::map<std::string, Claim> runs_, questions_;
};

}  // namespace trainyard
