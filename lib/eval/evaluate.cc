#include "lib/eval/evaluate.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "lib/base/stopwatch.h"
#include "lib/eval/decoding/thoughts.h"
#include "lib/eval/harness/harness_task.h"
#include "lib/eval/harness/prompts.h"
#include "lib/eval/metrics/metrics.h"
#include "lib/eval/metrics/training_metrics.h"
#include "lib/job/job.h"

namespace trainyard {
namespace {

size_t FirstStop(const Task& task, std::string_view text) {
  size_t first = std::string_view::npos;
  for (const std::string& stop : task.stop) first = std::min(first, text.find(stop));
  return first;
}

// Whether one of them comes back from its tokens. Runs of spaces, and space at the ends, aside.
bool CanWriteAny(const Tokenizer& tokenizer, std::span<const std::string> texts) {
  const auto parts = [](std::string_view text) {
    std::vector<std::string_view> words = Split(Trim(text), ' ');
    std::erase(words, "");
    return words;
  };
  return texts.empty() || std::ranges::any_of(texts, [&](const std::string& text) {
           std::vector<Token> tokens;
           return tokenizer.Encode(text, tokens).ok() &&
                  parts(tokenizer.Decode(tokens, Tokenizer::DecodeStyle::kPlain)) == parts(text);
         });
}

class TaskEvaluation {
 public:
  TaskEvaluation(Predictor& model, const ModelSpec& config, const TextTools& tools,
                 const LoadedTask& loaded, const EvaluateOptions& options)
      : model_(model),
        config_(config),
        tokenizer_(tools.tokenizer),
        chat_(tools.chat),
        task_(loaded.task),
        examples_(loaded.examples),
        encoded_(*loaded.encoded),
        options_(options),
        answers_(examples_.size()) {}

  absl::StatusOr<Result> Run(Diagnostics& diagnostics) {
    const Stopwatch watch;
    const std::unique_ptr<Progress> progress = diagnostics.StartProgress(
        options_.label, "sequences",
        std::ssize(encoded_.requests) +
            std::ssize(encoded_.prompts) * (task_.harness ? task_.harness->repeats : 1));
    const BatchOptions batches = {options_.max_examples_at_once,
                                  [&](size_t count) { progress->Advance(count); }};
    if (NeedsScores(task_)) RETURN_IF_ERROR(ScoreTargets(batches));
    const double scoring_seconds = watch.seconds();
    if (task_.type == TaskType::kGenerate) RETURN_IF_ERROR(Generate(batches));
    if (task_.type == TaskType::kGenerate && task_.harness) RETURN_IF_ERROR(Filter(batches));
    ASSIGN_OR_RETURN(MetricValues metrics, ComputeMetrics(task_, examples_, answers_));

    Result result = {
        Json::Object({{"examples", examples_.size()}, {"truncated", encoded_.truncated}})};
    if (!generations_.empty()) {
      result.summary.Set("unfinished", std::ranges::count(generations_, false, &Generation::ended));
      const auto is_lost = [&](const Example& example) {
        return !CanWriteAny(tokenizer_, example.references);
      };
      if (const int64_t lost = std::ranges::count_if(examples_, is_lost); lost > 0)
        result.summary.Set("unwritable", lost);
    }
    result.summary.Set("seconds", std::round(watch.seconds() * 1e4) / 1e4);
    result.summary.Set("metrics", std::move(metrics.values));
    result.summary.Set("standard_errors", std::move(metrics.standard_errors));
    if (BoolOr(task_["training_eval"], false) && task_.type != TaskType::kPerplexity) {
      result.summary.Set("training_metrics",
                         TrainingMetrics(task_, examples_, encoded_.requests, answers_,
                                         config_.vocab_size, scoring_seconds));
    }
    for (size_t i = 0; options_.with_examples && i < examples_.size(); ++i) {
      ASSIGN_OR_RETURN(result.examples.emplace_back(), At(examples_[i].place, ExampleFields(i)));
      if (!metrics.right.empty())
        result.examples[i].Set("right", static_cast<bool>(metrics.right[i]));
    }
    result.tallies = std::move(metrics.tallies);
    return result;
  }

