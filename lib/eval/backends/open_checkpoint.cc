#include "lib/eval/backends/open_checkpoint.h"

#include <algorithm>

#include "lib/base/hash.h"
#include "lib/eval/gin_settings.h"
#include "lib/io/path.h"
#include "lib/run/checkpoints.h"

namespace trainyard {
namespace {

// Beside the weights; else beside the run, where the Trainer saves it; else with the job's model.
absl::StatusOr<std::unique_ptr<Tokenizer>> FindTokenizer(FileSystem& files, const std::string& path,
                                                         const ModelFiles& model,
                                                         const EvalRequest& request) {
  const int extra_ids = static_cast<int>(request.extra_ids.value_or(0));
  if (!request.tokenizer.empty()) {
    // T5X's stock configs name a bucket, which is no reason for a local run to use the network.
    if (request.tokenizer_is_from_gin && IsUrl(request.tokenizer) && !IsUrl(path)) {
      return MissingError(request.tokenizer,
                          ": is not fetched unasked; name it, or a copy, with --tokenizer");
    }
    if (!absl::IsNotFound(files.Stat(request.tokenizer).status()))
      return LoadTokenizer(files, request.tokenizer, extra_ids);
    return MissingError(request.tokenizer,
                        ": there is no such vocabulary here; name a copy with --tokenizer");
  }
  std::vector<std::string> folders = model.folders();
  if (StepInName(path)) folders.emplace_back(DirName(files.Canonical(folders.front())));
  if (files.IsFolder(request.open.base_hint)) folders.push_back(request.open.base_hint);
  for (const std::string& folder : folders) {
    absl::StatusOr<std::unique_ptr<Tokenizer>> tokenizer = LoadTokenizer(files, folder, extra_ids);
    if (!absl::IsNotFound(tokenizer.status())) return tokenizer;
  }
  return MissingError(path,
                      ": has no tokenizer.json or SentencePiece model; name one with --tokenizer");
}

// A tokenizer whose last few tokens the model has no rows for. Only a text with one is refused.
class BoundedTokenizer : public Tokenizer {
 public:
  BoundedTokenizer(std::unique_ptr<Tokenizer> whole, int rows)
      : Tokenizer(*whole), whole_(std::move(whole)), rows_(rows) {}

  absl::Status Encode(std::string_view text, std::vector<Token>& ids) const override {
    const size_t first = ids.size();
    RETURN_IF_ERROR(whole_->Encode(text, ids));
    for (const Token& id : std::span(ids).subspan(first)) {
      if (id < rows_) continue;
      return InvalidError("the model has no row for the token ",
                          Quote(Decode({&id, 1}, DecodeStyle::kEverything)));
    }
    return absl::OkStatus();
  }
  std::string Decode(std::span<const Token> ids, DecodeStyle style) const override {
    return whole_->Decode(ids, style);
  }
  int size() const override { return rows_; }
  std::optional<Token> Find(std::string_view piece) const override {
    const std::optional<Token> id = whole_->Find(piece);
    return id && *id < rows_ ? id : std::nullopt;
  }
  bool IsSpecial(Token id) const override { return whole_->IsSpecial(id); }
  std::span<const std::string> Spellings() const override {
    const std::span<const std::string> all = whole_->Spellings();
    return all.first(std::min(all.size(), static_cast<size_t>(rows_)));
  }

