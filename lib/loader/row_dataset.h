#pragma once

// Datasets read front to back, whose records are rows: JSON lines, TFRecord and tables.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/formats/table/split_slice.h"
#include "lib/loader/recognise.h"

namespace trainyard {

struct RowShard {
  std::string path;
  DataFormat format = DataFormat::kNone;  // JSON lines and TFRecord are parsed by the workers.
  std::optional<uint64_t> listed_rows;    // By an index, which the end of the shard is held to.
  RowRange chosen;                        // The others are passed over.
  // If set, its stream gives each ticket's content, which is taken as the row.
  std::function<absl::StatusOr<TicketStream>(FileSystem&)> open;
};

// Adds a row's sample to a batch. Any thread may call it. Errors name no place.
struct RowDecoder {
  using Add = std::function<absl::Status(const Json& row, const Ticket& ticket, Batch& batch)>;
  Add add;
  // For a table of columns, and optional: a quicker way that may decline, and the columns to read.
  std::function<bool(const ColumnRow& row, Batch& batch)> add_in_place;
  ColumnFilter wanted;
  std::function<bool(std::string_view name)> holds_bytes;  // The fields that need not be text.
  bool takes_all_bytes = false;                            // As in ColumnChoice.
  ColumnFilter names;  // If set, the rows' fields are spelt as it wants them (see any_case.h).
};

// Gives `decoder` a shard's rows for as long as `goes_on` says. Errors are passed over.
void ForFirstRows(FileSystem& files, const RowShard& shard, const RowDecoder& decoder,
                  const std::function<bool()>& goes_on);

// Borrows `files`.
std::unique_ptr<Dataset> NewRowDataset(FileSystem& files, std::vector<RowShard> shards,
                                       RowDecoder decode);

}  // namespace trainyard