 private:
  absl::Status NotFinite(size_t example) const {
    return InvalidError("the model's output for ", examples_[example].place,
                        " is not finite; did the run diverge?");
  }

  absl::Status ScoreTargets(const BatchOptions& batches) {
    ASSIGN_OR_RETURN(const Scores scores, model_.Score(encoded_.requests, batches));
    for (size_t i = 0; i < examples_.size(); ++i) {
      answers_[i].scores.resize(std::max<size_t>(examples_[i].choices.size(), 1));
    }
    for (size_t request = 0; request < scores.size(); ++request) {
      const size_t example = encoded_.example_of_request[request];
      for (size_t text = 0; text < scores[request].size(); ++text) {
        if (!std::isfinite(scores[request][text].log_probability)) return NotFinite(example);
        Answer& answer = answers_[example];
        (text < answer.scores.size() ? answer.scores[text] : answer.scores_alone.emplace_back()) +=
            scores[request][text];
      }
    }
    for (size_t i = 0; task_.type == TaskType::kChoice && i < examples_.size(); ++i) {
      Answer& answer = answers_[i];
      const auto rank = [&](const Score& score) { return RankingScore(task_, score); };
      answer.predicted_label = static_cast<int>(std::ranges::max_element(answer.scores, {}, rank) -
                                                answer.scores.begin());
      answer.prediction = examples_[i].choices[answer.predicted_label];
    }
    return absl::OkStatus();
  }

  // What follows a think block, which is empty while that is still open. Nothing if there is none.
  std::optional<std::string> PastThoughts(std::span<const Token> tokens, std::string_view input,
                                          Tokenizer::DecodeStyle style) const {
    if (config_.has_encoder()) return std::nullopt;
    const std::string all = tokenizer_.Decode(tokens, Tokenizer::DecodeStyle::kEverything);
    std::optional<std::string_view> rest = AfterThoughts(all, kThinkEndTag);
    if (!rest && chat_ != nullptr) rest = AfterThoughts(all, chat_->thought_end());
    if (!rest)
      return Trim(all).starts_with(kThinkTag) || Trim(input).ends_with(kThinkTag)
                 ? std::optional<std::string>("")
                 : std::nullopt;
    // The answer is the fewest last tokens that spell that rest.
    size_t few = 0, enough = tokens.size();
    while (few < enough) {
      const size_t count = (few + enough) / 2;
      tokenizer_.Decode(tokens.last(count), Tokenizer::DecodeStyle::kEverything).ends_with(*rest)
          ? enough = count
          : few = count + 1;
    }
    const std::string extra =
        tokenizer_.Decode(tokens.last(enough), Tokenizer::DecodeStyle::kEverything);
    std::string answer = tokenizer_.Decode(tokens.last(enough), style);
    return answer.erase(0, extra.size() - rest->size());
  }

