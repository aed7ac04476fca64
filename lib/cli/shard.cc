#include "lib/cli/shard.h"

#include "lib/base/environment.h"
#include "lib/base/numbers.h"

namespace trainyard {
namespace {

absl::StatusOr<int64_t> ShardIndexFromScheduler() {
  const auto variable = [](const char* name) { return ParseInt(Variable(name)); };
  if (const auto index = variable("JOB_COMPLETION_INDEX")) return *index;
  if (const auto index = variable("SLURM_ARRAY_TASK_ID"))
    return *index - variable("SLURM_ARRAY_TASK_MIN").value_or(0);
  if (const auto index = variable("SLURM_PROCID")) return *index;
  return UsageError(
      "--shard: auto needs JOB_COMPLETION_INDEX, SLURM_ARRAY_TASK_ID or SLURM_PROCID");
}

}  // namespace

absl::StatusOr<Shard> ParseShard(std::string_view text) {
  const std::vector<std::string_view> parts = Split(text, '/');
  Shard shard = {ParseInt(parts.front()).value_or(-1), ParseInt(parts.back()).value_or(0)};
  if (parts.front() == "auto") {
    ASSIGN_OR_RETURN(shard.index, ShardIndexFromScheduler());
  }
  if (parts.size() == 2 && shard.index >= 0 && shard.index < shard.count) return shard;
  return UsageError("--shard: ", Quote(text),
                    parts.front() == "auto" ? Cat(", with index ", shard.index, ",") : "",
                    " is not I/N or auto/N with I from 0 to N-1");
}

}  // namespace trainyard
