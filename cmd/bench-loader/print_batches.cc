// The verb `batches`.

#include <bit>

#include "cmd/bench-loader/verbs.h"
#include "lib/loader/epoch_reader.h"

namespace trainyard {
namespace {

// For each sample, the text of each stretch of labels that counts in the loss.
Json TrainedTexts(const LoaderPlan& plan, const Batch& batch, const Column& labels) {
  const Column* mask = plan.mask_marks_loss ? batch.Find("attention_mask") : nullptr;
  Json samples = Json::List();
  for (size_t sample = 0; sample < labels.rows.size(); ++sample) {
    const std::span<const int32_t> row = labels.rows[sample];
    const auto counts = [&](size_t i) {
      const bool has_mask =
          mask != nullptr && sample < mask->rows.size() && i < mask->rows[sample].size();
      return row[i] >= 0 && (!has_mask || (mask->rows[sample][i] != 0) != plan.mask_is_inverted);
    };
    Json texts = Json::List();
    for (size_t begin = 0, end = 0; begin < row.size(); begin = ++end) {
      while (end < row.size() && counts(end)) ++end;
      if (end == begin) continue;
      texts.Push(plan.tokenizer->Decode(row.subspan(begin, end - begin),
                                        Tokenizer::DecodeStyle::kEverything));
    }
    samples.Push(std::move(texts));
  }
  return samples;
}

Json RowValue(const Column& column, std::span<const int32_t> row) {
  if (column.is_scalar) return row.empty() ? Json() : Json(row[0]);
  if (!column.is_float) return Json::ListOf(row);
  Json::Array values;
  values.reserve(row.size());
  for (const int32_t bits : row) values.push_back(Json::Float32(std::bit_cast<float>(bits)));
  return values;
}

void AddBatchFields(const Batch& batch, const Tokenizer* decoder, Json& record) {
  std::vector<const Column*> columns;
  for (const Column& column : batch.columns) {
    if (!column.rows.empty() && record.Find(column.key) == nullptr) columns.push_back(&column);
  }
  for (const Column* column : columns) {
    const bool decodes = decoder != nullptr && column->holds_tokens();
    Json& rows = record.Slot(decodes ? ReplaceAll(column->key, "input_ids", "text") : column->key);
    for (size_t i = 0; i < column->rows.size() && (decodes || decoder == nullptr); ++i) {
      rows.Push(decodes
                    ? Json(decoder->Decode(column->rows[i], Tokenizer::DecodeStyle::kEverything))
                    : RowValue(*column, column->rows[i]));
    }
    if (rows.is_null()) record.Erase(column->key);
  }
  if (!batch.texts.empty()) record.Set("text", Json::ListOf(batch.texts));
}

absl::Status PrintLoaderBatches(Context& context, const BenchOptions& options, JobLoaders& loaders,
                                const NamedLoader& loader) {
  ASSIGN_OR_RETURN(const LoaderPlan plan, OpenToPrint(options, loaders, loader));
  ASSIGN_OR_RETURN(Sampler sampler, Sampler::Create(plan));
  const size_t reports_before = context.report_count();
  int64_t step = 0;
  for (int64_t epoch = 0; epoch < options.limits.epochs.value_or(1); ++epoch) {
    EpochReader reader(plan, sampler, epoch, options.limits.steps_per_epoch.value_or(INT64_MAX));
    while (true) {
      ASSIGN_OR_RETURN(const Batch* batch, reader.Next());
      if (batch == nullptr) break;
      Json record = Json::Object(
          {{"kind", "batch"}, {"loader", loader.name}, {"epoch", epoch}, {"step", step++}});
      AddBatchContents(plan, *batch, options.decode, record);
      RETURN_IF_ERROR(context.out().Write(record));
    }
  }
  if (step > 0 || context.report_count() > reports_before) return absl::OkStatus();
  const std::vector<std::string>& shards = plan.parts[0].dataset->shards();
  const std::string_view cause = sampler.left_over() > 0
                                     ? "its samples are fewer than batch_size, and drop_last is on"
                                     : "it is empty, or all of its rows are dropped";
  return loaders.Placed(loader, InvalidError(shards.empty() ? "the data" : shards[0],
                                             ": an epoch has no batch; ", cause));
}

}  // namespace

absl::StatusOr<LoaderPlan> OpenToPrint(const BenchOptions& options, JobLoaders& loaders,
                                       const NamedLoader& loader) {
  ASSIGN_OR_RETURN(LoaderPlan plan, loaders.Open(loader));
  if (!options.workers.empty()) plan.workers = options.workers[0];
  if (options.decode && plan.tokenizer == nullptr) {
    ASSIGN_OR_RETURN(plan.tokenizer, loaders.TokenizerAt(""));
    if (plan.tokenizer == nullptr)
      return UsageError("--decode needs --tokenizer, or a job whose model has one");
  }
  return plan;
}

void AddBatchContents(const LoaderPlan& plan, const Batch& batch, bool decodes, Json& record) {
  AddBatchFields(batch, decodes ? plan.tokenizer.get() : nullptr, record);
  for (const char* side : {"", "chosen_", "rejected_"}) {
    if (const Column* labels = batch.Find(Cat(side, "labels")); labels != nullptr && decodes)
      record.Set(Cat(side, "trained"), TrainedTexts(plan, batch, *labels));
  }
  for (const KeyShape& key : ShapesOf(batch)) {
    if (key.row_shape && key.row_shape->size() > 1)
      record.Slot("shapes").Set(key.key, ShapeRecord(key));
  }
}

absl::Status PrintBatches(Context& context, const BenchOptions& options, const Job& job) {
  JobLoaders loaders = LoadersOf(context, options, job);
  ASSIGN_OR_RETURN(const std::vector<NamedLoader> all, loaders.ListSome());
  for (const NamedLoader& loader : all) {
    if (loader.duplicate_of.empty() && !context.stopped())
      context.Report(PrintLoaderBatches(context, options, loaders, loader));
  }
  return absl::OkStatus();
}

}  // namespace trainyard
