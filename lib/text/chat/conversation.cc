#include "lib/text/chat/conversation.h"

#include <algorithm>

#include "lib/json/parse.h"

namespace trainyard {
namespace {

// The name that this data has for one of ours.
std::string_view Renamed(const Json& names, std::string_view ours, std::string_view usual) {
  return names[ours].is_string() ? std::string_view(names[ours].as_string()) : usual;
}

const Json& NamedField(const Json& row, const Json& names, std::string_view ours) {
  return row[Renamed(names, ours, ours)];
}

std::string RoleOf(const std::string& given, const Json& names) {
  for (const char* role : {"user", "assistant", "system", "tool"}) {
    if (names[role] == given) return role;
  }
  if (names["function_call"] == given) return "function_call";
  return given == "human"         ? "user"
         : given == "gpt"         ? "assistant"
         : given == "observation" ? "tool"
                                  : given;
}

// ShareGPT writes a turn's calls as JSON text: one {"name", "arguments"}, or a list.
absl::Status MakeToolCalls(Json& turn) {
  const Json given = Unquoted(turn["content"]);
  Json calls = Json::List();
  for (const Json& call : AsList(given)) {
    if (!call["name"].is_string()) return InvalidError("a function_call needs JSON with a name");
    calls.Push(Json::Object({{"type", "function"}, {"function", call}}));
  }
  turn.Set("role", "assistant");
  turn.Set("content", "");
  turn.Set("tool_calls", std::move(calls));
  return absl::OkStatus();
}

absl::StatusOr<Json> NormaliseTurn(const Json& turn, const Json& names, bool keeps_roles) {
  const bool is_sharegpt = turn.Find("role") == nullptr && turn.Find("from") != nullptr;
  const std::string_view role_key = Renamed(names, "role", is_sharegpt ? "from" : "role");
  const std::string_view content_key = Renamed(names, "content", is_sharegpt ? "value" : "content");
  const Json &role = turn[role_key], &content = turn[content_key];
  const bool is_result = content.is_object() && role == "tool";
  if (!role.is_string() ||
      (!content.is_string() && !content.is_array() && !is_result && turn["tool_calls"].is_null())) {
    return InvalidError("needs text for ", Quote(role_key), " and ", Quote(content_key));
  }
  Json one = ChatTurn(keeps_roles ? role.as_string() : RoleOf(role.as_string(), names), content);
  if (content.is_null()) one.Erase("content");
  for (const auto& [key, value] : turn.members()) {
    // transformers drops nulls, which tables fill in for the keys that only other turns have.
    if (key == role_key || key == content_key || value.is_null() || one.Find(key) != nullptr)
      continue;
    one.Set(key, value);
  }
  // transformers gives a thought both of the names that templates look for.
  for (const char* key : {"reasoning_content", "thinking", "reasoning"}) {
    if (turn[key].is_null()) continue;
    one.Set("reasoning_content", turn[key]);
    if (turn["thinking"].is_null()) one.Set("thinking", turn[key]);
    break;
  }
  if (!keeps_roles && one["role"] == "function_call") RETURN_IF_ERROR(MakeToolCalls(one));
  return one;
}

absl::Status AppendTurns(const Json& row, const Json& names, std::string_view field,
                         std::string_view role, Json& turns) {
  const Json& value = NamedField(row, names, field);
  if (value.is_string()) {
    turns.Push(ChatTurn(role, value));
    return absl::OkStatus();
  }
  const std::string place = Cat("the field ", Quote(Renamed(names, field, field)));
  if (!value.is_array())
    return InvalidError(
        place, value.is_null() ? " is missing" : Cat(" is ", Describe(value), ", not text"));
  ASSIGN_OR_RETURN(Json more, At(place, NormaliseTurns(value, names)));
  for (Json& turn : more.mutable_items()) turns.Push(std::move(turn));
  return absl::OkStatus();
}

absl::Status AppendAlpacaTurns(const Json& row, const Json& names, Json& turns) {
  for (const Json& pair : NamedField(row, names, "history").items()) {
    if (pair.items().size() != 2)
      return InvalidError("the field \"history\" is not a list of pairs");
    turns.Push(ChatTurn("user", pair.items()[0]));
    turns.Push(ChatTurn("assistant", pair.items()[1]));
  }
  RETURN_IF_ERROR(AppendTurns(row, names, "instruction", "user", turns));
  const Json& input = NamedField(row, names, "input");
  if (input.is_string() && input != "" && !turns.items().empty() &&
      turns.items().back()["content"].is_string()) {
    Json& content = turns.mutable_items().back().Slot("content");
    content = Cat(content.as_string(), content == "" ? "" : "\n", input.as_string());
  }
  return AppendTurns(row, names, "output", "assistant", turns);
}

}  // namespace

Json ChatTurn(std::string_view role, Json content) {
  Json::Members members;
  members.reserve(2);
  members.emplace_back("role", role);
  members.emplace_back("content", std::move(content));
  return Json::Object(std::move(members));
}

std::string SpokenText(const Json& turn) {
  std::string text = turn["content"].is_string() ? turn["content"].as_string() : "";
  for (const Json& part : turn["content"].items()) {
    if (part["text"].is_string()) text += part["text"].as_string();
  }
  return text;
}

bool IsConversationField(std::string_view field, const Json& names) {
  constexpr std::string_view kFields[] = {
      "messages", "conversations", "prompt", "completion", "instruction",         "input",
      "output",   "history",       "system", "tools",      "chat_template_kwargs"};
  return std::ranges::count(kFields, field) > 0 ||
         std::ranges::count(names.members(), Json(field), &Json::Member::second) > 0;
}

std::optional<ChatFormat> ChatFormatNamed(std::string_view name) {
  if (name == "messages") return ChatFormat::kMessages;
  if (name == "sharegpt") return ChatFormat::kShareGpt;
  if (name == "prompt_completion") return ChatFormat::kPromptCompletion;
  return name == "alpaca" ? std::optional(ChatFormat::kAlpaca) : std::nullopt;
}

std::optional<ChatFormat> RecogniseChatFormat(const Json& row) {
  const auto has = [&](std::string_view field) { return !row[field].is_null(); };
  if (has("messages")) return ChatFormat::kMessages;
  if (has("conversations")) return ChatFormat::kShareGpt;
  if (has("prompt") && has("completion")) return ChatFormat::kPromptCompletion;
  return has("instruction") && has("output") ? std::optional(ChatFormat::kAlpaca) : std::nullopt;
}

absl::Status CheckNoNullLayout(const Json& row) {
  for (const char* field : {"messages", "conversations", "prompt", "completion", "instruction",
                            "output", "text", "input_ids"}) {
    if (row.Find(field) != nullptr && row[field].is_null())
      return InvalidError("the field ", Quote(field), " is null");
  }
  return absl::OkStatus();
}

Json Unquoted(const Json& value) {
  const std::string_view text = Trim(TextOr(value));
  return text.starts_with('[') || text.starts_with('{') ? ParseJson(text, "").value_or(value)
                                                        : value;
}

absl::StatusOr<Json> NormaliseTurns(const Json& turns, const Json& names, bool keeps_roles) {
  Json normal = Json::List();
  normal.mutable_items().reserve(turns.items().size());
  for (const Json& turn : turns.items()) {
    absl::StatusOr<Json> one = turn.is_string() ? NormaliseTurn(Unquoted(turn), names, keeps_roles)
                                                : NormaliseTurn(turn, names, keeps_roles);
    if (!one.ok())
      return InvalidError("turn ", normal.items().size() + 1, ": ", one.status().message());
    normal.Push(*std::move(one));
  }
  return normal;
}

absl::Status AddRowVariables(const Json& row, const Json& names, Json& conversation) {
  if (const Json& given = NamedField(row, names, "tools"); !given.is_null() && given != "") {
    Json tools = Unquoted(given);
    if (!tools.is_array()) return InvalidError("the tools are ", Describe(tools), ", not a list");
    for (Json& tool : tools.mutable_items()) {
      if (tool.is_string()) tool = Unquoted(tool);
    }
    if (!tools.items().empty()) conversation.Set("tools", std::move(tools));
  }
  const Json variables = Unquoted(row["chat_template_kwargs"]);
  if (!variables.is_null() && variables != "" && !variables.is_object())
    return InvalidError("chat_template_kwargs is ", Describe(variables), ", not an object");
  for (const auto& [key, value] : variables.members()) {
    if (key != "messages") conversation.Set(key, value);
  }
  return absl::OkStatus();
}

absl::StatusOr<Json> TurnsOfRow(const Json& row, ChatFormat format, const Json& names) {
  Json turns = Json::List();
  if (format == ChatFormat::kAlpaca) {
    RETURN_IF_ERROR(AppendAlpacaTurns(row, names, turns));
  } else if (format == ChatFormat::kPromptCompletion) {
    RETURN_IF_ERROR(AppendTurns(row, names, "prompt", "user", turns));
    RETURN_IF_ERROR(AppendTurns(row, names, "completion", "assistant", turns));
  } else {
    const std::string_view field =
        Renamed(names, "messages", format == ChatFormat::kShareGpt ? "conversations" : "messages");
    ASSIGN_OR_RETURN(turns, row[field].is_string() ? NormaliseTurns(Unquoted(row[field]), names)
                                                   : NormaliseTurns(row[field], names));
    if (turns.items().empty())
      return InvalidError("the field ", Quote(field), " is not a list of turns");
  }
  if (turns.items().empty()) return InvalidError("the conversation has no turns");
  const Json& system = row[Renamed(names, "system_prompt", "system")];
  if (system.is_string() && system != "" && turns.items()[0]["role"] != "system") {
    turns.mutable_items().insert(turns.items().begin(), ChatTurn("system", system));
  }
  return turns;
}

}  // namespace trainyard