  DecodeSettings Decoding() const {
    DecodeSettings settings = {.max_new_tokens = encoded_.max_new_tokens,
                               .end_tokens = config_.end_tokens,
                               .beams = static_cast<size_t>(IntOr(task_["beams"], 1)),
                               .length_penalty = task_["length_penalty"].as_double(),
                               .temperature = NumberOr(task_["temperature"], 1),
                               .top_k = static_cast<size_t>(IntOr(task_["top_k"], 0)),
                               .top_p = NumberOr(task_["top_p"], 1),
                               .seed = static_cast<uint64_t>(task_["seed"].as_int())};
    if (settings.end_tokens.empty() && tokenizer_.specials().eos)
      settings.end_tokens = {*tokenizer_.specials().eos};
    if (chat_ != nullptr && chat_->end_token()) settings.end_tokens.push_back(*chat_->end_token());
    const bool samples =
        task_["temperature"].is_number() || settings.top_k > 0 || task_["top_p"].is_number();
    if (samples && settings.temperature > 1e-4) settings.method = DecodeSettings::kSample;
    if (task_["beams"].is_int()) settings.method = DecodeSettings::kBeam;
    if (options_.rules != nullptr && !options_.rules->empty()) settings.rules = options_.rules;
    if (task_.stop.empty()) return settings;
    settings.stop_texts = task_.stop;
    settings.stops = [this](std::span<const Token> tokens) {
      constexpr size_t kWindow = 8;  // With each byte of a stop text, at most one token more.
      const size_t longest = std::ranges::max(task_.stop, {}, &std::string::size).size();
      const auto holds_stop = [&](std::span<const Token> part) {
        return FirstStop(task_, tokenizer_.Decode(part, Tokenizer::DecodeStyle::kEverything)) !=
               std::string::npos;
      };
      if (!holds_stop(tokens.last(std::min(tokens.size(), longest + kWindow)))) return false;
      const std::optional<std::string> answer =
          PastThoughts(tokens, encoded_.inputs[0], Tokenizer::DecodeStyle::kEverything);
      return !answer || FirstStop(task_, *answer) != std::string::npos;
    };
    return settings;
  }

  // Up to the first stop, and past any think block.
  std::string OutputText(const Generation& generation, size_t i) {
    std::string output =
        generation.text ? *generation.text : tokenizer_.Decode(generation.tokens, options_.style);
    if (std::optional<std::string> past =
            PastThoughts(generation.tokens, encoded_.inputs[i], options_.style))
      with_thoughts_.emplace(i, std::exchange(output, *std::move(past)));
    output.resize(std::min(output.size(), FirstStop(task_, output)));
    return output;
  }

  // A harness task may ask for more outputs, each with the next seed, and filters them.
  absl::Status Filter(const BatchOptions& batches) {
    std::vector<std::vector<std::string>> all;
    for (const std::string& output : outputs_) all.push_back({output});
    DecodeSettings settings = Decoding();
    while (all[0].size() < task_.harness->repeats) {
      ++settings.seed;
      ASSIGN_OR_RETURN(const auto more, model_.Generate(encoded_.prompts, settings, batches));
      for (size_t i = 0; i < more.size(); ++i) all[i].push_back(OutputText(more[i], i));
    }
    for (size_t i = 0; i < all.size(); ++i) {
      ASSIGN_OR_RETURN(answers_[i].filtered,
                       At(examples_[i].place, FilterOutputs(task_, examples_[i], all[i])));
      answers_[i].prediction = answers_[i].filtered[0].prediction;
    }
    return absl::OkStatus();
  }

  absl::Status Generate(const BatchOptions& batches) {
    ASSIGN_OR_RETURN(generations_, model_.Generate(encoded_.prompts, Decoding(), batches));
    for (size_t i = 0; i < examples_.size(); ++i) {
      if (std::isnan(generations_[i].score.value_or(0))) return NotFinite(i);
      const std::string& output = outputs_.emplace_back(OutputText(generations_[i], i));
      // A decoder's targets are scored after a space, so its answers may start with one.
      const bool spaced = !config_.has_encoder() && output.starts_with(' ') &&
                          !examples_[i].references[0].starts_with(' ');
      Answer& answer = answers_[i];
      answer.prediction = output.substr(spaced ? 1 : 0);
      if (task_.extract) {
        ASSIGN_OR_RETURN(answer.prediction, At(examples_[i].place, Extracted(output)));
      }
      const auto label = std::ranges::find(task_.labels, answer.prediction);
      if (label != task_.labels.end())
        answer.predicted_label = static_cast<int>(label - task_.labels.begin());
    }
    return absl::OkStatus();
  }

