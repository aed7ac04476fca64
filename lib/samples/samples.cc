#include "lib/samples/samples.h"

#include <algorithm>

#include "lib/base/suggest.h"
#include "lib/base/utf8.h"
#include "lib/samples/special_tokens.h"

namespace trainyard {
namespace {

struct NamedPreparer {
  std::string_view trainer;
  absl::StatusOr<std::unique_ptr<Preparer>> (*make)(SampleTools& tools);
};
constexpr NamedPreparer kPreparers[] = {{"", NewUsualPreparer},
                                        {"trl", NewUsualPreparer},
                                        {"axolotl", NewAxolotlPreparer},
                                        {"llama-factory", NewLlamaFactoryPreparer}};

void AppendCharacters(std::string_view text, int64_t more, bool has_loss, TokenSequence& sequence) {
  const int64_t count = std::max<int64_t>(TokensByCharacters(text) + more, text.empty() ? 0 : 1);
  sequence.Append(std::vector<Token>(count), has_loss);
}

void AppendPart(const Json& part, bool all_has_loss, bool answers_have_loss,
                TokenSequence& sequence) {
  if (part.is_string()) AppendCharacters(part.as_string(), 0, all_has_loss, sequence);
  for (const Json& turn : part.items())
    AppendCharacters(SpokenText(turn), 1,
                     all_has_loss || (answers_have_loss && turn["role"] == "assistant"), sequence);
}

void NoteDropped(const RowSamples& made, Batch& batch) {
  for (const Sample& sample : made.samples) batch.dropped.push_back(sample.is_dropped);
}

// One row for each column, so that a check can take the row as one sample.
Sample Rejoined(std::vector<Sample>& samples) {
  std::erase_if(samples, [](const Sample& sample) { return sample.is_dropped; });
  if (samples.empty()) return {.is_dropped = true};
  Sample all = std::move(samples[0]);
  for (const Sample& more : std::span(samples).subspan(1)) {
    const std::vector<Token>& ids = more.sequence.ids;
    SliceSpans(more.sequence.loss, {0, ids.size()}, all.sequence.ids.size(), all.sequence.loss);
    all.sequence.Append(ids, false);
  }
  return all;
}

}  // namespace

int64_t TokensByCharacters(std::string_view text) {
  return static_cast<int64_t>(CountUtf8Chars(text)) * 10 / 36;
}

absl::StatusOr<std::unique_ptr<Samples>> Samples::Create(
    FileSystem& files, SampleRules rules, std::shared_ptr<const Tokenizer> tokenizer) {
  const std::string trainer(TextOr(rules["trainer"]));
  const auto* preparer = std::ranges::find(kPreparers, trainer, &NamedPreparer::trainer);
  if (preparer == std::end(kPreparers))
    return InvalidError("preparation: trainer: ",
                        NotOneOf(trainer, Split("trl axolotl llama-factory", ' ')));
  ASSIGN_OR_RETURN(RowReader reader, RowReader::Create(rules));
  std::unique_ptr<Samples> samples(
      new Samples(files, std::move(rules), std::move(reader), std::move(tokenizer)));
  ASSIGN_OR_RETURN(samples->preparer_, preparer->make(samples->tools_));
  return samples;
}

Token Samples::pad_id() const { return tokenizer() == nullptr ? 0 : PadToken(*tokenizer()); }

bool Samples::UsesField(std::string_view name, bool is_list_of_integers) const {
  const bool is_ids = std::ranges::count(kIdKeys, name) > 0 || name.ends_with("input_ids") ||
                      name.ends_with("labels") || name == "completion_mask" ||
                      name == "assistant_masks";
  return (is_ids && is_list_of_integers) || tools_.reader.Uses(name) || preparer_->Uses(name);
}

// Trainers take input_ids whatever their settings say, but text before any other ids.
bool Samples::TakesIds(const StoredIds& stored, const Json* row) const {
  if (stored.key().empty()) return false;
  if (stored.key().ends_with("input_ids")) return rules().is_for_job || !tools_.reader.is_told();
  if (tools_.reader.is_told()) return false;
  std::string unused;
  return row == nullptr || !rules().is_for_job || !tools_.reader.Text(*row, unused).ok();
}

bool Samples::UsesTemplate(const Json& row) const {
  return tokenizer() != nullptr && row.is_object() && !HoldsIds(row) &&
         preparer_->UsesTemplate(row);
}

absl::StatusOr<std::string_view> Samples::TemplateNote() const {
  ASSIGN_OR_RETURN(const ChatTemplate* chat, tools_.Chat());
  return chat != nullptr ? ""
                         : "the tokenizer has no chat template, so a conversation is only its "
                           "turns' text; see --chat-template";
}

absl::Status Samples::MakeOfIds(const StoredIds& stored, RowSamples& out) const {
  // TRL looks at completion_mask only if it is told to.
  const bool uses_mask = rules()["trainer"] != "trl" || rules()["completion_only_loss"] == true;
  ASSIGN_OR_RETURN(out.samples.emplace_back(), stored.ToSample(uses_mask));
  preparer_->Fit(out);
  return absl::OkStatus();
}

absl::Status Samples::MakeOfCharacters(const Json& row, RowSamples& out) const {
  const RowKind kind = tools_.reader.KindOf(row);
  Sample& sample = out.samples.emplace_back(Sample{.is_prompt = kind == RowKind::kPrompt});
  if (kind == RowKind::kText) {
    std::string storage;
    ASSIGN_OR_RETURN(const std::string_view text, tools_.reader.Text(row, storage));
    AppendCharacters(text, 0, true, sample.sequence);
  } else {
    ASSIGN_OR_RETURN(const RowParts parts, tools_.reader.Parts(row, kind));
    const bool is_whole = kind == RowKind::kConversation;
    const bool trains_all = rules().trains_on_inputs || (is_whole && rules()["trainer"] == "trl" &&
                                                         rules()["assistant_only_loss"] != true);
    AppendPart(parts.prompt, trains_all, is_whole, sample.sequence);
    if (kind == RowKind::kPair)
      AppendPart(parts.answers[1], true, true, sample.rejected.emplace(sample.sequence));
    if (!parts.answers.empty()) AppendPart(parts.answers[0], true, true, sample.sequence);
  }
  preparer_->Fit(out);
  return absl::OkStatus();
}

absl::Status Samples::Make(const Json& row, RowSamples& out) const {
  if (!row.is_object()) return InvalidError("the row is ", Describe(row), ", not an object");
  if (const StoredIds stored(row); TakesIds(stored, &row)) return MakeOfIds(stored, out);
  return tokenizer() != nullptr ? preparer_->Make(row, out) : MakeOfCharacters(row, out);
}

absl::Status Samples::AddIds(const StoredIds& stored, Batch& batch) const {
  if (collates()) {
    RowSamples made;
    RETURN_IF_ERROR(MakeOfIds(stored, made));
    batch.made.push_back(std::move(made.samples));
    return absl::OkStatus();
  }
  if (RowSamples made;
      rules().finds_faults && rules().hold_out.size > 0 && MakeOfIds(stored, made).ok())
    NoteDropped(made, batch);
  if (rules().packs && !rules().is_for_job) return stored.AttachOnlyIds(batch);
  return stored.Attach(rules().length, !rules().is_for_job || rules().batches.least_length > 0,
                       pad_id(), batch);
}

absl::Status Samples::Add(const Json& row, bool with_labels, Batch& batch) const {
  if (!row.is_object()) return InvalidError("the row is ", Describe(row), ", not an object");
  if (const StoredIds stored(row); TakesIds(stored, &row)) return AddIds(stored, batch);
  RowSamples made;
  // axolotl is the one trainer that parses such text.
  if (rules().finds_faults && rules()["trainer"] != "axolotl" && !IsPlainText(row)) {
    if (const std::string_view field = tools_.reader.QuotedField(row); !field.empty())
      made.Note("conversation_as_text",
                Cat("the field ", Quote(field),
                    " holds its turns as text, which trainers do not parse; store a list"));
  }
  absl::Status status;
  if (std::string storage; tokenizer() == nullptr) {
    const absl::StatusOr<std::string_view> text = tools_.reader.Text(row, storage);
    if (text.ok()) batch.texts.emplace_back(*text);
    status = text.status();
  } else {
    status = preparer_->Make(row, made);
  }
  const bool is_explained = !made.faults.empty() && made.faults[0].rule == "conversation_as_text" &&
                            absl::IsInvalidArgument(status);
  if (!status.ok() && !is_explained) return status;
  if (rules().finds_faults) batch.faults = std::move(made.faults);
  if (tokenizer() == nullptr || !status.ok()) return absl::OkStatus();
  if (rules().finds_faults) NoteDropped(made, batch);
  if (collates()) {
    batch.made.push_back(std::move(made.samples));
  } else if (const Sample sample = Rejoined(made.samples); !sample.is_dropped) {
    const bool pads = rules().batches.packing == Packing::kNone &&
                      (!rules().is_for_job || rules().batches.least_length > 0);
    AttachSample(sample, {pads ? rules().length : 0, pad_id()},
                 with_labels || rules().is_for_job || !IsPlainText(row), batch);
  }
  return absl::OkStatus();
}

bool Samples::AddInPlace(const ColumnRow& row, Batch& batch) const {
  const std::optional<StoredIds> stored = StoredIds::InPlace(row);
  return stored && TakesIds(*stored, nullptr) && AddIds(*stored, batch).ok();
}

bool Samples::has_batcher() const { return rules().is_for_job ? collates() : rules().packs; }

std::unique_ptr<Batcher> Samples::NewBatcher(size_t shares) const {
  BatchRules batches = rules().batches;
  batches.rows = std::max<size_t>(1, batches.rows / shares);
  return rules().is_for_job ? NewCollator(batches, pad_id())
                            : NewWindowMaker(rules().length, batches.rows);
}

}  // namespace trainyard
