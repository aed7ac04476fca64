#include "lib/loader/verbs.h"

#include <algorithm>

#include "lib/json/parse.h"
#include "lib/loader/data_check.h"
#include "lib/loader/epoch_reader.h"
#include "lib/loader/processors.h"

namespace trainyard {
namespace {

absl::StatusOr<std::vector<NamedLoader>> LoadersOrError(const JobLoaders& loaders, const Job& job) {
  ASSIGN_OR_RETURN(std::vector<NamedLoader> all, loaders.List());
  if (all.empty())
    return InvalidError(job.place(),
                        ": the job has neither data.loaders nor data.path; see --data");
  return all;
}

absl::Status CheckLoader(Context& context, const BenchOptions& options, JobLoaders& loaders,
                         const NamedLoader& loader, DataChecker& checker) {
  std::vector<Fault> faults;
  ASSIGN_OR_RETURN(const LoaderPlan plan, loaders.Open(loader, &faults));
  std::map<std::string, int64_t> counts;
  const auto report = [&](const Fault& fault) {
    context.SayNo();
    if (++counts[fault.rule] > options.max_findings) return absl::OkStatus();
    Json record = Json::Object(
        {{"kind", "finding"}, {"rule", fault.rule}, {"loader", loader.name}, {"path", fault.path}});
    if (fault.record) record.Set("record", fault.record);
    if (fault.offset) record.Set("offset", fault.offset);
    record.Set("problem", fault.problem);
    return context.out().Write(record);
  };
  for (const Fault& fault : faults) RETURN_IF_ERROR(report(fault));
  ASSIGN_OR_RETURN(const Json summary, checker.Check(plan, loader.is_training, report));
  if (summary["samples"] == 0 && counts.empty()) {
    RETURN_IF_ERROR(
        report({"nothing_to_learn",
                plan.parts[0].dataset->shards().empty() ? "" : plan.parts[0].dataset->shards()[0],
                "the data has no samples"}));
  }
  Json record =
      Json::Object({{"kind", "dataset"}, {"loader", loader.name}, {"format", plan.format}});
  for (const auto& [key, value] : summary.members()) record.Set(key, value);
  record.Set("findings", Json::Object({counts.begin(), counts.end()}));
  for (const auto& [rule, count] : counts) {
    if (count > options.max_findings)
      context.Note(Cat(loader.name, ": ", rule, ": ", count - options.max_findings,
                       " more findings are not shown (--max-findings)"));
  }
  return context.out().Write(record);
}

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
                    : Json::ListOf(column->rows[i]));
    }
    if (rows.is_null()) record.Erase(column->key);
  }
  if (!batch.texts.empty()) record.Set("text", Json::ListOf(batch.texts));
}

absl::Status PrintLoaderBatches(Context& context, const BenchOptions& options, JobLoaders& loaders,
                                const NamedLoader& loader) {
  ASSIGN_OR_RETURN(LoaderPlan plan, loaders.Open(loader));
  if (!options.workers.empty()) plan.workers = options.workers[0];
  if (options.decode && plan.tokenizer == nullptr) {
    ASSIGN_OR_RETURN(plan.tokenizer, loaders.TokenizerAt(""));
    if (plan.tokenizer == nullptr)
      return UsageError("--decode needs --tokenizer, or a job whose model has one");
  }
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
      AddBatchFields(*batch, options.decode ? plan.tokenizer.get() : nullptr, record);
      if (const Column* labels = batch->Find("labels"); labels != nullptr && options.decode) {
        record.Set("trained", TrainedTexts(plan, *batch, *labels));
      }
      RETURN_IF_ERROR(context.out().Write(record));
    }
  }
  return step > 0 || context.report_count() > reports_before
             ? absl::OkStatus()
             : loaders.Placed(
                   loader,
                   InvalidError("an epoch has no batch; is the data smaller than batch_size?"));
}