 private:
  std::unique_ptr<Tokenizer> whole_;
  int rows_;
};

// A tokenizer's class may add special tokens of its own, which no text or template need have.
bool HasOnlySpareTokensPast(const Tokenizer& tokenizer, int64_t rows) {
  for (int64_t id = rows; id < tokenizer.size(); ++id) {
    const auto token = static_cast<Token>(id);
    const auto& specials = tokenizer.specials();
    if (token == specials.bos || token == specials.eos || token == specials.pad ||
        std::ranges::count(specials.prefix, token) + std::ranges::count(specials.suffix, token) >
            0 ||
        !tokenizer.Decode({&token, 1}, Tokenizer::DecodeStyle::kPlain).empty())
      return false;
  }
  return tokenizer.size() > rows;
}

// Models pad their vocabulary to a round number, and some leave room for added tokens.
absl::Status CheckVocabulary(const Tokenizer& tokenizer, int64_t rows, const std::string& path) {
  if (tokenizer.size() <= rows && rows <= tokenizer.size() + tokenizer.size() / 10 + 1024)
    return absl::OkStatus();
  return InvalidError(path, ": the model's vocabulary has ", rows, " tokens and the tokenizer's ",
                      tokenizer.size(), "; is it this model's tokenizer?");
}

Json RestoreSettings(const RestoreOptions& restore) {
  Json rules = Json::List();
  for (const RestoreOptions::Rule& rule : restore.assignment_map)
    rules.Push(Json::List({rule.pattern, rule.replacement}));
  return Json::Object(
      {{"assignment_map", std::move(rules)}, {"fallback_init_rng", restore.fallback_seed}});
}

}  // namespace

absl::StatusOr<std::unique_ptr<OpenCheckpoint>> OpenCheckpoint::Open(FileSystem& files,
                                                                     const std::string& path,
                                                                     const EvalRequest& given) {
  EvalRequest request = given;
  RETURN_IF_ERROR(ApplyGinOfRun(files, path, request));
  if (request.fallback_to_scratch) request.open.restore.fallback_seed = request.fallback_seed;
  ASSIGN_OR_RETURN(ModelFiles model, ModelFiles::Open(files, path, request.open));
  std::unique_ptr<OpenCheckpoint> open(new OpenCheckpoint(files, std::move(model)));
  const ModelFiles& opened = open->model_files_;
  ASSIGN_OR_RETURN(open->tokenizer_, FindTokenizer(files, path, opened, request));
  const int64_t rows = opened.config().vocab_size;
  if (HasOnlySpareTokensPast(*open->tokenizer_, rows)) {
    open->tokenizer_ =
        std::make_unique<BoundedTokenizer>(std::move(open->tokenizer_), static_cast<int>(rows));
  }
  RETURN_IF_ERROR(CheckVocabulary(*open->tokenizer_, rows, path));
  open->chat_template_file_ = request.chat_template;
  open->chat_variables_ = request.chat_template_kwargs;
  open->sample_settings_ = request.sample_settings;
  open->load_options_ = request.load_options();
  open->step_ = opened.is_t5x() ? StoredStep(opened.store()) : std::nullopt;
  open->settings_ = opened.settings();
  open->settings_.Set("tokenizer", HexHash(open->tokenizer_->fingerprint()));
  open->settings_.Set("precision", request.precision);
  open->settings_.Set("restore_dtype",
                      request.restore_dtype.empty() ? "float32" : request.restore_dtype);
  open->settings_.Set("restore", RestoreSettings(request.open.restore));
  return open;
}

absl::StatusOr<std::vector<std::string>> OpenCheckpoint::WeightFiles() const {
  ASSIGN_OR_RETURN(std::vector<std::string> paths, model_files_.store().BackingFiles());
  if (!model_files_.adapter()) return paths;
  ASSIGN_OR_RETURN(const std::vector<std::string> adapter, model_files_.adapter()->BackingFiles());
  paths.insert(paths.end(), adapter.begin(), adapter.end());
  return paths;
}

absl::StatusOr<TextTools> OpenCheckpoint::ToolsFor(const Task& task) {
  TextTools tools = {*tokenizer_};
  if (task["chat"] == true) {
    if (!chat_) {
      ASSIGN_OR_RETURN(
          chat_, ChatTemplate::Load(files_, *tokenizer_, chat_template_file_, chat_variables_));
    }
    tools.chat = &*chat_;
  }
  if (sample_settings_.is_null() || !TrainerLabels::Suit(task)) return tools;
  if (!trainer_) {
    ASSIGN_OR_RETURN(trainer_, TrainerLabels::Create(files_, sample_settings_, chat_template_file_,
                                                     *tokenizer_));
  }
  tools.trainer = &*trainer_;
  return tools;
}

absl::StatusOr<Transformer*> OpenCheckpoint::transformer() {
  if (transformer_ == nullptr) {
    ASSIGN_OR_RETURN(model_, model_files_.Load(load_options_));
    transformer_ = std::make_unique<Transformer>(*model_);
  }
  return transformer_.get();
}

}  // namespace trainyard
