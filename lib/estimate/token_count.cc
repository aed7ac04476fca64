#include "lib/estimate/token_count.h"

#include <algorithm>

#include "lib/base/numbers.h"
#include "lib/formats/table/data_names.h"
#include "lib/formats/table/record_source.h"
#include "lib/json/write.h"
#include "lib/kernels/parallel.h"
#include "lib/trainers/job_splits.h"

namespace trainyard {
namespace {

constexpr size_t kRowsAtOnce = 512, kRowsInATask = 8, kRowBytesAtOnce = 4 << 20;

size_t RoughBytes(const Json& value) {
  size_t bytes = sizeof value + (value.is_string() ? value.as_string().size() : 0);
  for (const Json& item : value.items()) bytes += RoughBytes(item);
  for (const Json::Member& member : value.members()) bytes += RoughBytes(member.second);
  return bytes;
}

class RowCounter {
 public:
  RowCounter(const Samples& samples, TokenCount& count)
      : samples_(samples), counter_(samples.rules(), count.samples), count_(count) {}

  // The next rows are read while those in hand are counted.
  absl::Status AddAll(RecordSource& source, int64_t max_rows) {
    rows_left_ = max_rows;
    std::vector<Row> rows = ReadSome(source), next;
    for (; !rows.empty(); rows.swap(next)) {
      RETURN_IF_ERROR(PrepareFor(rows));
      ParallelFor(1 + CeilDiv(rows.size(), kRowsInATask), [&](size_t task, int) {
        if (task == 0) {
          next = ReadSome(source);
          return;
        }
        for (size_t i = (task - 1) * kRowsInATask; i < std::min(rows.size(), task * kRowsInATask);
             ++i) {
          if (rows[i].status.ok()) Measure(rows[i]);
        }
      });
      for (Row& row : rows) {
        if (row.status.ok()) {
          counter_.Add(std::move(row.samples));
        } else if (absl::IsUnimplemented(row.status)) {
          return row.status;  // No fault of the row.
        } else if (++count_.bad_rows <= static_cast<int64_t>(kMaxReportedRows)) {
          count_.problems.push_back(row.status);
        }
      }
    }
    counter_.Finish();
    if (counter_.dropped() > 0)
      count_.notes.push_back(Cat("rows of ", samples_.rules().data.path,
                                 " that the trainer drops: ", counter_.dropped()));
    if (counter_.held_out() > 0)
      count_.notes.push_back(Cat("samples of ", samples_.rules().data.path,
                                 " held out for validation: ", counter_.held_out()));
    return absl::OkStatus();
  }

 private:
  struct Row {
    Json fields;
    std::string place;
    absl::Status status;
    std::vector<SampleCounter::Measured> samples;
  };

  void Measure(Row& row) const {
    RowSamples made;
    row.status = At(row.place, samples_.Make(row.fields, made));
    for (Sample& sample : made.samples)
      row.samples.push_back(SampleCounter::Measured::Of(std::move(sample)));
  }

  std::vector<Row> ReadSome(RecordSource& source) {
    std::vector<Row> rows;
    for (size_t bytes = 0; rows_left_ > 0 && rows.size() < kRowsAtOnce && bytes < kRowBytesAtOnce;
         --rows_left_) {
      absl::StatusOr<std::optional<Json>> row = source.Next();
      if (row.ok() && !*row) break;
      rows.push_back(row.ok() ? Row{**std::move(row), source.place()}
                              : Row{.status = row.status()});
      bytes += RoughBytes(rows.back().fields);
    }
    return rows;
  }

  // A template that we cannot render matters only to data that needs it.
  absl::Status PrepareFor(const std::vector<Row>& rows) {
    if (has_looked_ || std::ranges::none_of(
                           rows, [&](const Row& row) { return samples_.UsesTemplate(row.fields); }))
      return absl::OkStatus();
    has_looked_ = true;
    ASSIGN_OR_RETURN(const std::string_view note, samples_.TemplateNote());
    if (!note.empty()) count_.notes.emplace_back(note);
    return absl::OkStatus();
  }

  const Samples& samples_;
  SampleCounter counter_;
  bool has_looked_ = false;
  TokenCount& count_;
  int64_t rows_left_ = 0;
};

Json CountingSettings(const Job& job, const DataSet& data, const GpuList& gpus) {
  Json settings = SampleSettingsOf(job, data, &gpus);
  const bool packs = FillOf(job) == Fill::kPacked;
  if (!packs) settings.Erase("batch_size");
  if (!packs && data.preparation.is_null() && settings["objective"] != "pretrain")
    settings.Erase("max_sequence_length");
  return settings;
}

}  // namespace

uint64_t HashCounting(const Job& job, const GpuList& gpus) {
  uint64_t hash = HashJson(job.record[kData.name]);
  for (const auto& [data, split] : TrainingSplits(job))
    hash = HashJson(CountingSettings(job, data, gpus), HashJson(split, hash));
  return hash;
}

bool HoldsTokenArrays(FileSystem& files, const std::string& path) {
  const auto is_array = [](std::string_view name) {
    const DataFormat format = FormatOfExtension(name);
    return format != DataFormat::kNone && !IsTable(format);
  };
  if (!files.IsFolder(path)) return is_array(path) || files.IsFile(path + ".idx");
  return std::ranges::any_of(files.List(path).value_or(std::vector<FileInfo>()), is_array,
                             &FileInfo::name);
}

absl::Status CountTokens(FileSystem& files, const DataSet& data, std::string_view split,
                         const Counting& counting, TokenCount& count) {
  ASSIGN_OR_RETURN(
      const std::unique_ptr<Samples> samples,
      At("data", Samples::Create(
                     files, SampleRules::Of(CountingSettings(counting.job, data, counting.gpus)),
                     counting.tokenizer)));
  count.notes.insert(count.notes.end(), samples->notes().begin(), samples->notes().end());
  const ColumnFilter wanted = std::bind_front(&Samples::UsesField, samples.get());
  ASSIGN_OR_RETURN(
      const std::unique_ptr<RecordSource> rows,
      OpenSplit(files, data.path, split.empty() ? "train" : split, wanted, count.notes));
  RETURN_IF_ERROR(RowCounter(*samples, count).AddAll(*rows, data.max_samples.value_or(INT64_MAX)));
  const LengthCounts& lengths = count.samples.lengths;
  if (!lengths.empty() && lengths.rbegin()->first > 0) return absl::OkStatus();
  return count.problems.empty()
             ? InvalidError(data.path, lengths.empty() && !count.notes.empty()
                                           ? Cat(": gives no sample; ", count.notes.back())
                                       : lengths.empty() ? ": has no rows"
                                                         : ": holds no text")
             : count.problems[0];
}

}  // namespace trainyard
