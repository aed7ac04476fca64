#pragma once

// The loaders of one job.

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/diagnostics.h"
#include "lib/job/job.h"
#include "lib/loader/plan.h"

namespace trainyard {

// What the command line lays over every loader.
struct LoaderOverrides {
  Json fields = Json::Object();    // Each applies where a processor has that field.
  std::vector<std::string> names;  // Only these loaders; empty for all.
  std::optional<std::string> validation_split;
  int64_t task = 0, tasks = 1;
  std::optional<int64_t> vocab_size, pad_id;
  bool replaces_data = false;  // The job's loaders are files that were named in place of its data.
  bool quiet = false, strict = false;
};

struct NamedLoader {
  std::string name;
  absl::StatusOr<Json> config;  // Checked, with defaults.
  std::string duplicate_of;     // An earlier one with the same config.
  bool is_training = true;      // By its name.
};

class JobLoaders {
 public:
  // Borrows them all. Errors start with the job's place if it `has_place`.
  JobLoaders(FileSystem& files, Diagnostics& diagnostics, const Job& job,
             const LoaderOverrides& overrides, bool has_place)
      : files_(files),
        diagnostics_(diagnostics),
        job_(job),
        overrides_(overrides),
        has_place_(has_place) {}

  // Those of data.loaders, or else one for each data set. Empty if the job has no data.
  // `with_validation` adds the data sets that the job's trainer evaluates on.
  absl::StatusOr<std::vector<NamedLoader>> List(bool with_validation = false) const;
  // The same, but having none is an error.
  absl::StatusOr<std::vector<NamedLoader>> ListSome(bool with_validation = false) const;

  // With `faults`, bad shards are added there and left out.
  absl::StatusOr<LoaderPlan> Open(const NamedLoader& loader, std::vector<Fault>* faults = nullptr);

  // The one at `path`; with "", that of --tokenizer or of the job's model, or null if there is
  // none.
  absl::StatusOr<std::shared_ptr<const Tokenizer>> TokenizerAt(std::string path);

  // Puts the place of the job, if it has one, and the name of the loader before an error.
  absl::Status Placed(const NamedLoader& loader, const absl::Status& status) const;
  void Note(std::string_view message) const;

 private:
  Json WithJobSettings(Json config) const;

  FileSystem& files_;
  Diagnostics& diagnostics_;
  const Job& job_;
  const LoaderOverrides& overrides_;
  bool has_place_;
  std::map<std::string, std::shared_ptr<const Tokenizer>> tokenizers_;
};

}  // namespace trainyard
