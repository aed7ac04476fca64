#pragma once

// The length in tokens of every sample of a data set.

#include <string>
#include <string_view>
#include <vector>

#include "lib/estimate/workload.h"
#include "lib/io/file_system.h"
#include "lib/job/gpus.h"
#include "lib/text/tokenizer/tokenizer.h"

namespace trainyard {

inline constexpr size_t kMaxReportedRows = 20;

struct TokenCount {
  SampleCounts samples;
  std::vector<std::string> notes;      // What the count took for granted.
  int64_t bad_rows = 0;                // They are left out.
  std::vector<absl::Status> problems;  // With the first kMaxReportedRows of them.
};

struct Counting {
  std::shared_ptr<const Tokenizer> tokenizer;  // With none, characters are counted.
  const Job& job;
  const GpuList& gpus;
};

// Of all in a job that CountTokens rests on, but for the tokenizer.
uint64_t HashCounting(const Job& job, const GpuList& gpus);

// Whether it is HDF5, Megatron or flat token data, which only bench-loader reads.
bool HoldsTokenArrays(FileSystem& files, const std::string& path);

// Adds each sample as the job's trainer makes it, on all threads. With no trainer and no packing,
// samples are not cut, so that one count serves for any sequence length.
absl::Status CountTokens(FileSystem& files, const DataSet& data, std::string_view split,
                         const Counting& counting, TokenCount& count);

}  // namespace trainyard
