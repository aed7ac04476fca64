#pragma once

// The backend that tokenises our tasks and works out their metrics, given something that predicts.

#include <functional>

#include "lib/eval/backends/backend.h"
#include "lib/eval/backends/open_checkpoint.h"

namespace trainyard {

// Called only once a result has to be made. The predictor may borrow the checkpoint.
using PredictorMaker = std::function<absl::StatusOr<std::unique_ptr<Predictor>>(OpenCheckpoint&)>;

// `arithmetic` is what else the request decides, and `way` a word for that, unless it is the usual.
Question QuestionOfTask(FileSystem& files, const EvalRequest& request, const Work& work,
                        const Json& arithmetic, std::string_view way);

// Borrows `files` and `request`.
absl::StatusOr<std::unique_ptr<Backend>> OpenTaskBackend(FileSystem& files,
                                                         const EvalRequest& request,
                                                         const std::string& checkpoint,
                                                         PredictorMaker make);

}  // namespace trainyard
