#include "lib/loader/row_dataset.h"

#include "lib/base/numbers.h"
#include "lib/formats/table/any_case.h"
#include "lib/formats/table/record_source.h"
#include "lib/formats/table/tf_example.h"
#include "lib/formats/wire/fault_place.h"
#include "lib/formats/wire/tfrecord.h"
#include "lib/io/line_reader.h"
#include "lib/io/text.h"
#include "lib/json/parse.h"

namespace trainyard {
namespace {

// Each of these streams sets a ticket's content and place. The parsing is left to the workers.

absl::StatusOr<TicketStream> StreamLines(FileSystem& files, const std::string& path) {
  ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> text, OpenText(files, path));
  return
      [text, lines = std::make_shared<LineReader>(*text)](Ticket& ticket) -> absl::StatusOr<bool> {
        while (true) {
          ASSIGN_OR_RETURN(const std::optional<std::string_view> line, lines->Next());
          if (!line) return false;
          if (Trim(*line).empty()) continue;
          ticket.content = *line;
          ticket.offset = lines->offset();
          ticket.line = lines->line_number();
          return true;
        }
      };
}

absl::StatusOr<TicketStream> StreamTfRecords(FileSystem& files, const std::string& path) {
  ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> bytes, OpenTfRecordBytes(files, path));
  return [bytes, records = std::make_shared<TfRecordReader>(*bytes)](
             Ticket& ticket) -> absl::StatusOr<bool> {
    ASSIGN_OR_RETURN(const std::optional<std::string_view> payload, records->Next());
    ticket.content = payload;
    ticket.offset = records->offset();
    return payload.has_value();
  };
}

absl::StatusOr<TicketStream> StreamTable(FileSystem& files, const std::string& path,
                                         const RowDecoder& decoder) {
  ASSIGN_OR_RETURN(const std::shared_ptr<RecordSource> rows,
                   OpenRecords(files, path, decoder.wanted, decoder.takes_all_bytes));
  return [rows](Ticket& ticket) -> absl::StatusOr<bool> {
    if (rows->has_columns()) {
      ASSIGN_OR_RETURN(ticket.columns, rows->NextInPlace());
      return ticket.columns != nullptr;
    }
    absl::StatusOr<std::optional<Json>> row = rows->Next();
    ticket.problem = row.status();
    const std::string place = rows->place();  // "data.csv:12", if the format has lines.
    ticket.line = ParseInt(std::string_view(place).substr(place.rfind(':') + 1)).value_or(0);
    if (absl::IsInvalidArgument(row.status())) return true;
    RETURN_IF_ERROR(row.status());
    if (!*row) return false;
    ticket.content = **std::move(row);
    return true;
  };
}

class RowDataset : public Dataset {
 public:
  RowDataset(FileSystem& files, std::vector<RowShard> shards, RowDecoder decode)
      : files_(files), rows_(std::move(shards)), decode_(std::move(decode)) {
    for (const RowShard& shard : rows_) AddShard(shard.path);
  }

  TicketStream Stream(size_t number) const override {
    const RowShard& shard = rows_[number];
    absl::StatusOr<TicketStream> opened =
        shard.open                               ? shard.open(files_)
        : shard.format == DataFormat::kJsonLines ? StreamLines(files_, shard.path)
        : shard.format == DataFormat::kTfRecord  ? StreamTfRecords(files_, shard.path)
                                                 : StreamTable(files_, shard.path, decode_);
    TicketStream all = [this, number, &shard, next = std::move(opened), record = uint64_t{0},
                        ended = false,
                        is_damaged = false](Ticket& ticket) mutable -> absl::StatusOr<bool> {
      ticket = {this, number, record++};
      if (std::exchange(ended, true) || ticket.record >= shard.chosen.end) return false;
      RETURN_IF_ERROR(next.status());
      absl::StatusOr<bool> found = (*next)(ticket);
      ended = found.ok() && !*found;
      is_damaged |= !found.ok();
      if (!found.ok())
        record = ticket.record + FaultPlace(found.status(), kFaultLostRows).value_or(1);
      if (!ended || is_damaged || shard.listed_rows.value_or(ticket.record) == ticket.record)
        return found;
      return absl::OutOfRangeError(Cat(shard.path, ": has ", ticket.record,
                                       " rows, but its index lists ",
                                       shard.listed_rows.value_or(0)));
    };
    if (shard.chosen.first == 0) return all;
    return [all = std::move(all), first = shard.chosen.first](Ticket& ticket) {
      absl::StatusOr<bool> found = all(ticket);
      while (found.value_or(false) && ticket.record < first) found = all(ticket);
      return found;
    };
  }

  bool opens_ahead() const override {
    return !rows_.empty() && rows_[0].format == DataFormat::kMds;
  }

  absl::Status Load(const Ticket& ticket, Batch& batch) const override {
    RETURN_IF_ERROR(ticket.problem);
    absl::Status status;
    if (rows_[ticket.shard].format == DataFormat::kJsonLines) {
      ASSIGN_OR_RETURN(Json row, ParseJson(ticket.content.as_string(), ticket.path(),
                                           static_cast<int>(ticket.line)));
      status = AddParsed(std::move(row), ticket, batch);
    } else {
      status = AddRecord(ticket, batch);
    }
    if (status.ok()) return status;
    return At(ticket.line > 0 ? Cat(ticket.path(), ":", ticket.line)
                              : Cat(ticket.path(), ": record ", ticket.record),
              status);
  }

 private:
  absl::Status AddParsed(Json row, const Ticket& ticket, Batch& batch) const {
    RespellFields(decode_.names, row);
    return decode_.add(row, ticket, batch);
  }

  absl::Status AddRecord(const Ticket& ticket, Batch& batch) const {
    Json row;
    if (ticket.columns) {
      ASSIGN_OR_RETURN(const ColumnRow columns, ticket.columns());
      if (decode_.add_in_place && decode_.add_in_place(columns, batch)) return absl::OkStatus();
      ASSIGN_OR_RETURN(row, columns.ToJson(decode_.holds_bytes));
    } else if (rows_[ticket.shard].format == DataFormat::kTfRecord) {
      ASSIGN_OR_RETURN(row, ParseTfExample(ticket.content.as_string()));
    } else {
      return decode_.add(ticket.content, ticket, batch);
    }
    return AddParsed(std::move(row), ticket, batch);
  }

  FileSystem& files_;
  std::vector<RowShard> rows_;
  RowDecoder decode_;
};

}  // namespace

void ForFirstRows(FileSystem& files, const RowShard& shard, const RowDecoder& decoder,
                  const std::function<bool()>& goes_on) {
  const RowDataset dataset(files, {shard}, decoder);
  const TicketStream stream = dataset.Stream(0);
  Batch unused;
  for (Ticket ticket; goes_on() && stream(ticket).value_or(false);)
    dataset.Load(ticket, unused).IgnoreError();
}

std::unique_ptr<Dataset> NewRowDataset(FileSystem& files, std::vector<RowShard> shards,
                                       RowDecoder decode) {
  return std::make_unique<RowDataset>(files, std::move(shards), std::move(decode));
}

}  // namespace trainyard
