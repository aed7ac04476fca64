// Rows as axolotl prepares them, by the `type` of their data set.

#include <algorithm>

#include "lib/samples/axolotl_preferences.h"
#include "lib/samples/axolotl_setup.h"
#include "lib/samples/axolotl_turns.h"
#include "lib/samples/faults.h"
#include "lib/samples/special_tokens.h"

namespace trainyard {
namespace {

class AxolotlPreparer : public Preparer {
 public:
  enum class Type {
    kOther,
    kTurns,
    kInstruction,
    kCompletion,
    kPretrain,
    kSegments,
    kSteps,
    kPreference
  };

  AxolotlPreparer(const SampleTools& tools, std::unique_ptr<Preparer> usual)
      : tools_(tools),
        rules_(tools.rules),
        usual_(std::move(usual)),
        preferences_(NewAxolotlPreferences(tools)),
        turns_(tools) {
    const std::string_view name = TextOr(rules_["type"]);
    prompts_ = AxolotlTable()["prompts"][name];
    if (rules_["type"].is_object()) {
      prompts_ = AxolotlTable()["prompts"]["own"];
      for (const auto& [key, value] : rules_["type"].members()) {
        if (!value.is_null()) prompts_.Set(key, value);
      }
    }
    if (!WantsPairs(rules_.objective) && !WantsPrompts(rules_.objective) &&
        rules_.objective != "kto") {
      type_ = name == "chat_template"  ? Type::kTurns
              : name == "completion"   ? Type::kCompletion
              : name == "pretrain"     ? Type::kPretrain
              : name == "input_output" ? Type::kSegments
              : prompts_.is_object()   ? Type::kInstruction
                                       : Type::kOther;
    }
    if (name == "stepwise_supervised") type_ = Type::kSteps;
    if (preferences_ != nullptr) type_ = Type::kPreference;
  }

  Type type() const { return type_; }

  absl::Status Make(const Json& row, RowSamples& out) const override {
    if (type_ == Type::kPreference) return preferences_->Make(row, out);
    if (type_ == Type::kCompletion || type_ == Type::kPretrain) return MakeDocument(row, out);
    ASSIGN_OR_RETURN(const ChatTemplate* chat, type_ == Type::kTurns ? tools_.Chat() : nullptr);
    if (type_ == Type::kOther || (type_ == Type::kTurns && chat == nullptr))
      return usual_->Make(row, out);
    TokenSequence& sequence = out.samples.emplace_back().sequence;
    if (type_ == Type::kTurns) {
      ASSIGN_OR_RETURN(Json conversation, turns_.Conversation(row));
      RETURN_IF_ERROR(turns_.Label(*chat, std::move(conversation), sequence, out));
    } else {
      RETURN_IF_ERROR(type_ == Type::kSegments ? AppendSegments(row, sequence)
                      : type_ == Type::kSteps  ? AppendSteps(row, sequence)
                                               : AppendInstruction(row, sequence, out));
    }
    Fit(out);
    return absl::OkStatus();
  }

  void Fit(RowSamples& out) const override {
    Sample& sample = out.samples.back();
    const size_t length = rules_.length > 0 ? rules_.length : SIZE_MAX;
    if (sample.is_prompt) return;
    if (type_ == Type::kCompletion || type_ == Type::kPretrain) {
      SplitLastSample(length, out);
      if (out.samples.back().sequence.ids.size() < Shortest())
        out.Drop(out.samples.size() > 1 ? "" : "it is too short");
      return;
    }
    const size_t size =
        std::max(sample.sequence.ids.size(), sample.rejected ? sample.rejected->ids.size() : 0);
    if (size < Shortest()) return out.Drop("it is too short");
    if (size > length && rules_["excess_length_strategy"] != "truncate")
      return out.Drop(Cat("it has ", size, " tokens, and sequence_len is ", length));
    if (rules_.finds_faults && size > length && !sample.rejected)
      NoteCutFaults(sample.sequence.loss, {0, length}, size, out);
    sample.sequence.Keep(0, length);
    if (sample.rejected) sample.rejected->Keep(0, length);
    if (rules_.packs && sample.sequence.loss.empty()) out.Drop("no token of it carries loss");
  }

  bool Uses(std::string_view field) const override {
    return field == "segments" || field == "completions" || field == "labels" ||
           field == "question" || field.ends_with("_response");
  }

