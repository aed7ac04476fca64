// bench-loader's records as people read them.

#include "cmd/bench-loader/verbs.h"

namespace trainyard {
namespace {

Json BenchRow(const Json& loader) {
  Json row = Json::Object({{"loader", loader["name"]}});
  const auto show = [&](const char* heading, const Json& value) {
    if (!value.is_null()) row.Set(heading, value);
  };
  const auto whole = [](const Json& rate) {
    return rate.is_number() && rate.as_double() >= 1000 && rate.as_double() < 1e18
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
  for (const char* key :
       {"utilization", "starved", "gpus_fed", "duplicates", "stopped_by", "duplicate_of"})
    show(key, loader[key]);
  for (const std::string& activity : kActivities) {
    if (!loader["epochs"].items().empty())
      show(Cat(activity, "_bytes").c_str(), loader["epochs"].items()[0][activity]["max"]);
  }
  return row;
}

// A row for each sample. The parts that are learned are joined, with a mark for what lies between.
Json RowsOfDecodedBatch(const Json& batch, size_t samples) {
  Json rows = Json::List();
  for (size_t i = 0; i < samples; ++i) {
    Json row = Json::Object();
    for (const auto& [key, all] : batch.members()) {
      if (key == "kind" || (all.is_array() && i >= all.items().size())) continue;
      const Json& own = all.is_array() ? all.items()[i] : all;
      std::vector<std::string_view> parts;
      for (const Json& part : own.items()) parts.push_back(TextOr(part));
      row.Set(key, key.ends_with("trained") ? Json(Join(parts, " … ")) : own);
    }
    rows.Push(std::move(row));
  }
  return rows;
}

// A line says where a row is, and says it once.
void ShortenFinding(Json& row) {
  if (!row["line"].is_int()) return;
  const std::string place = Cat(TextOr(row["path"]), ":", row["line"].as_int(), ": ");
  if (const std::string problem(TextOr(row["problem"])); problem.starts_with(place))
    row.Set("problem", problem.substr(place.size()));
  row.Erase("record");
  row.Erase("offset");
}

Json LoaderTableView(const Json& record) {
  for (const char* key : {"trained", "chosen_trained"}) {
    if (record[key].is_array()) return RowsOfDecodedBatch(record, record[key].items().size());
  }
  if (record["kind"] == "job") {
    Json rows = Json::List();
    for (const Json& loader : record["bench"]["loaders"].items()) rows.Push(BenchRow(loader));
    return rows.items().empty()
               ? Json::Object({{"loader", Cat("(job ", TextOr(record["name"]), " has no data)")}})
               : rows;
  }
  Json row = record;
  for (const char* key : {"kind", "findings", "lengths"}) row.Erase(key);
  if (record["kind"] == "finding") ShortenFinding(row);
  std::vector<std::string> parts;
  for (const Json& bin : record["lengths"].items())
    parts.push_back(Cat("≤", bin["max_tokens"].as_int(), ": ", bin["samples"].as_int()));
  if (!parts.empty()) row.Set("lengths", Join(parts, ", "));
  return row;
}

}  // namespace

RecordViews LoaderViews() {
  return {{"job.bench", "dataset", "finding", "batch", "processor", "field"}, LoaderTableView};
}

}  // namespace trainyard
