#include "lib/eval/ledger/t5x_files.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"

#include "lib/base/numbers.h"
#include "lib/formats/events/event_writer.h"
#include "lib/io/path.h"
#include "lib/io/text.h"
#include "lib/json/json_lines.h"
#include "lib/json/write.h"
#include "lib/run/checkpoints.h"

namespace trainyard {
namespace {

std::string CheckpointListPath(const std::string& folder, const std::string& name) {
  return JoinPath(folder, Cat("eval.", name, ".ckpt"));
}

std::string ExamplesPath(const Curve& curve, int64_t step) {
  return JoinPath(curve.folder,
                  absl::StrFormat("inference_eval/%s-%06d.jsonl", curve.name(), step));
}

// TensorBoard reads files by name, and a point discards those of later steps that it read before.
std::string EventsPath(const Curve& curve, bool is_training, int64_t step) {
  const std::string folder = is_training
                                 ? Cat("training_eval/", curve.task.substr(0, 113), curve.suffix)
                                 : "inference_eval/" + curve.name();
  return JoinPath(curve.folder,
                  absl::StrFormat("%s/events.out.tfevents.trainyard.%012d", folder, step));
}

// Where T5X itself writes.
Curve PlainCurve(const Ledger& ledger, const std::string& task) {
  return {.task = task, .folder = ledger.output_folder()};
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

absl::Status PublishEvents(Ledger& ledger, const LedgerEntry& entry, const std::string& path,
                           std::string_view prefix, const Json& metrics) {
  std::vector<ScalarEvent> scalars;
  for (const auto& [key, value] : metrics.members()) {
    const double number =
        value.is_number() ? value.as_double() : ParseDouble(TextOr(value)).value_or(NAN);
    scalars.push_back({Cat(prefix, key), entry.step, static_cast<double>(entry.time_ns) / 1e9,
                       static_cast<float>(number)});
  }
  if (scalars.empty()) return absl::OkStatus();
  return ledger.files().PutIfChanged(path, EncodeScalarEvents(scalars));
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

// `points` has the newest results of each curve.
absl::Status WriteCurves(Ledger& ledger, const TaskNames& names, std::span<const Curve> curves,
                         std::span<const std::vector<LedgerEntry>> points) {
  std::map<int64_t, std::vector<std::string>> checkpoints;
  std::string suffix;
  for (size_t i = 0; i < curves.size(); ++i) {
    std::string text;
    for (const LedgerEntry& entry : points[i]) {
      ASSIGN_OR_RETURN(const StoredResult stored, ledger.Read(entry, /*with_examples=*/false));
      // A final model whose step is not known has no place among steps that are.
      const bool lacks_step =
          entry.step == 0 && !entry.curve.empty() && !StepInName(stored.checkpoint);
      if (lacks_step && points[i].size() > 1) continue;
      if (!stored.checkpoint.empty()) checkpoints[entry.step].push_back(stored.checkpoint);
      Json point = Json::Object({{"step", entry.step}});
      for (const auto& [key, value] : stored.result.summary["metrics"].members()) {
        if (key != "step") point.Set(key, value);
      }
      if (point.members().size() > 1) text += ToJsonText(point) + "\n";
    }
    if (!text.empty()) RETURN_IF_ERROR(ledger.files().PutIfChanged(MetricsPath(curves[i]), text));
    suffix = std::max(suffix, curves[i].suffix);
  }
  std::vector<std::string> done;
  for (const auto& [step, paths] : checkpoints) {
    if (paths.size() == names.tasks.size()) done.push_back(paths.back());
  }
  if (done.empty()) return absl::OkStatus();
  return ledger.files().PutIfChanged(CheckpointListPath(curves[0].folder, names.name + suffix),
                                     Join(done, "\n"));
}

}  // namespace

std::string MetricsPath(const Curve& curve) {
  return JoinPath(curve.folder, Cat("inference_eval/", curve.name(), "-metrics.jsonl"));
}

int64_t CountT5xExamples(Ledger& ledger, const LedgerEntry& entry) {
  const auto source =
      ledger.files().OpenStream(ExamplesPath(PlainCurve(ledger, entry.task), entry.step));
  if (!source.ok()) return 0;
  LineReader lines(**source);
  while (lines.Next().value_or(std::nullopt)) {
  }
  return lines.line_number();
}

absl::Status ImportT5xResults(Ledger& ledger, const TaskNames& names) {
  // The views are read before the ledger. Whatever of ours they show is then in the ledger too.
  ASSIGN_OR_RETURN(
      auto listed,
      ReadCheckpointList(ledger.files(), CheckpointListPath(ledger.output_folder(), names.name)));
  std::map<std::string, std::map<int64_t, Json>> curves;
  for (const std::string& task : names.tasks) {
    ASSIGN_OR_RETURN(curves[task],
                     ReadCurve(ledger.files(), MetricsPath(PlainCurve(ledger, task))));
  }
  for (const std::string& task : names.tasks) {
    RETURN_IF_ERROR(ledger.Refresh(task));
    for (const LedgerEntry& entry : ledger.Entries(task)) {
      if (entry.key != kT5xKey) listed.erase(entry.step);
    }
  }
  for (auto& [task, curve] : curves) {
    // A task with no metrics at all is new to the mixture. Otherwise, a listed step is done.
    for (const auto& [step, path] : listed) {
      if (!curve.empty() || names.tasks.size() == 1) curve.try_emplace(step, Json::Object());
    }
    for (const LedgerEntry& entry : ledger.Entries(task)) {
      // A kill may leave a point of ours in the view before it has the file below.
      const auto point = curve.find(entry.step);
      if (point == curve.end()) continue;
      const absl::StatusOr<StoredResult> stored = ledger.Read(entry, /*with_examples=*/false);
      if (entry.curve.empty() ||
          (stored.ok() && stored->result.summary["metrics"] == point->second))
        curve.erase(point);
    }
    for (const auto& [step, metrics] : curve) {
      // A point of our own has such a file, even if its result has been removed.
      if (ledger.files().IsFile(EventsPath(PlainCurve(ledger, task), false, step))) continue;
      const StoredResult stored = {listed.contains(step) ? listed[step] : "",
                                   {Json::Object({{"metrics", metrics}})}};
      RETURN_IF_ERROR(ledger.Add({task, step, 0, std::string(kT5xKey)}, stored).status());
    }
  }
  return absl::OkStatus();
}

absl::Status PublishResult(Ledger& ledger, const Curve& curve, const LedgerEntry& entry) {
  if (entry.key == kT5xKey) return absl::OkStatus();  // T5X wrote its own.
  ASSIGN_OR_RETURN(const StoredResult stored, ledger.Read(entry, /*with_examples=*/true));
  const Json& summary = stored.result.summary;
  RETURN_IF_ERROR(PublishEvents(ledger, entry, EventsPath(curve, false, entry.step), "eval/",
                                summary["metrics"]));
  RETURN_IF_ERROR(PublishEvents(ledger, entry, EventsPath(curve, true, entry.step), "",
                                summary["training_metrics"]));
  std::string text;
  for (const Json& example : stored.result.examples) text += ToJsonText(T5xExample(example)) + "\n";
  if (text.empty()) return absl::OkStatus();
  return ledger.files().PutIfChanged(ExamplesPath(curve, entry.step), text);
}

absl::Status PublishCurves(Ledger& ledger, const TaskNames& names, std::span<const Curve> curves) {
  // Another process may add a result, and publish it, between our listing and our writing. So we
  // list again afterwards: whoever writes last has seen everything.
  for (std::vector<std::vector<LedgerEntry>> published;;) {
    std::vector<std::vector<LedgerEntry>> points;
    for (const Curve& curve : curves) {
      RETURN_IF_ERROR(ledger.Refresh(curve.task));
      points.push_back(curve.Points(ledger));
    }
    if (points == published) return absl::OkStatus();
    RETURN_IF_ERROR(WriteCurves(ledger, names, curves, points));
    published = std::move(points);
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
