#pragma once

#include <memory>
#include <optional>
#include <string>

#include "lib/eval/encoding.h"
#include "lib/eval/request.h"
#include "lib/model/transformer.h"

namespace trainyard {

// A checkpoint with its config and tokenizer. Its weights are read only if a result is not stored.
class OpenCheckpoint {
 public:
  // Borrows `files`. Settings come from the request, then from a config.gin beside a T5X
  // checkpoint. The tokenizer is checked against the model.
  static absl::StatusOr<std::unique_ptr<OpenCheckpoint>> Open(FileSystem& files,
                                                              const std::string& path,
                                                              const EvalRequest& request);

  ModelFiles& model_files() { return model_files_; }
  const Tokenizer& tokenizer() const { return *tokenizer_; }
  std::optional<int64_t> stored_step() const { return step_; }  // T5X keeps it with the weights.

  // Everything apart from the weights and the task that decides a result.
  const Json& settings() const { return settings_; }
  absl::StatusOr<std::vector<std::string>> WeightFiles() const;

  // With the chat template if the task is a chat; it is read on first use.
  absl::StatusOr<TextTools> ToolsFor(const Task& task);

  // Loads the weights on the first call.
  absl::StatusOr<Transformer*> transformer();

 private:
  OpenCheckpoint(FileSystem& files, ModelFiles model_files)
      : files_(files), model_files_(std::move(model_files)) {}

  FileSystem& files_;
  ModelFiles model_files_;
  LoadOptions load_options_;
  std::unique_ptr<Tokenizer> tokenizer_;
  std::string chat_template_file_;
  Json chat_variables_;
  std::optional<ChatTemplate> chat_;
  Json sample_settings_;
  std::optional<TrainerLabels> trainer_;
  std::optional<int64_t> step_;
  Json settings_;
  std::unique_ptr<Model> model_;
  std::unique_ptr<Transformer> transformer_;
};

}  // namespace trainyard
