#pragma once

#include <memory>
#include <optional>
#include <string>

#include "lib/eval/decoding/decoding_rules.h"
#include "lib/eval/encoding.h"
#include "lib/eval/request.h"

namespace trainyard {

// What we need here of a model that runs elsewhere: its tokenizer, and if it has one, a few facts
// of its config. Its family does not matter, and no weights are looked for.
class ServedFiles {
 public:
  // Borrows `files` and `request`. `path` is a checkpoint, or empty. Files are looked for there,
  // with an adapter's base, in the run's folder, and beside the request's tokenizer.
  // `server_positions` is the server's limit, or 0.
  static absl::StatusOr<std::unique_ptr<ServedFiles>> Open(FileSystem& files,
                                                           const EvalRequest& request,
                                                           const std::string& path,
                                                           size_t server_positions);

  const ModelSpec& outline() const { return outline_; }
  const Tokenizer& tokenizer() const { return *tokenizer_; }
  absl::StatusOr<TextTools> ToolsFor(const Task& task);
  // None for a task that generates nothing.
  absl::StatusOr<DecodingRules> RulesOf(const Task& task) const;

 private:
  ServedFiles(FileSystem& files, const EvalRequest& request) : files_(files), request_(request) {}

  FileSystem& files_;
  const EvalRequest& request_;
  std::string config_folder_;  // Empty if none has one.
  ModelSpec outline_;
  std::unique_ptr<Tokenizer> tokenizer_;
  std::optional<ChatTemplate> chat_;
};

}  // namespace trainyard