  bool UsesTemplate(const Json& row) const override {
    return type_ == Type::kTurns || (type_ == Type::kPreference && preferences_->UsesTemplate()) ||
           (type_ == Type::kOther && usual_->UsesTemplate(row));
  }

 private:
  size_t Shortest() const { return std::max<int64_t>(IntOr(rules_["min_sample_len"], 2), 1); }

  // The tokenizer's call with truncation, and then perhaps EOS.
  absl::StatusOr<std::vector<Token>> Encode(std::string_view text, size_t most, bool ends) const {
    const Tokenizer::Specials& specials = tools_.tokenizer->specials();
    std::vector<Token> ids;
    if (text.empty()) return ids;
    RETURN_IF_ERROR(tools_.tokenizer->EncodeWithSpecials(text, ids));
    if (most > specials.suffix.size() && ids.size() > most) {
      ids.resize(most - specials.suffix.size());
      ids.insert(ids.end(), specials.suffix.begin(), specials.suffix.end());
    }
    if (ends && specials.eos && !ids.empty() && ids.back() != *specials.eos && ids.size() != most)
      ids.push_back(*specials.eos);
    return ids;
  }

  absl::Status AppendInstruction(const Json& row, TokenSequence& sequence, RowSamples& out) const {
    const auto field = [&](const char* ours) -> const Json& {
      return row[TextOr(prompts_[Cat("field_", ours)], ours)];
    };
    const bool has_input = !TextOr(field("input")).empty();
    for (const char* ours : {"instruction", "output"}) {
      if (!field(ours).is_string()) return InvalidError("the row has no text for its ", ours);
    }
    const Json& usual =
        prompts_[has_input || prompts_["no_input_prompt"].is_null() ? "system_prompt"
                                                                    : "no_input_prompt"];
    const Json& system =
        rules_["type"].is_object() && field("system").is_string() ? field("system") : usual;
    const Json fields = Json::Object({{"instruction", field("instruction")},
                                      {"input", TextOr(field("input"))},
                                      {"system", system}});
    ASSIGN_OR_RETURN(
        const std::string start,
        FillFormat(TextOr(system).empty() ? Json() : prompts_["system_format"], fields));
    ASSIGN_OR_RETURN(const std::string asked,
                     FillFormat(prompts_[has_input ? "format" : "no_input_format"], fields));
    ASSIGN_OR_RETURN(const std::vector<Token> prompt, Encode(start + asked, rules_.length, false));
    ASSIGN_OR_RETURN(const std::vector<Token> answer,
                     Encode(field("output").as_string(), rules_.length, true));
    if (Trim(field("output").as_string()).empty()) out.Note("empty_answer", "the output is empty");
    sequence.Append(prompt, rules_.trains_on_inputs);
    sequence.Append(std::span(answer).subspan(
                        !answer.empty() && answer[0] == tools_.tokenizer->specials().bos ? 1 : 0),
                    true);
    return absl::OkStatus();
  }

  absl::Status AppendSegments(const Json& row, TokenSequence& sequence) const {
    if (!row["segments"].is_array()) return InvalidError("the row has no list of segments");
    for (const Json& segment : row["segments"].items()) {
      std::vector<Token> ids;
      RETURN_IF_ERROR(tools_.tokenizer->Encode(TextOr(segment["text"]), ids));
      sequence.Append(ids, rules_.trains_on_inputs || segment["label"] == true);
    }
    return absl::OkStatus();
  }

  // A step's last token is labelled with its class, 0 or 1. axolotl 0.21 drops the keys that would
  // change this, such as step_separator, as it reads its config.
  absl::Status AppendSteps(const Json& row, TokenSequence& sequence) const {
    const Json::Array &steps = row["completions"].items(), &verdicts = row["labels"].items();
    if (!row["prompt"].is_string() || steps.empty() || steps.size() != verdicts.size())
      return InvalidError("the row needs a prompt, and as many labels as completions");
    const Tokenizer& tokenizer = *tools_.tokenizer;
    std::vector<Token>&ids = sequence.ids, &labels = sequence.own_labels;
    if (const std::optional<Token> bos = tokenizer.specials().bos) ids.push_back(*bos);
    RETURN_IF_ERROR(tokenizer.Encode(row["prompt"].as_string(), ids));
    for (size_t i = 0; i < steps.size(); ++i) {
      RETURN_IF_ERROR(tokenizer.Encode(TextOr(steps[i]), ids));
      RETURN_IF_ERROR(tokenizer.Encode("\n", ids));
      if (ids.size() == labels.size()) continue;
      labels.resize(ids.size(), kIgnoredLabel);
      labels.back() = verdicts[i] == true || verdicts[i] == 1 ? 1 : 0;
      sequence.loss.push_back({ids.size() - 1, ids.size()});
    }
    if (rules_.length > 0) sequence.Keep(0, rules_.length);
    return absl::OkStatus();
  }

