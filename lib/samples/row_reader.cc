#include "lib/samples/row_reader.h"

#include <algorithm>

#include "lib/base/suggest.h"

namespace trainyard {
namespace {

// The fields that trainers take for a sample's text without being told. A pair is joined.
constexpr std::pair<std::string_view, std::string_view> kUsualTextFields[] = {
    {"text", ""},           {"content", ""},       {"raw_content", ""},
    {"input", "output"},    {"inputs", "targets"}, {"prompt", "completion"},
    {"question", "answer"}, {"txt", ""},           {"caption", ""}};

// What the two sides start with is their prompt, though never all of either.
void SplitOffPrompt(RowParts& parts) {
  Json &chosen = parts.answers[0], &rejected = parts.answers[1];
  if (chosen.is_string()) {
    const std::string a = chosen.as_string(), b = rejected.as_string();
    size_t size = SharedBytes(a, b);
    const bool differ = size < std::min(a.size(), b.size());
    if (size > 0 && (!differ || a[size - 1] == ' ')) --size;
    while (size > 0 && (a[size] & 0xC0) == 0x80) --size;
    parts.prompt = a.substr(0, size), chosen = a.substr(size), rejected = b.substr(size);
    return;
  }
  Json::Array &a = chosen.mutable_items(), &b = rejected.mutable_items();
  const auto size = std::min<ptrdiff_t>(std::ranges::mismatch(a, b).in1 - a.begin(),
                                        std::min(std::ssize(a), std::ssize(b)) - 1);
  parts.prompt = Json::Array(a.begin(), a.begin() + size);
  a.erase(a.begin(), a.begin() + size);
  b.erase(b.begin(), b.begin() + size);
}

// Where some parts are turns, a text is one too.
void MakeAlike(RowParts& parts) {
  if (!parts.has_turns() && std::ranges::none_of(parts.answers, &Json::is_array)) return;
  if (parts.prompt.is_string()) parts.prompt = Json::List({ChatTurn("user", parts.prompt)});
  for (Json& answer : parts.answers) {
    if (answer.is_string()) answer = Json::List({ChatTurn("assistant", answer)});
  }
}

}  // namespace

bool WantsPairs(std::string_view objective) {
  return objective == "dpo" || objective == "orpo" || objective == "reward" || objective == "cpo" ||
         objective == "ipo" || objective == "simpo";
}

bool WantsPrompts(std::string_view objective) {
  return objective == "grpo" || objective == "rloo" || objective == "ppo" || objective == "gdpo";
}

Json RowParts::Conversation(const Json& answer) const {
  Json conversation = variables, turns = prompt;
  for (const Json& turn : answer.items()) turns.Push(turn);
  conversation.Set("messages", std::move(turns));
  return conversation;
}

absl::StatusOr<RowReader> RowReader::Create(const SampleRules& rules) {
  const DataSet& data = rules.data;
  RowReader reader;
  reader.names_ = data.fields;
  reader.objective_ = rules.objective;
  reader.is_trls_ = rules["trainer"] == "trl";
  if (data.format) {
    reader.format_ = ChatFormatNamed(*data.format);
    reader.is_plain_ = data.format == "text";
    if (!reader.format_ && !reader.is_plain_) {
      return InvalidError("format: ", NotOneOf(*data.format, Split(kRowFormats, ' ')));
    }
  }
  const std::string text = data.text_template.value_or("");
  if (text.find('{') == std::string::npos) {
    reader.field_ = text;
  } else {
    ASSIGN_OR_RETURN(reader.template_, At("template", TextTemplate::Parse(text)));
  }
  return reader;
}

bool RowReader::Uses(std::string_view field) const {
  if (template_ && !format_) return template_->Uses(field);
  if (field == field_) return true;
  const auto holds_text = [&](const auto& pair) {
    return pair.first == field || pair.second == field;
  };
  const bool is_preference = field == "chosen" || field == "rejected" || field == "label";
  return (!is_plain_ && (is_preference || IsConversationField(field, names_))) ||
         (!is_told() && std::ranges::any_of(kUsualTextFields, holds_text));
}

std::optional<ChatFormat> RowReader::FormatOf(const Json& row) const {
  if (format_) return format_;
  return names_["messages"].is_string() ? ChatFormat::kMessages : RecogniseChatFormat(row);
}

RowKind RowReader::KindOf(const Json& row) const {
  if (is_plain_ || (template_ && !format_)) return RowKind::kText;
  const std::optional<ChatFormat> format = FormatOf(row);
  const auto has = [&](std::string_view ours) { return !Field(row, ours).is_null(); };
  if (WantsPrompts(objective_)) return RowKind::kPrompt;
  if (WantsPairs(objective_)) return RowKind::kPair;
  if (objective_ == "kto") return has("chosen") ? RowKind::kPair : RowKind::kUnpaired;
  // TRL's configs name the field "text" even for data that has only messages, which it prefers.
  const bool outranks_text = format_ || (is_trls_ && format && format != ChatFormat::kAlpaca);
  if (!outranks_text && row[field_.empty() ? "text" : field_].is_string()) return RowKind::kText;
  if (objective_.empty() && has("chosen") && has("rejected")) return RowKind::kPair;
  if (format != ChatFormat::kPromptCompletion && format) return RowKind::kConversation;
  if (format)
    return objective_.empty() && Field(row, "label").is_bool() ? RowKind::kUnpaired
                                                               : RowKind::kCompletion;
  const bool is_prompt =
      objective_.empty() && field_.empty() && has("prompt") && row.Find("completion") == nullptr;
  return is_prompt ? RowKind::kPrompt : RowKind::kText;
}

std::string_view RowReader::QuotedField(const Json& row) const {
  for (const std::string_view field :
       {NameOf("messages"), std::string_view("conversations"), NameOf("prompt"),
        NameOf("completion"), NameOf("chosen"), NameOf("rejected")}) {
    const std::string_view text = Trim(TextOr(row[field]));
    if (!text.starts_with('[') || !text.ends_with(']')) continue;
    const std::string_view rest = Trim(Trim(text.substr(1)).substr(1));  // Past the first brace.
    for (const std::string_view key : {"role", "content", "from", "value"}) {
      if (rest.size() > key.size() + 1 && rest.substr(1).starts_with(key) &&
          rest[key.size() + 1] == rest[0])
        return field;
    }
  }
  return "";
}

absl::StatusOr<Json> RowReader::Part(const Json& row, std::string_view ours) const {
  const Json& value = Field(row, ours);
  if (value.is_string()) return value;
  const std::string place = Cat("the field ", Quote(NameOf(ours)));
  if (value.is_object()) return At(place, NormaliseTurns(Json::List({value}), names_, is_trls_));
  if (!value.items().empty()) return At(place, NormaliseTurns(value, names_, is_trls_));
  return InvalidError(place, value.is_null()
                                 ? " is missing"
                                 : Cat(" is ", Describe(value), ", with no text or turns"));
}

absl::StatusOr<Json> RowReader::Turns(const Json& row, bool lacks_answer) const {
  const ChatFormat format = FormatOf(row).value_or(ChatFormat::kAlpaca);
  if (is_trls_ && format != ChatFormat::kAlpaca) {
    const std::string_view field =
        format == ChatFormat::kShareGpt ? "conversations" : NameOf("messages");
    if (row[field].items().empty())
      return InvalidError("the field ", Quote(field),
                          row[field].is_string() ? " is text, and TRL needs" : " is not",
                          " a list of turns");
    return NormaliseTurns(row[field], names_, true);
  }
  if (format != ChatFormat::kAlpaca || !lacks_answer) return TurnsOfRow(row, format, names_);
  Json answered = row;
  answered.Set(NameOf("output"), "");
  ASSIGN_OR_RETURN(Json turns, TurnsOfRow(answered, format, names_));
  turns.mutable_items().pop_back();
  return turns;
}

absl::Status RowReader::ReadPair(const Json& row, RowParts& parts) const {
  for (const char* side : {"chosen", "rejected"}) {
    ASSIGN_OR_RETURN(parts.answers.emplace_back(), Part(row, side));
  }
  const Json::Array& chosen = parts.answers[0].items();
  // Many sets repeat their prompt, as a text or as messages, beside two whole conversations.
  const bool is_whole =
      !chosen.empty() && chosen[0]["role"] != "assistant" && !Field(row, "prompt").is_array();
  if (!is_whole && !Field(row, "prompt").is_null()) {
    ASSIGN_OR_RETURN(parts.prompt, Part(row, "prompt"));
  } else if (!is_whole && (FormatOf(row) || !Field(row, "instruction").is_null())) {
    ASSIGN_OR_RETURN(parts.prompt, Turns(row, true));
  } else {
    MakeAlike(parts);
    SplitOffPrompt(parts);
  }
  return absl::OkStatus();
}

absl::StatusOr<RowParts> RowReader::Parts(const Json& row, RowKind kind) const {
  RowParts parts;
  RETURN_IF_ERROR(AddRowVariables(row, names_, parts.variables));
  const bool has_prompt = !Field(row, "prompt").is_null() || !FormatOf(row);
  if (kind == RowKind::kPair) {
    RETURN_IF_ERROR(ReadPair(row, parts));
  } else if (kind == RowKind::kConversation || (kind != RowKind::kCompletion && !has_prompt)) {
    ASSIGN_OR_RETURN(parts.prompt, Turns(row, kind == RowKind::kPrompt));
    Json::Array& turns = parts.prompt.mutable_items();
    if (kind != RowKind::kConversation && turns.back()["role"] == "assistant") {
      if (kind == RowKind::kUnpaired) parts.answers.push_back(Json::List({turns.back()}));
      turns.pop_back();
    }
  } else {
    ASSIGN_OR_RETURN(parts.prompt, Part(row, "prompt"));
  }
  if (parts.answers.empty() && (kind == RowKind::kCompletion || kind == RowKind::kUnpaired)) {
    ASSIGN_OR_RETURN(parts.answers.emplace_back(), Part(row, "completion"));
  }
  MakeAlike(parts);
  return parts;
}

absl::StatusOr<std::string_view> RowReader::Text(const Json& row, std::string& storage) const {
  if (const RowKind kind = KindOf(row); kind != RowKind::kText) {
    ASSIGN_OR_RETURN(RowParts parts, Parts(row, kind));
    storage.clear();
    parts.answers.insert(parts.answers.begin(), std::move(parts.prompt));
    for (const Json& part : parts.answers) {
      storage.append(TextOr(part));
      for (const Json& turn : part.items())
        storage.append(storage.empty() ? "" : "\n").append(SpokenText(turn));
    }
    return storage;
  }
  if (template_) {
    ASSIGN_OR_RETURN(storage, template_->Render(row));
    return storage;
  }
  if (!field_.empty()) {
    if (row[field_].is_string()) return row[field_].as_string();
    return InvalidError("the row has no text in the field ", Quote(field_));
  }
  for (const auto& [first, second] : kUsualTextFields) {
    if (!row[first].is_string()) continue;
    if (second.empty()) return row[first].as_string();
    if (row[second].is_string()) return storage = row[first].as_string() + row[second].as_string();
  }
  if (!Field(row, "chosen").is_null())
    return InvalidError("the row is a preference pair, and the objective is ", objective_);
  RETURN_IF_ERROR(CheckNoNullLayout(row));
  return InvalidError("the row has no input_ids, text or messages; name its fields in a template, ",
                      "as in \"{question} {answer}\"");
}

}  // namespace trainyard
