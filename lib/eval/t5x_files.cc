#include "lib/eval/t5x_files.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"

#include "lib/base/numbers.h"
#include "lib/formats/checkpoints.h"
#include "lib/formats/event_writer.h"
#include "lib/io/path.h"
#include "lib/io/text.h"
#include "lib/json/json_lines.h"
#include "lib/json/write.h"

namespace trainyard {
namespace {

std::string CurvePath(const Ledger& ledger, const std::string& task) {
  return JoinPath(ledger.output_folder(), Cat("inference_eval/", task, "-metrics.jsonl"));
}

std::string CheckpointListPath(const Ledger& ledger, const std::string& name) {
  return JoinPath(ledger.output_folder(), Cat("eval.", name, ".ckpt"));
}

// TensorBoard reads files by name, and a point discards those of later steps that it read before.
std::string EventsPath(const Ledger& ledger, const std::string& folder, int64_t step) {
  return JoinPath(ledger.output_folder(),
                  absl::StrFormat("%s/events.out.tfevents.trainyard.%012d", folder, step));
}

// By step. Of a repeated step, the later line wins.
absl::StatusOr<std::map<int64_t, Json>> ReadCurve(FileSystem& files, const std::string& path) {
  std::map<int64_t, Json> curve;
  if (!files.IsFile(path)) return curve;
  ASSIGN_OR_RETURN(const std::unique_ptr<ByteSource> text, OpenText(files, path));
  LineReader lines(*text);
  while (true) {
    ASSIGN_OR_RETURN(std::optional<Json> point, NextJsonLine(lines));
    if (!point) return curve;
    if (!(*point)["step"].is_int()) return InvalidError(lines.place(), ": has no step");
    const int64_t step = (*point)["step"].as_int();
    point->Erase("step");
    curve[step] = *std::move(point);
  }
}

absl::StatusOr<std::map<int64_t, std::string>> ReadCheckpointList(FileSystem& files,
                                                                  const std::string& path) {
  std::map<int64_t, std::string> listed;
  if (!files.IsFile(path)) return listed;
  ASSIGN_OR_RETURN(const std::string text, ReadText(files, path, 64 << 20));
  for (const std::string_view line : Split(text, '\n')) {
    if (const std::optional<int64_t> step = StepInName(Trim(line))) listed[*step] = Trim(line);
  }
  return listed;
}

absl::Status PublishEvents(Ledger& ledger, const LedgerEntry& entry, const std::string& folder,
                           std::string_view prefix, const Json& metrics) {
  std::vector<ScalarEvent> scalars;
  for (const auto& [key, value] : metrics.members()) {
    const double number =
        value.is_number() ? value.as_double() : ParseDouble(TextOr(value)).value_or(NAN);
    scalars.push_back({Cat(prefix, key), entry.step, static_cast<double>(entry.time_ns) / 1e9,
                       static_cast<float>(number)});
  }
  if (scalars.empty()) return absl::OkStatus();
  return ledger.files().PutIfChanged(EventsPath(ledger, folder, entry.step),
                                     EncodeScalarEvents(scalars));
}

Json T5xExample(const Json& example) {
  Json line = Json::Object({{"input", example["t5x"]}});
  if (!example["target"].is_null()) line.Set("target", example["target"]);
  if (!example["prediction"].is_null()) {
    line.Set("output", example[example["output"].is_null() ? "prediction" : "output"]);
    line.Set("prediction", example["prediction"]);
  }
  if (const Json& score = example[example["scores"].is_null() ? "score" : "scores"];
      !score.is_null()) {
    line.Set("score", score);
  }
  return line;
}

absl::StatusOr<std::vector<LedgerEntry>> NewestOfAll(const Ledger& ledger, const TaskNames& names) {
  std::vector<LedgerEntry> all;
  for (const std::string& task : names.tasks) {
    ASSIGN_OR_RETURN(const std::vector<LedgerEntry> entries, ledger.Newest(task));
    all.insert(all.end(), entries.begin(), entries.end());
  }
  return all;
}

absl::Status WriteCurves(Ledger& ledger, const TaskNames& names,
                         std::span<const LedgerEntry> entries) {
  std::map<std::string, std::string> curves;
  std::map<int64_t, std::vector<std::string>> checkpoints;
  for (const LedgerEntry& entry : entries) {
    ASSIGN_OR_RETURN(const StoredResult stored, ledger.Read(entry, /*with_examples=*/false));
    if (!stored.checkpoint.empty()) checkpoints[entry.step].push_back(stored.checkpoint);
    Json point = Json::Object({{"step", entry.step}});
    for (const auto& [key, value] : stored.result.summary["metrics"].members()) {
      if (key != "step") point.Set(key, value);
    }
    if (point.members().size() > 1) curves[entry.task] += ToJsonText(point) + "\n";
  }
  for (const auto& [task, text] : curves) {
    RETURN_IF_ERROR(ledger.files().PutIfChanged(CurvePath(ledger, task), text));
  }
  std::vector<std::string> done;
  for (const auto& [step, paths] : checkpoints) {
    if (paths.size() == names.tasks.size()) done.push_back(paths.back());
  }
  if (done.empty()) return absl::OkStatus();
  return ledger.files().PutIfChanged(CheckpointListPath(ledger, names.name), Join(done, "\n"));
}

}  // namespace

absl::Status ImportT5xResults(Ledger& ledger, const TaskNames& names) {
  // The views are read before the ledger. Whatever of ours they show is then in the ledger too.
  ASSIGN_OR_RETURN(auto listed,
                   ReadCheckpointList(ledger.files(), CheckpointListPath(ledger, names.name)));
  std::map<std::string, std::map<int64_t, Json>> curves;
  for (const std::string& task : names.tasks) {
    ASSIGN_OR_RETURN(curves[task], ReadCurve(ledger.files(), CurvePath(ledger, task)));
  }
  ASSIGN_OR_RETURN(const std::vector<LedgerEntry> known, NewestOfAll(ledger, names));
  for (const LedgerEntry& entry : known) {
    if (entry.key != kT5xKey) listed.erase(entry.step);
  }
  for (auto& [task, curve] : curves) {
    // A task with no metrics at all is new to the mixture. Otherwise, a listed step is done.
    for (const auto& [step, path] : listed) {
      if (!curve.empty() || names.tasks.size() == 1) curve.try_emplace(step, Json::Object());
    }
    for (const LedgerEntry& entry : known) {
      if (entry.task == task) curve.erase(entry.step);
    }
    for (const auto& [step, metrics] : curve) {
      // This point is our own, and its result was removed so that it would be made again.
      if (ledger.files().IsFile(EventsPath(ledger, "inference_eval/" + task, step))) continue;
      const StoredResult stored = {listed.contains(step) ? listed[step] : "",
                                   {Json::Object({{"metrics", metrics}})}};
      RETURN_IF_ERROR(ledger.Add(task, step, kT5xKey, stored).status());
    }
  }
  return absl::OkStatus();
}

absl::Status PublishResult(Ledger& ledger, const LedgerEntry& entry) {
  if (entry.key == kT5xKey) return absl::OkStatus();  // T5X wrote its own.
  ASSIGN_OR_RETURN(const StoredResult stored, ledger.Read(entry, /*with_examples=*/true));
  const Json& summary = stored.result.summary;
  RETURN_IF_ERROR(
      PublishEvents(ledger, entry, "inference_eval/" + entry.task, "eval/", summary["metrics"]));
  RETURN_IF_ERROR(PublishEvents(ledger, entry, "training_eval/" + entry.task.substr(0, 113), "",
                                summary["training_metrics"]));
  std::string text;
  for (const Json& example : stored.result.examples) text += ToJsonText(T5xExample(example)) + "\n";
  if (text.empty()) return absl::OkStatus();
  const std::string name = absl::StrFormat("inference_eval/%s-%06d.jsonl", entry.task, entry.step);
  return ledger.files().PutIfChanged(JoinPath(ledger.output_folder(), name), text);
}

absl::Status PublishCurves(Ledger& ledger, const TaskNames& names) {
  // Another process may add a result, and publish it, between our listing and our writing. So we
  // list again afterwards: whoever writes last has seen everything.
  for (std::vector<LedgerEntry> published;;) {
    ASSIGN_OR_RETURN(std::vector<LedgerEntry> entries, NewestOfAll(ledger, names));
    if (entries == published) return absl::OkStatus();
    RETURN_IF_ERROR(WriteCurves(ledger, names, entries));
    published = std::move(entries);
  }
}

std::string ModelInfoText(const TensorStore& store) {
  const bool is_t5x = store.is_t5x();
  std::string weights, state;
  uint64_t parameters = 0;
  for (const Tensor& tensor : store.tensors()) {
    const bool is_weight = !is_t5x || tensor.name.starts_with("target.");
    const std::string name =
        is_t5x ? ReplaceAll(tensor.name.substr(tensor.name.find('.') + 1), ".", "/") : tensor.name;
    absl::StrAppendFormat(
        is_weight ? &weights : &state,
        "Variable %-80s size %-12d shape %-40s partition spec None\n", Printable(name),
        tensor.count(), Cat("(", Join(tensor.shape, ", "), tensor.shape.size() == 1 ? ",)" : ")"));
    if (is_weight) parameters += tensor.count();
  }
  return Cat(weights, "Total number of parameters: ", parameters, "\n\n", state);
}

}  // namespace trainyard
