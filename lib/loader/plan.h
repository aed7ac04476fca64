#pragma once

// A loader's config, checked and with its data opened.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/random.h"
#include "lib/io/file_system.h"
#include "lib/loader/dataset.h"
#include "lib/loader/shard_files.h"
#include "lib/samples/batcher.h"
#include "lib/samples/hold_out.h"
#include "lib/text/tokenizer/tokenizer.h"

namespace trainyard {

// Something wrong with the data.
struct Fault {
  std::string rule, path, problem;
  std::optional<uint64_t> record, offset;
  int64_t line = 0;  // From 1, in a text file.

  // Takes the place off the front of an error's message.
  static Fault Of(std::string rule, const std::string& path, const absl::Status& status);
};

// One dataset of a loader, or the part of it that `data_subset` keeps.
struct DataPart {
  std::unique_ptr<Dataset> dataset;
  std::vector<std::pair<uint64_t, uint64_t>> ranges;  // Empty for all.
  double weight = 1;

  uint64_t size() const;
  Ticket TicketAt(uint64_t index) const;
};

// Adds to a batch whose samples are all there.
using BatchStage = std::function<void(Batch&, Random&)>;

struct LoaderPlan {
  std::unique_ptr<ShardFiles> files;  // First, since the datasets borrow it.
  std::shared_ptr<const Tokenizer> tokenizer;
  std::vector<DataPart> parts;  // Several make a mixture.
  std::string format;           // "hdf5", "json_lines" and so on.

  // A map-style loader shuffles all samples. An iterable one shuffles the shards, then draws from a
  // buffer.
  bool is_iterable = false, shuffle = false, drop_last = true, pad_last = false;
  uint64_t seed = 0, shuffle_buffer = 0;
  int64_t batch_size = 1, workers = 0, prefetch_factor = 1;
  std::optional<uint64_t> epoch_samples;
  // If set, rows are only loaded in batches, and this makes those that are given out.
  std::function<std::unique_ptr<Batcher>(size_t shares)> new_batcher;
  int64_t task = 0, tasks = 1;  // Which share of the data this machine reads.

  // Stages that some processors have. The first makes the samples of an iterable loader out of its
  // records, before they are shuffled.
  std::function<TicketStream(TicketStream records, uint64_t seed)> regroup;
  std::vector<int64_t> buckets;     // A batch has samples whose lengths lie between two of these.
  bool buckets_by_targets = false;  // A sample is as long as its target, if that is the longer.
  BatchStage finish;
  std::function<int32_t(std::string_view key)> filler;  // What pad_last fills with, if not 0.

  // Whether a row that is wrong in itself is left out and told to `report_bad_row`, and is not the
  // end of the run.
  bool skips_bad_rows = false;
  std::function<void(const absl::Status&)> report_bad_row;

  // For `check`.
  HoldOut hold_out;  // Of the one part, whose rows all load.
  std::optional<int64_t> pad_id, vocab_size;
  bool mask_marks_loss = false, mask_is_inverted = false, has_images = false;
  bool shifts_labels = false;  // The model does, so a sample's first label is in no loss.

  int64_t prefetch_batches() const { return workers * prefetch_factor; }
};

// What opening a loader may use, and where it says what it noticed.
struct Opening {
  FileSystem& store;
  // The tokenizer at a path, loaded once. With "", the job's own, or null if it has none.
  std::function<absl::StatusOr<std::shared_ptr<const Tokenizer>>(const std::string& path)>
      tokenizer;
  std::function<void(const std::string&)> note;
  // If set, a bad shard is added here and left out; otherwise it is an error.
  std::vector<Fault>* faults = nullptr;

  absl::Status Tolerate(std::string rule, const std::string& path,
                        const absl::Status& status) const;
};

// `config` has passed CheckLoaderConfig.
absl::StatusOr<LoaderPlan> OpenLoader(const Json& config, const Opening& opening);

// The config's `split`; by default "train", or the held-out one for a loader that evaluates.
std::string_view SplitOf(const Json& config);

// The files that `paths` name: each itself, or the files directly in a folder that `wanted` takes,
// sorted as text. A gap in names such as "-00001-of-00004" is a fault.
absl::StatusOr<std::vector<std::string>> ListShards(
    const Json& paths, const Opening& opening, std::string_view what,
    const std::function<bool(std::string_view name)>& wanted);

}  // namespace trainyard
