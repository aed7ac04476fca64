#include "lib/loader/words/stages.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "lib/base/numbers.h"
#include "lib/base/utf8.h"
#include "lib/io/path.h"
#include "lib/io/text.h"
#include "lib/loader/words/vocabulary.h"

namespace trainyard {
namespace {

constexpr size_t kMaxMetaBytes = 64 << 20;

std::optional<ListedFiles> ParseMetaLine(std::string_view line, const std::string& folder,
                                         size_t names) {
  const size_t gap = line.find_last_of(" \t");
  const int64_t rows = gap == line.npos ? -1 : ParseInt(line.substr(gap + 1)).value_or(-1);
  line = Trim(line.substr(0, gap));
  if (rows < 0 || (names == 1 ? !StaysInside(line) : CountWords(line) != names))
    return std::nullopt;
  ListedFiles listed = {.rows = static_cast<uint64_t>(rows)};
  if (names == 1) listed.paths = {JoinPath(folder, line)};
  while (listed.paths.size() < names) {
    if (IsUrl(listed.paths.emplace_back(TakePythonWord(line))) && !IsUrl(folder))
      return std::nullopt;
  }
  return listed;
}

}  // namespace

absl::StatusOr<std::vector<ListedFiles>> ReadMetaFiles(const Json& folders, size_t names,
                                                       const Opening& opening) {
  std::vector<ListedFiles> all;
  for (const Json& folder : folders.items()) {
    const std::string meta = JoinPath(folder.as_string(), "meta.dat");
    ASSIGN_OR_RETURN(const std::string text, ReadText(opening.store, meta, kMaxMetaBytes));
    int number = 0;
    for (const std::string_view line : Split(text, '\n')) {
      ++number;
      if (Trim(line).empty()) continue;
      std::optional<ListedFiles> listed = ParseMetaLine(Trim(line), folder.as_string(), names);
      if (!listed) {
        return InvalidError(meta, ":", number, ": is not ",
                            names == 1 ? "the name of a file in this folder" : "two files' paths",
                            " and a count");
      }
      bool is_there = true;
      for (const std::string& path : listed->paths) {
        const absl::Status found = opening.store.Stat(path).status();
        RETURN_IF_ERROR(opening.Tolerate("missing_shard", path, found));
        is_there &= found.ok();
      }
      if (is_there) all.push_back(*std::move(listed));
    }
  }
  return all;
}

absl::Status AddListedShards(std::vector<RowShard> shards, RowDecoder decoder, const Json& config,
                             const Opening& opening, LoaderPlan& plan) {
  for (const Json& bound : config["buckets"].items()) plan.buckets.push_back(bound.as_int());
  if (!std::ranges::is_sorted(plan.buckets)) return InvalidError("buckets must be in rising order");
  // ModelZoo reads only so many rows as make whole batches, even where a row is not one sample.
  if (opening.faults == nullptr && (!plan.drop_last || plan.regroup || !plan.buckets.empty())) {
    uint64_t rows = 0;
    for (const RowShard& shard : shards) rows += shard.listed_rows.value_or(0);
    uint64_t left =
        rows < static_cast<uint64_t>(plan.batch_size) ? rows : rows - rows % plan.batch_size;
    for (RowShard& shard : shards) {
      if (shard.listed_rows > left) shard.chosen.end = left;
      left -= std::min(left, shard.listed_rows.value_or(0));
    }
  }
  plan.is_iterable = true;
  plan.parts.push_back({NewRowDataset(*plan.files, std::move(shards), std::move(decoder))});
  return absl::OkStatus();
}

std::span<int32_t> AddPadded(std::string_view key, std::span<const int32_t> values, size_t length,
                             int32_t pad, Batch& batch) {
  const std::span<int32_t> row = batch.AddRow(key, length);
  const size_t kept = std::min(values.size(), length);
  std::ranges::copy(values.first(kept), row.begin());
  std::ranges::fill(row.subspan(kept), pad);
  return row;
}

void AddOnes(std::string_view key, size_t ones, size_t length, int32_t pad, Batch& batch) {
  std::ranges::fill(AddPadded(key, {}, length, pad, batch).first(std::min(ones, length)), 1);
}

BatchStage LossScale(std::string key, std::string mask, int64_t batch_size) {
  return [key = std::move(key), mask = std::move(mask), batch_size](Batch& batch, Random&) {
    const Column* column = batch.Find(mask);
    if (column == nullptr) return;
    int64_t sum = 0;
    for (const auto row : column->rows) sum = std::accumulate(row.begin(), row.end(), sum);
    // As PyTorch divides a number by a tensor.
    const float scale = 1 / static_cast<float>(sum) * static_cast<float>(batch_size);
    for (int64_t i = 0; i < batch.samples; ++i)
      batch.AddArray(key, 1, {1}, true)[0] = std::bit_cast<int32_t>(scale);
  };
}

}  // namespace trainyard
