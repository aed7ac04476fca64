#pragma once

// The settings that decide what rows become, and how samples become batches.

#include <optional>
#include <string>

#include "lib/job/job.h"
#include "lib/samples/hold_out.h"

namespace trainyard {

class GpuList;

enum class Packing {
  kNone,
  kBestFit,   // Longest first, each into the fullest row that has room: TRL's.
  kKnapsack,  // A row at a time, of the longest that still fit: LLaMA-Factory's.
  kFirstFit,  // In order, each into the first row that has room: axolotl's.
  kNextFit,   // In order, each into the last row or else a new one.
  kJoined,    // End to end, and split where a row is full.
  kBlocks,    // The same, but a group's last row is dropped unless it is full.
};

struct BatchRules {
  Packing packing = Packing::kNone;
  size_t capacity = 0;            // Of a packed row, in tokens.
  size_t group_rows = 1000;       // So many rows of the data are packed together.
  size_t most_in_row = SIZE_MAX;  // Of samples.
  size_t rows = 1;                // In a batch.
  size_t pad_multiple = 1;        // A batch is as long as its longest row, rounded up to this.
  size_t least_length = 0;
  bool pads_left = false;
  bool flattens = false;       // A batch's rows are joined into one.
  bool has_positions = false;  // position_ids start again with each sample of a row.
  bool masks_starts = false;   // Each sample's first token then has no label.
};

struct SampleRules {
  // From SampleSettingsOf, or the config of a loader.
  static SampleRules Of(const Json& settings);

  DataSet data;
  std::string objective;  // Empty if each row's fields are to tell.
  std::string chat_template;
  Json chat_template_kwargs;
  size_t length = 0;  // 0 leaves each row as it is.
  bool packs = false, trains_on_inputs = false;
  // Whether batches are made as a trainer makes them. Otherwise each row is padded to `length`.
  bool is_for_job = false;
  bool finds_faults = false;
  bool is_row_by_row = false;  // Each row is given as columns, and a batch is not padded as one.
  BatchRules batches;
  HoldOut hold_out;

  // A key of the trainer's own that bears on this data set.
  const Json& operator[](std::string_view key) const { return data.preparation[key]; }
};

// All that a job says of one of its data sets, under the keys that a loader of rows has. The
// job's GPU is looked for in `gpus`, or else among those that are built in.
Json SampleSettingsOf(const Job& job, const DataSet& data, const GpuList* gpus = nullptr);

}  // namespace trainyard
