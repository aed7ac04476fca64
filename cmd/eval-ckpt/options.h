#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cmd/eval-ckpt/views.h"
#include "lib/cli/options.h"
#include "lib/eval/request.h"
#include "lib/json/gin.h"

namespace trainyard {

struct EvalOptions {
  EvalRequest request;  // Most options go straight here.
  std::string best, stored, shard, assignment_map, job;
  ViewOptions views;
  bool race = false, serve = false;
  GinFlags gin;
  std::vector<std::string> fiddle;
  // These become task keys.
  std::optional<std::string> data, type, input, target, metrics;
  std::optional<int64_t> num_examples, num_fewshot, max_input_tokens, max_new_tokens, beams, top_k,
      seed;
  std::optional<double> temperature, top_p;
  bool chat = false, training_eval = false;
};

Command EvalCommand(EvalOptions& options);

// The request that the command line spells out. Errors are UsageErrors.
absl::StatusOr<EvalRequest> RequestOfOptions(const EvalOptions& options,
                                             const Arguments& arguments);

// That of --job, and then that of the gin options, as far as they were given.
absl::StatusOr<std::vector<Job>> JobsOfOptions(FileSystem& files, const EvalOptions& options);

}  // namespace trainyard
