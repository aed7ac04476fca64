#pragma once

// What a T5X gin config means for evaluation, beyond the keys of the job that it decodes to.

#include "lib/eval/request.h"

namespace trainyard {

// For a job of the t5x dialect: decoding as the config binds it, by default one beam;
// training-style evaluation; and the seed of fallback_to_scratch. The command line still wins.
absl::Status ApplyGinSettings(const Job& job, EvalRequest& request);

// Training leaves its config.gin in the run's folder. If there is one at or above `checkpoint`,
// this lays its model settings and vocabulary underneath the request's.
absl::Status ApplyGinOfRun(FileSystem& files, const std::string& checkpoint, EvalRequest& request);

}  // namespace trainyard
