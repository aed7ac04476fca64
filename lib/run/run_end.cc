#include "lib/run/run_end.h"

#include <algorithm>

#include "absl/time/clock.h"

#include "lib/formats/wire/protobuf_fields.h"
#include "lib/formats/wire/tfrecord.h"
#include "lib/io/path.h"
#include "lib/json/gin.h"
#include "lib/json/parse.h"

namespace trainyard {
namespace {

constexpr int64_t kMinuteNs = 60'000'000'000;
constexpr int64_t kLiveLogNs = 60 * kMinuteNs;  // A log that is older has no trainer behind it.
// Both count from the last write to the final state or weights.
constexpr int64_t kFinalModelWaitNs = kMinuteNs / 4, kTokenizerWaitNs = kMinuteNs / 60;

struct EndMark {
  std::string path;
  int64_t step;
};

Json TrainerStateIn(FileSystem& files, std::string_view folder) {
  return ReadJsonFile(files, JoinPath(folder, "trainer_state.json")).value_or(Json());
}

// `at_least` keeps the final state of an earlier run, since resumed, from counting.
std::optional<EndMark> FinalTrainerState(FileSystem& files, std::string_view folder,
                                         int64_t at_least) {
  const Json state = TrainerStateIn(files, folder);
  const int64_t step = IntOr(state["global_step"], -1), last = IntOr(state["max_steps"], 0);
  const Json::Array& history = state["log_history"].items();
  const bool has_summary = !history.empty() && history.back().Find("train_runtime") != nullptr;
  if (step < at_least || !(has_summary || (last > 0 && step >= last))) return std::nullopt;
  return EndMark{JoinPath(folder, "trainer_state.json"), step};
}

std::optional<int64_t> GinTrainSteps(FileSystem& files, std::string_view run) {
  const Json config = ReadGin(files, {.files = {JoinPath(run, "config.gin")}}).value_or(Json());
  const Json& steps = config["macros"]["TRAIN_STEPS"];
  return steps.is_int() ? std::optional(steps.as_int()) : std::nullopt;
}

// A script may save its state first and its model after that. Weights that are older than the
// newest checkpoint are those of an earlier end.
bool AwaitsFinalModel(FileSystem& files, std::string_view run, const std::string& newest) {
  const auto time_of = [&](std::string_view path) {
    return files.Stat(path).value_or(FileInfo()).modified_ns;
  };
  const int64_t state_ns = time_of(JoinPath(run, "trainer_state.json"));
  int64_t model_ns = 0;
  for (const FileInfo& entry : files.ListOrEmpty(run)) {
    if (entry.name.find("model") != std::string::npos)
      model_ns = std::max(model_ns, entry.modified_ns);
  }
  const bool is_there =
      TensorStore::Open(files, run).ok() &&
      (newest.empty() || model_ns >= time_of(FindWeights(files, newest).value_or(newest)));
  if (is_there && model_ns <= state_ns) return false;
  const int64_t quiet_ns = std::abs(absl::GetCurrentTimeNanos() - std::max(state_ns, model_ns));
  return quiet_ns < (is_there ? kTokenizerWaitNs : kFinalModelWaitNs);
}

std::optional<EndMark> FindEndMark(FileSystem& files, std::string_view run,
                                   const RunCheckpoints& earlier, Reader reader) {
  const std::string marker = JoinPath(run, "training_job_end.ts");
  if (files.IsFile(marker)) return EndMark{marker, INT64_MAX};
  const absl::StatusOr<RunCheckpoints> found = ListCheckpoints(files, run, earlier, reader);
  if (!found.ok()) return std::nullopt;
  Checkpoint newest = found->finished.empty() ? Checkpoint() : found->finished.back();
  const bool has_all_steps =
      !newest.path.empty() && newest.step >= GinTrainSteps(files, run).value_or(INT64_MAX);
  if (has_all_steps) return EndMark{newest.path, newest.step};
  if (!found->passed_over.empty() && found->passed_over.back().step >= newest.step) {
    if (found->passed_over.back().has_temporary_name) return std::nullopt;
    // The Trainer writes its state last, so that counts even beside weights that we cannot read.
    newest = {found->passed_over.back().path, found->passed_over.back().step};
    const bool is_cut =
        FindWeights(files, newest.path) && !TensorStore::Open(files, newest.path).ok();
    if (is_cut) newest.path.clear();
  }
  const std::optional<EndMark> own = FinalTrainerState(files, run, newest.step);
  // A run without checkpoints may be read for its curves alone.
  const bool expects_model = reader != Reader::kTensors || !newest.path.empty();
  if (own && own->step > newest.step && expects_model && AwaitsFinalModel(files, run, newest.path))
    return std::nullopt;
  return own || newest.path.empty() ? own : FinalTrainerState(files, newest.path, newest.step);
}

int64_t HighestLoggedStep(FileSystem& files, const std::string& path) {
  const absl::StatusOr<std::unique_ptr<ByteSource>> source = files.OpenStream(path);
  int64_t highest = 0;
  if (!source.ok()) return highest;
  TfRecordReader records(**source);
  while (const std::optional<std::string_view> event = records.Next().value_or(std::nullopt))
    highest = std::max(highest, VarintFieldOf(*event, 2));
  return highest;
}

// Whether an event file, at most `depth` folders down, is being written past the end. One that was
// begun well after the end has yet to log its first step.
bool LogGoesOn(FileSystem& files, std::string_view folder, int depth, int64_t end_step,
               int64_t end_ns) {
  const int64_t since_ns = std::max(end_ns, absl::GetCurrentTimeNanos() - kLiveLogNs);
  for (const FileInfo& entry : files.ListOrEmpty(folder)) {
    const std::string path = JoinPath(folder, entry.name);
    if (entry.is_folder) {
      const bool is_other =
          StepInName(path) || entry.name.ends_with("_eval") || entry.name == "ledger";
      if (depth > 0 && !is_other && LogGoesOn(files, path, depth - 1, end_step, end_ns))
        return true;
    } else if (entry.name.find("tfevents") != std::string::npos && entry.modified_ns >= since_ns) {
      const int64_t step = HighestLoggedStep(files, path);
      if (step > end_step || (step == 0 && entry.modified_ns - end_ns > kMinuteNs)) return true;
    }
  }
  return false;
}

std::vector<std::string> WeightFilesOf(FileSystem& files, std::string_view checkpoint) {
  const absl::StatusOr<TensorStore> store = TensorStore::Open(files, checkpoint);
  return store.ok() ? store->BackingFiles().value_or(std::vector<std::string>())
                    : std::vector<std::string>();
}

// Compares about `blocks` blocks of each file, evenly spread, with the first and the last.
bool HaveSameWeights(FileSystem& files, std::string_view one, std::string_view other,
                     uint64_t blocks) {
  constexpr uint64_t kBlockBytes = 1 << 20;
  const std::vector<std::string> ours = WeightFilesOf(files, one),
                                 theirs = WeightFilesOf(files, other);
  if (ours.empty() || ours.size() != theirs.size()) return false;
  for (size_t i = 0; i < ours.size(); ++i) {
    const absl::StatusOr<std::unique_ptr<File>> a = files.Open(ours[i]), b = files.Open(theirs[i]);
    if (!a.ok() || !b.ok() || (*a)->size_bytes() != (*b)->size_bytes()) return false;
    const uint64_t size = (*a)->size_bytes(), block = std::min(size, kBlockBytes);
    for (uint64_t at = 0;; at = std::min(at + std::max(block, size / blocks), size - block)) {
      const absl::StatusOr<std::string> bytes = (*a)->ReadRange(at, block);
      if (!bytes.ok() || bytes != (*b)->ReadRange(at, block)) return false;
      if (at == size - block) break;
    }
  }
  return true;
}

}  // namespace

bool RunHasEnded(FileSystem& files, std::string_view run, const RunCheckpoints& earlier,
                 Reader reader) {
  const std::optional<EndMark> mark = FindEndMark(files, run, earlier, reader);
  if (!mark) return false;
  const int64_t end_ns = files.Stat(mark->path).value_or(FileInfo()).modified_ns;
  // A store's folders have no time.
  return end_ns == 0 || !LogGoesOn(files, run, 2, mark->step, end_ns);
}

std::optional<FinalModel> FindFinalModel(FileSystem& files, std::string_view run,
                                         const RunCheckpoints& found) {
  const std::optional<std::string> weights = FindWeights(files, run);
  // A file named "checkpoint" beside checkpoints is only TensorFlow's list of them.
  if (!weights || (BaseName(*weights) == "checkpoint" && !found.finished.empty()))
    return std::nullopt;
  const Json own = TrainerStateIn(files, run);
  FinalModel model;
  if (own["global_step"].is_int()) model.step = own["global_step"].as_int();
  if (found.finished.empty()) return model;

  const Checkpoint& newest = found.finished.back();
  const bool has_newest_state = model.step >= newest.step;
  const std::optional<int64_t> best = StepInName(TextOr(
      (has_newest_state ? own : TrainerStateIn(files, newest.path))["best_model_checkpoint"]));
  // Where the steps agree anyway, a sample of the bytes is proof enough.
  for (const std::optional<int64_t> step :
       {has_newest_state ? std::nullopt : std::optional(newest.step), model.step, best}) {
    const auto twin = std::ranges::find(found.finished, step.value_or(-1), &Checkpoint::step);
    if (twin != found.finished.end() &&
        HaveSameWeights(files, run, twin->path, step == model.step ? 16 : UINT64_MAX)) {
      return FinalModel{step, true};
    }
  }
  return model;
}

std::optional<int64_t> StepOfCheckpoint(FileSystem& files, const std::string& path) {
  if (const std::optional<int64_t> step = StepInName(path)) return step;
  if (const std::optional<int64_t> step = StepInName(files.Canonical(path))) return step;
  const std::string run = files.IsFolder(path) ? path : std::string(DirName(path));
  if (run != path && BaseName(FindWeights(files, run).value_or("")) != BaseName(path))
    return std::nullopt;
  const RunCheckpoints found = ListCheckpoints(files, run).value_or(RunCheckpoints());
  return FindFinalModel(files, run, found).value_or(FinalModel()).step;
}

}  // namespace trainyard