  absl::Status MakeDocument(const Json& row, RowSamples& out) const {
    constexpr size_t kMostPieces = 64;
    std::string storage;
    ASSIGN_OR_RETURN(const std::string_view text, tools_.reader.Text(row, storage));
    if (type_ == Type::kPretrain && rules_.packs) return MakeOverlappingPieces(text, out);
    const bool is_cut = type_ == Type::kPretrain;
    ASSIGN_OR_RETURN(
        const std::vector<Token> ids,
        Encode(text, is_cut ? std::max<size_t>(rules_.length, 3) - 2 : kMostPieces * rules_.length,
               !is_cut));
    TokenSequence& sequence = out.samples.emplace_back().sequence;
    sequence.Append(ids, true);
    if (!is_cut) {
      Fit(out);
    } else if (rules_.batches.packing != Packing::kNone) {
      sequence.Append({{tools_.tokenizer->specials().eos.value_or(0)}}, true);
      sequence.Append({{PadToken(*tools_.tokenizer)}}, false);
    }
    return absl::OkStatus();
  }

  absl::Status MakeOverlappingPieces(std::string_view text, RowSamples& out) const {
    constexpr size_t kMostOverlap = 256;
    const Tokenizer::Specials& specials = tools_.tokenizer->specials();
    const size_t added = specials.prefix.size() + specials.suffix.size() + 1;
    const size_t overlap = std::min(kMostOverlap, (rules_.length - 1) / 2);
    if (rules_.length <= added + overlap)
      return UnsupportedError("sequence_len is too short for pre-training");
    std::vector<Token> ids;
    RETURN_IF_ERROR(tools_.tokenizer->Encode(text, ids));
    for (std::span<const Token> rest = ids;; rest = rest.subspan(rules_.length - added - overlap)) {
      TokenSequence& piece = out.samples.emplace_back().sequence;
      piece.Append(specials.prefix, true);
      piece.Append(rest.first(std::min(rest.size(), rules_.length - added)), true);
      piece.Append(specials.suffix, true);
      piece.Append({{specials.eos.value_or(0)}}, true);
      if (rest.size() <= rules_.length - added) return absl::OkStatus();
    }
  }

  const SampleTools& tools_;
  const SampleRules& rules_;
  std::unique_ptr<Preparer> usual_;  // For a type that we do not have.
  std::unique_ptr<AxolotlPreferences> preferences_;
  AxolotlTurns turns_;
  Type type_ = Type::kOther;
  Json prompts_;
};

}  // namespace

absl::StatusOr<std::string> FillFormat(const Json& format, const Json& fields) {
  ASSIGN_OR_RETURN(const TextTemplate parsed, TextTemplate::Parse(TextOr(format)));
  return parsed.Render(fields);
}

absl::StatusOr<std::unique_ptr<Preparer>> NewAxolotlPreparer(SampleTools& tools) {
  RETURN_IF_ERROR(ChangeAxolotlTokenizer(tools));
  ChooseAxolotlTemplate(tools);
  ASSIGN_OR_RETURN(std::unique_ptr<Preparer> usual, NewUsualPreparer(tools));
  SettleAxolotlBatches(tools.rules);
  tools.rules.batches.pads_left =
      tools.tokenizer != nullptr && tools.tokenizer->settings()["padding_side"] == "left" &&
      (tools.rules["type"] == "stepwise_supervised" ||
       (!WantsPairs(tools.rules.objective) && tools.rules.objective != "kto"));
  auto preparer = std::make_unique<AxolotlPreparer>(tools, std::move(usual));
  if (preparer->type() == AxolotlPreparer::Type::kOther && !tools.rules["type"].is_null()) {
    tools.notes.push_back(Cat("axolotl's data set type ", Describe(tools.rules["type"]),
                              " is not one that we have, so each row's fields tell its layout"));
  }
  return preparer;
}

}  // namespace trainyard
