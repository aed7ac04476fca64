#pragma once

// The layouts that fine-tuning data comes in, as transformers' list of {"role", "content"} turns.

#include <optional>
#include <string_view>

#include "lib/base/status.h"
#include "lib/json/json.h"

namespace trainyard {

enum class ChatFormat {
  kMessages,          // messages: [{role, content}]
  kShareGpt,          // conversations: [{from, value}], with human and gpt for roles
  kPromptCompletion,  // prompt, completion: texts, or lists of turns
  kAlpaca,            // instruction, input, output, history
};

// What data.format may be. All but the first name a ChatFormat.
inline constexpr std::string_view kRowFormats = "text messages sharegpt prompt_completion alpaca";
std::optional<ChatFormat> ChatFormatNamed(std::string_view name);

// By a row's fields; nullopt if it is no conversation.
std::optional<ChatFormat> RecogniseChatFormat(const Json& row);
// For a row that has no layout: an error that names the field, if that is because one is null.
absl::Status CheckNoNullLayout(const Json& row);

// A row's turns, as NormaliseTurns gives them. A "system" field becomes the first.
//
// `names` may give other names for the layout's fields, a turn's keys or its roles, as in
// {"messages": "dialogue", "content": "text", "assistant": "bot"}; "system_prompt" renames the
// field and "system" the role. Errors name no place.
absl::StatusOr<Json> TurnsOfRow(const Json& row, ChatFormat format, const Json& names = {});

// Adds the row's "tools", if it has any, and what is in its "chat_template_kwargs".
absl::Status AddRowVariables(const Json& row, const Json& names, Json& conversation);

// Whether those two may look at a row's field of this name.
bool IsConversationField(std::string_view field, const Json& names = {});

Json ChatTurn(std::string_view role, Json content);

// A turn's content, or if that is a list of parts, their text.
std::string SpokenText(const Json& turn);

// `value`, or if that is text which holds a JSON list or object, what it holds. So a CSV cell has a
// list, and so do the JSON columns of datasets.
Json Unquoted(const Json& value);

// A list of turns in either of the first two layouts, in transformers' form. ShareGPT's roles get
// transformers' names, and its function_call becomes an assistant's tool_calls, unless
// `keeps_roles`.
absl::StatusOr<Json> NormaliseTurns(const Json& turns, const Json& names = {},
                                    bool keeps_roles = false);

}  // namespace trainyard
