#pragma once

// What evaluates a checkpoint: our forward pass, a server, or another program.

#include <memory>
#include <optional>
#include <string>

#include "lib/base/diagnostics.h"
#include "lib/eval/ledger/ledger.h"
#include "lib/eval/work.h"
#include "lib/run/checkpoints.h"

namespace trainyard {

// Part of every key. Raise it when a fix changes results whose tokens stay the same.
inline constexpr int kResultRevision = 1;

// What a result rests on, as hashes.
struct Basis {
  std::string key;      // All of it.
  std::string weights;  // The checkpoint's part.
  std::string measure;  // The task's part. Results that share it can be compared.
  std::string key_v1;   // What version 1 of the ledger has for `key`; it covers less.
};

// What is asked, whichever the checkpoint. Two that agree on either hash are the same question.
struct Question {
  std::string spelling;  // By names: the files, the split and the options.
  std::string contents;  // By what those hold.
  std::string label;     // A few words for a file's name, each followed by '-'.
};

struct Memo;  // In memo.h.

struct ResultOptions {
  bool with_examples = false;
  Memo* memo = nullptr;  // The checkpoint's earlier answers on this task, which it adds to.
};

// One checkpoint, ready for any work of its request.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::optional<int64_t> stored_step() const { return std::nullopt; }
  // An error if the checkpoint lacks something that the work needs.
  virtual absl::Status CheckReady(Work&) { return absl::OkStatus(); }

  virtual Question QuestionOf(const Work& work) const = 0;
  virtual absl::StatusOr<Basis> BasisOf(Work& work, Ledger& ledger) = 0;
  // Whether what key_v1 leaves out is still as it was for that result, which has its examples.
  // Call it after BasisOf.
  virtual bool StillHolds(Work& work, const LedgerEntry& entry, const StoredResult& stored) = 0;
  // Whether a result with no curve, whose checkpoint is gone, seems to answer the same question.
  virtual bool MayHaveMade(Work& work, const LedgerEntry& entry, Ledger& ledger) = 0;
  // Whether a result holds for the same files in another run.
  virtual bool ignores_paths() const = 0;

  virtual absl::StatusOr<Result> Evaluate(Work& work, const ResultOptions& wanted,
                                          Diagnostics& diagnostics) = 0;
  // True once Evaluate has failed in a way that it would for any work.
  virtual bool is_broken() const { return false; }
  // Writes what there is to say of the model and the settings into a run's output folder.
  virtual absl::Status Describe(std::span<const Work>, const std::string&) {
    return absl::OkStatus();
  }

  // What the user should be told, so far.
  std::vector<std::string> TakeNotes() { return std::exchange(notes_, {}); }
  std::vector<std::string> TakeWarnings() { return std::exchange(warnings_, {}); }

 protected:
  std::vector<std::string> notes_, warnings_;
};

// A way to evaluate. The options choose one for a request.
struct BackendKind {
  Reader reader;
  absl::StatusOr<TaskWork> (*load_work)(FileSystem&, const EvalRequest&, Diagnostics&);
  // The backend borrows the files and the request.
  absl::StatusOr<std::unique_ptr<Backend>> (*open)(FileSystem&, const EvalRequest&,
                                                   const std::string& checkpoint);
  // If it is set, it says what there is to evaluate, and the request's paths are not looked into.
  absl::StatusOr<std::vector<Pick>> (*pick)(FileSystem&, const EvalRequest&) = nullptr;
};

}  // namespace trainyard