  // The first group that took part in the first match, or else that whole match.
  absl::StatusOr<std::string> Extracted(std::string_view output) const {
    ASSIGN_OR_RETURN(const std::vector<std::string_view> groups, task_.extract->Groups(output));
    for (size_t i = 1; i < groups.size(); ++i) {
      if (groups[i].data() != nullptr) return std::string(Trim(groups[i]));
    }
    return groups.empty() ? "" : std::string(Trim(groups[0]));
  }

  absl::StatusOr<Json> ExampleFields(size_t i) const {
    const Example& example = examples_[i];
    const Answer& answer = answers_[i];
    const bool generated = !generations_.empty();
    Json fields = Json::Object({{"index", i}, {"input", encoded_.inputs[i]}});
    const bool is_extracted = task_.extract || task_.harness;
    if (generated || !example.choices.empty()) {
      fields.Set("prediction", generated && !is_extracted ? outputs_[i] : answer.prediction);
    }
    for (const FilteredAnswer& one : answer.filtered)
      fields.Set("prediction" + one.suffix, one.prediction);
    if (generated && is_extracted) fields.Set("output", outputs_[i]);
    if (const auto whole = with_thoughts_.find(i); whole != with_thoughts_.end())
      fields.Set("output", whole->second);
    if (!example.references.empty()) {
      fields.Set("target", example.references.size() == 1 ? Json(example.references[0])
                                                          : Json::ListOf(example.references));
    }
    if (!example.choices.empty()) {
      for (const Score& score : answer.scores) fields.Slot("scores").Push(score.log_probability);
    } else if (!generated) {
      fields.Set("score", answer.scores[0].log_probability);
    } else if (generations_[i].score) {
      fields.Set("score", generations_[i].score);
    }
    ASSIGN_OR_RETURN(Json input, T5xInput(i));
    fields.Set("t5x", std::move(input));
    return fields;
  }

  absl::StatusOr<Json> T5xInput(size_t i) const {
    const Example& example = examples_[i];
    Json input = example.row;
    input.Set("inputs_pretokenized", encoded_.inputs[i]);
    std::vector<Token> tokens;
    RETURN_IF_ERROR(chat_ != nullptr ? tokenizer_.Encode(encoded_.inputs[i], tokens)
                                     : tokenizer_.EncodeWithSpecials(encoded_.inputs[i], tokens));
    input.Set("inputs", Json::ListOf(tokens));
    if (example.references.empty()) return input;
    input.Set("targets_pretokenized", example.references[0]);
    tokens.clear();
    RETURN_IF_ERROR(tokenizer_.EncodeWithSpecials(example.references[0], tokens));
    input.Set("targets", Json::ListOf(tokens));
    return input;
  }

  Predictor& model_;
  const ModelSpec& config_;
  const Tokenizer& tokenizer_;
  const ChatTemplate* chat_;
  const Task& task_;
  const std::vector<Example>& examples_;
  const EncodedTask& encoded_;
  const EvaluateOptions& options_;
  std::vector<Answer> answers_;
  std::vector<Generation> generations_;
  std::vector<std::string> outputs_;
  std::map<size_t, std::string> with_thoughts_;  // The whole of those that had a think block.
};

}  // namespace

absl::StatusOr<Result> Evaluate(Predictor& model, const ModelSpec& config, const TextTools& tools,
                                LoadedTask& loaded, const EvaluateOptions& options,
                                Diagnostics& diagnostics) {
  RETURN_IF_ERROR(Tokenise(config, tools, loaded));
  ReportBadRows(loaded.refused, diagnostics);
  ASSIGN_OR_RETURN(Result result,
                   TaskEvaluation(model, config, tools, loaded, options).Run(diagnostics));
  if (const int64_t bad = loaded.unread.count + loaded.refused.count; bad > 0)
    result.summary.Set("bad_rows", bad);
  return result;
}

}  // namespace trainyard
