#pragma once

// The files that T5X's eval.py leaves in its output folder. Ours are views of the ledger: each is
// replaced whole, and one that a kill left out of date is put right by the next run.

#include <span>
#include <string>

#include "lib/eval/ledger/curves.h"
#include "lib/formats/checkpoint/tensor_store.h"

namespace trainyard {

// Copies into the ledger whatever T5X itself left here, before we replace its files.
absl::Status ImportT5xResults(Ledger& ledger, const TaskNames& names);

// The examples' file and the TensorBoard events of one result of a curve.
absl::Status PublishResult(Ledger& ledger, const Curve& curve, const LedgerEntry& entry);

// NAME-metrics.jsonl for each of one run's curves, and eval.NAME.ckpt for the set that they are of.
// Several processes may do this at once.
absl::Status PublishCurves(Ledger& ledger, const TaskNames& names, std::span<const Curve> curves);

std::string MetricsPath(const Curve& curve);

// How many examples T5X's own file of that step has; 0 if there is none.
int64_t CountT5xExamples(Ledger& ledger, const LedgerEntry& entry);

// model-info.txt: each weight's name, size and shape.
std::string ModelInfoText(const TensorStore& store);

}  // namespace trainyard
