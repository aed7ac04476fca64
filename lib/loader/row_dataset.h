#pragma once

// Datasets read front to back, whose records are rows: JSON lines, TFRecord and tables.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/loader/recognise.h"

namespace trainyard {

struct RowShard {
  std::string path;
  DataFormat format = DataFormat::kTable;
  std::optional<uint64_t> listed_rows;  // By an index, which the end of the shard is held to.
};

// Adds a row's sample to a batch. Any thread may call it. Errors name no place.
using RowDecoder = std::function<absl::Status(const Json& row, Batch& batch)>;

// Borrows `files`.
std::unique_ptr<Dataset> NewRowDataset(FileSystem& files, std::vector<RowShard> shards,
                                       RowDecoder decode);

}  // namespace trainyard
