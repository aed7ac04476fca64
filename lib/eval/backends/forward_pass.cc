#include "lib/eval/backends/forward_pass.h"

#include "lib/eval/backends/task_backend.h"
#include "lib/eval/decoding/generation.h"

namespace trainyard {
namespace {

class ForwardPass : public Predictor {
 public:
  explicit ForwardPass(Transformer& model) : model_(model) {}

  absl::StatusOr<Scores> Score(std::span<const ScoreRequest> requests,
                               const BatchOptions& options) override {
    return ScoreAll(model_, requests, options);
  }
  absl::StatusOr<std::vector<Generation>> Generate(std::span<const std::vector<Token>> prompts,
                                                   const DecodeSettings& settings,
                                                   const BatchOptions& options) override {
    return GenerateAll(model_, prompts, settings, options);
  }

 private:
  Transformer& model_;
};

absl::StatusOr<std::unique_ptr<Backend>> OpenForwardPass(FileSystem& files,
                                                         const EvalRequest& request,
                                                         const std::string& checkpoint) {
  return OpenTaskBackend(files, request, checkpoint, LoadForwardPass);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Predictor>> LoadForwardPass(OpenCheckpoint& checkpoint) {
  ASSIGN_OR_RETURN(Transformer * model, checkpoint.transformer());
  return std::make_unique<ForwardPass>(*model);
}

const BackendKind kForwardPass = {Reader::kWholeModel, LoadTasks, OpenForwardPass};

}  // namespace trainyard
