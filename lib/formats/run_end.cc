#include "lib/formats/run_end.h"

#include <algorithm>

#include "lib/base/numbers.h"
#include "lib/base/regex.h"
#include "lib/io/path.h"
#include "lib/io/text.h"
#include "lib/json/parse.h"

namespace trainyard {
namespace {

constexpr size_t kMaxRunGinBytes = 4 << 20;

// `at_least` keeps the final state of an earlier run, since resumed, from counting.
bool TrainerStateIsFinal(FileSystem& files, std::string_view folder, int64_t at_least) {
  const absl::StatusOr<Json> state = ReadJsonFile(files, JoinPath(folder, "trainer_state.json"));
  if (!state.ok()) return false;
  const Json &step = (*state)["global_step"], &last = (*state)["max_steps"];
  if (!step.is_int() || step.as_int() < at_least) return false;
  const Json::Array& history = (*state)["log_history"].items();
  const bool has_summary = !history.empty() && history.back().Find("train_runtime") != nullptr;
  return has_summary || (last.is_int() && last.as_int() > 0 && step.as_int() >= last.as_int());
}

std::optional<int64_t> GinTrainSteps(FileSystem& files, std::string_view run) {
  static const Regex pattern = *Regex::Compile(R"((?m)^TRAIN_STEPS *= *([0-9_]+)\s*$)");
  const absl::StatusOr<std::string> gin =
      ReadText(files, JoinPath(run, "config.gin"), kMaxRunGinBytes);
  if (!gin.ok()) return std::nullopt;
  const std::vector<std::string_view> parts = pattern.Groups(*gin);
  return parts.empty() ? std::nullopt : ParseInt(ReplaceAll(parts[1], "_", ""));
}

}  // namespace

bool RunHasEnded(FileSystem& files, std::string_view run, const RunCheckpoints& earlier) {
  if (files.IsFile(JoinPath(run, "training_job_end.ts"))) return true;
  const absl::StatusOr<RunCheckpoints> found = ListCheckpoints(files, run, earlier);
  if (!found.ok()) return false;
  int64_t newest_step = found->passed_over.empty() ? 0 : found->passed_over.back().step;
  if (found->finished.empty()) return TrainerStateIsFinal(files, run, newest_step);
  const Checkpoint& last = found->finished.back();
  newest_step = std::max(newest_step, last.step);
  return TrainerStateIsFinal(files, run, newest_step) ||
         TrainerStateIsFinal(files, last.path, newest_step) ||
         last.step >= GinTrainSteps(files, run).value_or(INT64_MAX);
}

}  // namespace trainyard
