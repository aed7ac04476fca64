#include "lib/eval/backends/memo.h"

#include "lib/base/hash.h"

namespace trainyard {
namespace {

uint64_t MemoKey(const std::vector<Token>& tokens, uint64_t seed = 0) {
  return Hash64({reinterpret_cast<const char*>(tokens.data()), tokens.size() * sizeof(Token)},
                seed);
}

uint64_t MemoKey(const ScoreRequest& request) {
  uint64_t key = MemoKey(request.encoder_input);
  for (const ScoreRequest::Text& text : request.texts)
    key = MemoKey(text.tokens, key + text.first_scored);
  return key;
}

template <typename Asked, typename Told, typename Ask>
absl::StatusOr<std::vector<Told>> Recall(std::span<const Asked> all,
                                         absl::flat_hash_map<uint64_t, Told>& known,
                                         const BatchOptions& options, const Ask& ask) {
  std::vector<Asked> lacking;
  for (const Asked& one : all) {
    if (!known.contains(MemoKey(one))) lacking.push_back(one);
  }
  if (options.on_done) options.on_done(all.size() - lacking.size());
  ASSIGN_OR_RETURN(std::vector<Told> told, ask(lacking));
  for (size_t i = 0; i < told.size(); ++i) known[MemoKey(lacking[i])] = std::move(told[i]);
  told.clear();
  for (const Asked& one : all) told.push_back(known[MemoKey(one)]);
  return told;
}

}  // namespace

absl::StatusOr<Scores> RememberingPredictor::Score(std::span<const ScoreRequest> requests,
                                                   const BatchOptions& options) {
  if (memo_ == nullptr) return model_.Score(requests, options);
  return Recall(requests, memo_->scores, options,
                [&](const auto& lacking) { return model_.Score(lacking, options); });
}

absl::StatusOr<std::vector<Generation>> RememberingPredictor::Generate(
    std::span<const std::vector<Token>> prompts, const DecodeSettings& settings,
    const BatchOptions& options) {
  if (memo_ == nullptr || settings.method == DecodeSettings::kSample)
    return model_.Generate(prompts, settings, options);
  return Recall(prompts, memo_->generations, options,
                [&](const auto& lacking) { return model_.Generate(lacking, settings, options); });
}

}  // namespace trainyard
