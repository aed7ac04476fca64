#include "lib/estimate/report.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"

#include "lib/base/numbers.h"
#include "lib/estimate/result.h"
#include "lib/job/results.h"
#include "lib/json/write.h"

namespace trainyard {
namespace {

Json Percent(const Json& share) {
  return share.is_number() ? Json(absl::StrFormat("%.1f%%", 100 * share.as_double())) : Json();
}

Json ScoreRow(const Json& score) {
  return Json::Object({{"group", score["group"]},
                       {"figure", score["figure"]},
                       {"runs", score["runs"]},
                       {"median error", Percent(score["median_error"])},
                       {"90th percentile", Percent(score["p90_error"])},
                       {"right", Percent(score["right"])},
                       {"failures called a fit", Percent(score["failures_called_a_fit"])}});
}

Json JobRow(const Json& record) {
  const Json& estimate = record["estimate"];
  Json row =
      Json::Object({{"job", record["name"]},
                    {"gpus", Cat(estimate["gpus"].as_int(), " x ", estimate["gpu"].as_string())}});
  const auto add = [&](std::string_view heading, const Json& value) {
    if (!value.is_null()) row.Set(heading, value);
  };
  if (!kTrain.batch_size.JsonIn(record).is_null()) {
    const bool is_global = kTrain.accumulation_steps.JsonIn(record).is_null() &&
                           kTrain.global_batch_size.In(record).has_value();
    add("batch", Cat(kTrain.batch_size.In(record), is_global ? " of " : " x ",
                     is_global ? kTrain.global_batch_size.In(record).value_or(0)
                               : kTrain.accumulation_steps.In(record)));
  }
  std::vector<std::string> ways;
  for (const auto& [word, setting] : {std::pair("tp", &kTrain.tensor_parallel_size),
                                      {"pp", &kTrain.pipeline_parallel_size},
                                      {"cp", &kTrain.context_parallel_size},
                                      {"ep", &kTrain.expert_parallel_size}}) {
    if (setting->In(record) > 1) ways.push_back(Cat(word, setting->In(record)));
  }
  if (!ways.empty()) add("layout", Join(ways, " "));
  add("sharding", kTrain.sharding.JsonIn(record));
  add("recompute", kTrain.gradient_checkpointing.JsonIn(record));
  add("peak_bytes", estimate["memory"]["peak_bytes"]);
  add("needs_bytes", estimate["memory"]["device_bytes"]);
  add("fits", estimate["fits"].is_null() ? Json("unknown") : estimate["fits"]);
  add("tokens/s", std::llround(estimate["speed"]["tokens_per_second"].as_double()));
  add("time_seconds", estimate["time"]["total_seconds"]);
  if (const Json& usd = estimate["cost"]["usd"]; usd.is_number())
    add("usd", absl::StrFormat("%.2f", usd.as_double()));
  std::vector<std::string> others;  // What a search changed, and no column shows.
  for (const SettingKey* key : std::initializer_list<const SettingKey*>{
           &kTrain.cpu_offload, &kTrain.activation_offloading, &kTrain.loss_kernel, &kTrain.bf16,
           &kTrain.sync_each_batch, &kTrain.eval_batch_size, &kTrain.virtual_pipeline_size,
           &kTrain.tensor_parallel_overlap}) {
    const Json& value = record["search"]["changes"][key->path()];
    if (value.is_null() || value == false) continue;
    others.push_back(value == true ? std::string(key->name)
                                   : Cat(key->name, "=", TextOr(value, ToJsonText(value))));
  }
  if (!others.empty()) add("with", Join(others, " "));
  add("is", record["search"]["place"]);
  return row;
}

// In the order of Use.
constexpr std::string_view kUseNames[] = {"weights",          "reference or teacher",
                                          "gradients",        "optimizer state",
                                          "inputs of layers", "norms",
                                          "attention",        "feed-forward",
                                          "logits and loss",  "gradients of activations",
                                          "gathered weights", "copies of weights",
                                          "gradient buffers", "optimizer's step",
                                          "generation"};
static_assert(std::size(kUseNames) == Bytes::kSize);

std::string Bar(std::string_view label, std::string_view figure, double share) {
  std::string line = absl::StrFormat("  %-24s %10s  ", AbslView(label), AbslView(figure));
  for (int64_t cell = std::llround(40 * share); cell > 0; --cell) line += "█";
  return Cat(line.substr(0, line.find_last_not_of(' ') + 1), "\n");
}

std::string Bar(std::string_view label, double bytes, double most_bytes) {
  return Bar(label, HumanBytes(bytes), bytes / most_bytes);
}

std::string StepTime(double seconds) {
  return absl::StrFormat("%.*f s", seconds < 100 ? 3 : 0, seconds);
}

// Those above 0, largest first.
template <typename Key>
std::vector<std::pair<std::string_view, double>> Ranked(const Totals<Key>& tally,
                                                        std::span<const std::string_view> names) {
  std::vector<std::pair<std::string_view, double>> parts;
  for (size_t i = 0; i < names.size(); ++i) {
    if (tally.values[i] > 0) parts.emplace_back(names[i], tally.values[i]);
  }
  std::ranges::stable_sort(parts, std::greater(), &std::pair<std::string_view, double>::second);
  return parts;
}

}  // namespace

Json EstimateTableRow(const Json& record) {
  if (record["kind"] == "job") return JobRow(record);
  if (record["kind"] == "score") return ScoreRow(record);
  Json row = record;
  if (record["kind"] == "calibration") {
    row = Json::List();
    for (const Json& score : record["cross_validation"].items()) row.Push(ScoreRow(score));
  }
  for (const std::string_view key : {"kind", "config", "aliases", "resource", "product", "source",
                                     "linked", "fp8", "compute_capability"})
    row.Erase(key);
  return row;
}

std::string MisfitReason(const Job& job) {
  if (!job.record["estimate"]["fits"].is_null()) return DescribeMisfit(job);
  std::vector<std::string_view> causes;
  for (const Json& assumption : job.record["estimate"]["assumptions"].items()) {
    if (TextOr(assumption).ends_with(kNotModelled)) causes.push_back(TextOr(assumption));
  }
  return Cat(job.place(), ": ", Quote(job.name()), " may not fit: ", Join(causes, "; "));
}

std::vector<Json> PartRecords(const Job& job, const Prediction& prediction) {
  std::vector<Json> records;
  const auto add = [&](std::string_view name, std::string_view key, Json value) {
    records.push_back(Json::Object({{"kind", "part"},
                                    {"job", job.name()},
                                    {"name", name},
                                    {std::string(key), std::move(value)}}));
  };
  for (const auto& [name, bytes] : Ranked(prediction.memory.peak, kUseNames))
    add(name, "bytes", Whole(bytes));
  for (const auto& [name, seconds] : Ranked(prediction.speed.seconds, kSpentNames))
    add(name, "seconds", seconds);
  return records;
}

std::string DrawParts(const Job& job, const Setup& setup, const Prediction& prediction) {
  const Memory& memory = prediction.memory;
  const Speed& speed = prediction.speed;
  const double most = std::max(memory.device_bytes, setup.capacity_bytes);
  const bool has_stages = memory.stage_peaks.size() > 1;
  std::string text = Cat(Printable(job.name()), " on ", setup.gpus, " x ", setup.gpu->name,
                         "\n\nMemory of ", has_stages ? "a GPU of the fullest stage" : "each GPU",
                         " at its peak, in the ", memory.phase, " phase:\n");
  for (const auto& [name, bytes] : Ranked(memory.peak, kUseNames)) text += Bar(name, bytes, most);
  text += Bar("driver and allocator", memory.device_bytes - Total(memory.peak), most);
  text += Bar("in all", memory.device_bytes, most) + Bar("the GPU has", setup.capacity_bytes, most);
  if (has_stages) text += "\nThe peak of each stage:\n";
  for (size_t stage = 0; has_stages && stage < memory.stage_peaks.size(); ++stage)
    text += Bar(Cat("stage ", stage), memory.stage_peaks[stage], most);
  const std::string_view bound = speed.bound();
  text += Cat("\nA step takes ", StepTime(speed.step_seconds), ", and is bound by ",
              bound == "compute"  ? "arithmetic"
              : bound == "memory" ? "the speed of memory"
                                  : Cat("the ", bound),
              ":\n");
  for (const auto& [name, seconds] : Ranked(speed.seconds, kSpentNames))
    text += Bar(name, StepTime(seconds), seconds / speed.step_seconds);
  return text + "\n";
}

std::string DrawPartRecords(std::span<const Json> parts) {
  std::string text = Printable(TextOr(parts.front()["job"])) + "\n";
  for (const std::string_view unit : {"bytes", "seconds"}) {
    const auto amount = [&](const Json& part) {
      return std::clamp(NumberOr(part[unit], 0), 0.0, 1e18);
    };
    const auto figure = unit == "bytes" ? HumanBytes : StepTime;
    double total = 0;
    for (const Json& part : parts) total += amount(part);
    if (total == 0) continue;
    text += Cat(unit == "bytes" ? "\nTensors at the peak take " : "\nA step takes ", figure(total),
                ":\n");
    for (const Json& part : parts) {
      if (amount(part) > 0)
        text += Bar(Printable(TextOr(part["name"])), figure(amount(part)), amount(part) / total);
    }
  }
  return text + "\n";
}

std::string ExplainMisfit(const Job& job, const std::vector<Remedy>& remedies) {
  const Json& memory = job.record["estimate"]["memory"];
  const double needed = memory["device_bytes"].as_double();
  std::string text = Cat("\n", Printable(job.name()), " does not fit. On each GPU, in its ",
                         memory["peak_phase"].as_string(), " phase:\n");
  for (const std::string_view part :
       {"weights", "gradients", "optimizer", "activations", "temporary"}) {
    text += Bar(part, memory[Cat(part, "_bytes")].as_double(), needed);
  }
  text += Bar("slack", needed - memory["peak_bytes"].as_double(), needed);
  text += Bar("in all", needed, needed);
  text += Bar("the GPU has", memory["capacity_bytes"].as_double(), needed);
  text += remedies.empty() ? "No few changes make it fit; try `estimate search --gpu all`.\n"
                           : "It fits with any of:\n";
  for (const Remedy& remedy : remedies) {
    text += Cat("  --set ", Join(remedy.changes, " --set "), "  (", HumanBytes(remedy.device_bytes),
                ", ", HumanCount(std::llround(remedy.tokens_per_second_per_gpu)),
                " tokens/s per GPU)\n");
  }
  return text;
}

}  // namespace trainyard
