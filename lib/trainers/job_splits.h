#pragma once

// What a trainer's config says of its data beyond the job's settings.

#include <string_view>
#include <vector>

#include "lib/io/file_system.h"
#include "lib/job/job.h"

namespace trainyard {

struct SplitOfData {
  DataSet data;
  std::string split;  // Empty if the config names none. It may have a slice.
};

std::vector<SplitOfData> TrainingSplits(const Job& job);

// Those that the trainer evaluates on. Rows that it holds out of its training data are not such.
absl::StatusOr<std::vector<SplitOfData>> ValidationSplits(FileSystem& files, const Job& job);

}  // namespace trainyard
