#include "lib/trainers/job_splits.h"

#include "lib/trainers/dialect.h"

namespace trainyard {
namespace {

// A trainer's key for validation data, and that for training data, which is written alike.
constexpr std::pair<std::string_view, std::string_view> kTwinDataKeys[] = {
    {"test_datasets", "datasets"},
    {"eval_dataset", "dataset"},
    {"val_dataset", "dataset"},
    {"validation_dataset", "dataset"},
    {"validation_data_path", "training_data_path"}};

}  // namespace

std::vector<SplitOfData> TrainingSplits(const Job& job) {
  const Json& config = job[kSource.config];
  const bool is_axolotl = TrainerOf(job) == &kAxolotl;
  std::vector<SplitOfData> splits;
  size_t next = 0;  // One folder may be listed once for each of its splits.
  for (DataSet& data : DataSetsOf(job)) {
    std::string_view split = TextOr(config["dataset_train_split"]);
    const Json::Array& entries = config["datasets"].items();
    for (size_t i = next; is_axolotl && i < entries.size(); ++i) {
      if (entries[i]["path"] != data.path) continue;
      split = TextOr(entries[i]["split"]);
      next = i + 1;
      break;
    }
    splits.push_back({std::move(data), std::string(split)});
  }
  return splits;
}

absl::StatusOr<std::vector<SplitOfData>> ValidationSplits(FileSystem& files, const Job& job) {
  const Json& config = job[kSource.config];
  std::vector<SplitOfData> splits;
  if (TrainerOf(job) == &kTrl && TextOr(config["eval_strategy"], "no") != "no") {
    for (DataSet& data : DataSetsOf(job)) {
      if (data.val_set_size > 0 || !files.IsFolder(data.path)) continue;
      splits.push_back(
          {std::move(data), std::string(TextOr(config["dataset_test_split"], "test"))});
    }
  }
  for (const auto& [key, twin] : kTwinDataKeys) {
    if (key != ValidationDataKey(job) || config[key] == Json::List()) continue;
    Json swapped = config;
    swapped.Set(twin, config[key]);
    swapped.Erase("pretraining_dataset");
    Warnings told_before;
    const Json& source = job.record[kSource.name];
    ASSIGN_OR_RETURN(std::vector<Json> records,
                     DecodeConfig(files, TextOr(source["dialect"]), std::move(swapped),
                                  TextOr(source["file"]), told_before, source["launch"]));
    splits = TrainingSplits({std::move(records.front())});
  }
  for (SplitOfData& one : splits) one.data.val_set_size = 0;
  return splits;
}

}  // namespace trainyard
