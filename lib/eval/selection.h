#pragma once

// Which checkpoints a request means, now and as a live run adds more.

#include <functional>
#include <string>

#include "lib/cli/context.h"
#include "lib/eval/request.h"

namespace trainyard {

// `next` is the checkpoint that will follow, if that is known already, so it can be read ahead.
using CheckpointVisitor = std::function<void(const std::string& path, const std::string& next)>;

// Whether `path` stands for itself, and not for a run's checkpoints.
bool NamesOneCheckpoint(FileSystem& files, const EvalRequest& request, const std::string& path);

// Visits this shard's checkpoints of `run`, in step order and each once. With `watch`, it goes on
// until the run ends, nothing has come for the idle timeout, or the user interrupts. Finding none
// is an error. Damaged checkpoints are reported to `context`, and the rest go on.
absl::Status ForEachCheckpoint(Context& context, const EvalRequest& request, const std::string& run,
                               const CheckpointVisitor& visit);

}  // namespace trainyard