Json BenchRow(const Json& loader) {
  Json row = Json::Object({{"loader", loader["name"]}});
  const auto show = [&](const char* heading, const Json& value) {
    if (!value.is_null()) row.Set(heading, value);
  };
  const auto whole = [](const Json& rate) {
    return rate.is_number() && rate.as_double() >= 1000
               ? Json(static_cast<int64_t>(rate.as_double()))
               : rate;
  };
  show("workers", loader["num_workers"]);
  show("steps", loader["steps"]);
  show("samples/s", whole(loader["samples_per_second"]));
  show("tokens/s", whole(loader["tokens_per_second"]));
  show("read/s_bytes", loader["bytes_per_second"]);
  show("first_seconds", loader["first_batch_seconds"]);
  show("p50_seconds", loader["latency_seconds"]["p50"]);
  show("p99_seconds", loader["latency_seconds"]["p99"]);
  show("memory_bytes", loader["peak_memory_bytes"]);
  for (const char* key : {"utilization", "starved", "gpus_fed", "stopped_by", "duplicate_of"})
    show(key, loader[key]);
  for (const std::string& activity : kActivities) {
    if (!loader["epochs"].items().empty())
      show(Cat(activity, "_bytes").c_str(), loader["epochs"].items()[0][activity]["max"]);
  }
  return row;
}

}  // namespace

absl::Status CheckJob(Context& context, const BenchOptions& options, const Job& job) {
  JobLoaders loaders(context, job, options.overrides);
  ASSIGN_OR_RETURN(std::vector<NamedLoader> all, LoadersOrError(loaders, job));
  std::stable_partition(all.begin(), all.end(),
                        [](const NamedLoader& one) { return one.is_training; });
  DataChecker checker;
  for (const NamedLoader& loader : all) {
    // A validation loader that repeats the training one is checked, since it all leaks.
    const auto first = std::ranges::find(all, loader.duplicate_of, &NamedLoader::name);
    if (first != all.end() && first->is_training == loader.is_training) continue;
    if (!context.stopped()) context.Report(CheckLoader(context, options, loaders, loader, checker));
  }
  return absl::OkStatus();
}

absl::Status PrintBatches(Context& context, const BenchOptions& options, const Job& job) {
  JobLoaders loaders(context, job, options.overrides);
  ASSIGN_OR_RETURN(const std::vector<NamedLoader> all, LoadersOrError(loaders, job));
  for (const NamedLoader& loader : all) {
    if (loader.duplicate_of.empty() && !context.stopped())
      context.Report(PrintLoaderBatches(context, options, loaders, loader));
  }
  return absl::OkStatus();
}

absl::Status PrintProcessors(Context& context, const std::vector<std::string>& names) {
  for (const std::string& name : names) context.Report(FindProcessor(name).status());
  for (const Processor& processor : AllProcessors()) {
    if (!names.empty() && std::ranges::count(names, processor.name) == 0) continue;
    RETURN_IF_ERROR(
        context.out().Write(Json::Object({{"kind", "processor"},
                                          {"name", processor.name},
                                          {"runs", processor.open != nullptr},
                                          {"origin", processor.is_ours ? "trainyard" : "modelzoo"},
                                          {"format", processor.format},
                                          {"models", Json::ListOf(processor.models)}})));
  }
  return absl::OkStatus();
}

absl::Status PrintFields(Context& context, const std::string& name) {
  ASSIGN_OR_RETURN(const Processor* processor, FindProcessor(name));
  if (processor->open == nullptr)
    context.Note(Cat(name, " is not run here, and may have more fields than these"));
  for (const Field& field : processor->fields) {
    if (field.deprecated) continue;
    RETURN_IF_ERROR(context.out().Write(
        Json::Object({{"kind", "field"},
                      {"name", field.name},
                      {"type", FieldTypeName(field.type)},
                      {"required", field.required},
                      {"default", ParseJson(field.default_json, name).value_or(Json())},
                      {"description", field.description}})));
  }
  return absl::OkStatus();
}

Json LoaderTableView(const Json& record) {
  if (record["kind"] == "job") {
    Json rows = Json::List();
    for (const Json& loader : record["bench"]["loaders"].items()) rows.Push(BenchRow(loader));
    return rows.items().empty()
               ? Json::Object({{"loader", Cat("(job ", TextOr(record["name"]), " has no data)")}})
               : rows;
  }
  Json row = record;
  for (const char* key : {"kind", "findings", "lengths"}) row.Erase(key);
  std::vector<std::string> parts;
  for (const Json& bin : record["lengths"].items())
    parts.push_back(Cat("≤", bin["max_tokens"].as_int(), ": ", bin["samples"].as_int()));
  if (!parts.empty()) row.Set("lengths", Join(parts, ", "));
  return row;
}

}  // namespace trainyard
