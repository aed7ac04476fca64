#pragma once

// The rows that datasets.load_dataset would give.

#include <string>
#include <vector>

#include "lib/eval/examples.h"
#include "lib/io/file_system.h"
#include "lib/json/json.h"

namespace trainyard {

struct DatasetName {
  std::string path;    // A format such as "json", a folder, or an id on the hub.
  std::string config;  // This and the rest may be empty.
  Json data_files;
  std::string data_dir, revision, field, cache_dir;

  std::string task_folder;  // Where a relative path starts, if it is not in the working folder.
  bool may_fetch = false;
  // --data: a folder in place of the whole data set, or a file in place of that one split.
  std::string stand_in, stand_in_split;
};

// From a task's dataset_path, dataset_name and dataset_kwargs.
absl::StatusOr<DatasetName> ParseDatasetName(const Json& config);

struct DatasetRows {
  Json::Array rows;
  std::vector<std::string> places;
};

// Each column has one type, and each row every column. It fails if there is no row.
absl::StatusOr<DatasetRows> ReadDataset(FileSystem& files, const DatasetName& name,
                                        const std::string& split, BadRows& bad_rows);

}  // namespace trainyard
