#include "lib/loader/wording.h"

#include "lib/base/hash.h"
#include "lib/base/utf8.h"
#include "lib/json/write.h"

namespace trainyard {

uint64_t WordingOf(const RowReader& reader, const Json& row) {
  std::string said, storage;
  const auto add = [&](std::string_view text) {
    while (!text.empty()) said += TakePythonWord(text);
  };
  const RowKind kind = reader.KindOf(row);
  const RowParts parts =
      kind == RowKind::kText ? RowParts() : reader.Parts(row, kind).value_or(RowParts());
  if (!parts.has_turns()) {
    add(reader.Text(row, storage).value_or(""));
  } else {
    const Json conversation = parts.Conversation(parts.answers.empty() ? Json() : parts.answers[0]);
    for (const Json& turn : conversation["messages"].items()) {
      if (turn["role"] == "system" || turn["role"] == "developer") continue;
      add(SpokenText(turn));
      for (const Json& call : turn["tool_calls"].items())
        add(ToJsonText(call["function"].is_null() ? call : call["function"]));
    }
  }
  return said.empty() ? 0 : Hash64(said);
}

}  // namespace trainyard
