#pragma once

// The files that T5X's eval.py leaves in its output folder. Ours are views of the ledger: each is
// replaced whole, and one that a kill left out of date is put right by the next run.

#include <span>
#include <string>

#include "lib/eval/ledger.h"
#include "lib/formats/tensor_store.h"

namespace trainyard {

// A mixture or a lone task: the unit that T5X keeps an eval.NAME.ckpt for.
struct TaskNames {
  std::string name;
  std::vector<std::string> tasks;
};

// Copies into the ledger whatever T5X itself left here, before we replace its files.
absl::Status ImportT5xResults(Ledger& ledger, const TaskNames& names);

// The examples' file and the TensorBoard events of one result.
absl::Status PublishResult(Ledger& ledger, const LedgerEntry& entry);

// TASK-metrics.jsonl for each task, and eval.NAME.ckpt. Several processes may do this at once.
absl::Status PublishCurves(Ledger& ledger, const TaskNames& names);

// model-info.txt: each weight's name, size and shape.
std::string ModelInfoText(const TensorStore& store);

}  // namespace trainyard
