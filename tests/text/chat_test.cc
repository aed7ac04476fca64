#include "lib/base/environment.h"
#include "lib/formats/table/record_source.h"
#include "lib/io/local_file_system.h"
#include "lib/text/chat/chat_template.h"
#include "lib/text/chat/conversation.h"
#include "tests/support/json.h"
#include "tests/support/memory_file_system.h"

namespace trainyard {
namespace {

Json LossMask(const ChatSample& sample) {
  Json::Array mask(sample.ids.size(), 0);
  for (const TokenSpan& answer : sample.answers)
    std::fill(mask.begin() + answer.begin, mask.begin() + answer.end, 1);
  return mask;
}

void CheckChatCase(const ChatTemplate& chat, const Json& known) {
  const Json& conversation = known["conversation"];
  INFO(conversation);
  if (conversation["messages"].items().back()["role"] == "user") {
    Json asked = conversation;
    const absl::StatusOr<std::string> prompt = chat.Render(asked, true);
    INFO(Outcome(prompt));
    CHECK((prompt.ok() ? Json(*prompt) : Json()) == known["text"]);
    return;
  }
  const absl::StatusOr<ChatSample> sample = chat.Encode(conversation);
  INFO(Outcome(sample));
  CHECK((sample.ok() ? Json(sample->text) : Json()) == known["text"]);
  if (!sample.ok() || known["text"] != sample->text) return;
  CHECK(Json::ListOf(sample->ids) == known["ids"]);
  if (known["mask"].is_array()) CHECK(LossMask(*sample) == known["mask"]);
}

void CheckTemplatesAgainstTransformers(const std::string& answers) {
  LocalFileSystem files;
  const std::unique_ptr<Tokenizer> tokenizer =
      Must(LoadTokenizer(files, "testdata/tokenizers/llama3.json"));
  const std::unique_ptr<RecordSource> rows = Must(OpenRecords(files, answers));
  int templates = 0;
  for (; const std::optional<Json> row = Must(rows->Next()); ++templates) {
    INFO((*row)["template"]);
    const absl::StatusOr<ChatTemplate> chat =
        ChatTemplate::Load(files, *tokenizer, (*row)["template"].as_string());
    CHECK(Outcome(chat) == "ok");
    for (const Json& known : chat.ok() ? (*row)["cases"].items() : Json::Array())
      CheckChatCase(*chat, known);
  }
  CHECK(templates >= 3);
}

std::string JinjaOutcome(std::string_view source) {
  const absl::StatusOr<JinjaTemplate> parsed = JinjaTemplate::Parse(source, "t");
  return parsed.ok() ? Outcome(parsed->Render(Json::Object())) : Outcome(parsed);
}

// A folder with our tokenizer and this template.
struct ChatFolder {
  explicit ChatFolder(const std::string& source) {
    files.CopyIn("testdata/tokenizers/llama3.json", "m/tokenizer.json");
    files.Put("m/tokenizer_config.json", ToJsonText(Json::Object({{"chat_template", source}})));
    tokenizer = Must(LoadTokenizer(files, "m"));
    chat = Must(ChatTemplate::Load(files, *tokenizer));
  }
  Json Answers(std::string_view conversation) const {
    const ChatSample sample = Must(chat->Encode(JsonOf(conversation)));
    Json found = Json::List();
    for (const TokenSpan& answer : sample.answers) {
      const auto ids = std::span(sample.ids).subspan(answer.begin, answer.end - answer.begin);
      found.Push(tokenizer->Decode(ids, Tokenizer::DecodeStyle::kEverything));
    }
    return found;
  }

  MemoryFileSystem files;
  std::unique_ptr<Tokenizer> tokenizer;
  std::optional<ChatTemplate> chat;
};

}  // namespace

TEST_CASE("text, ids and masks equal those of apply_chat_template", "[chat]") {
  CheckTemplatesAgainstTransformers("testdata/chat/answers.jsonl");
}

TEST_CASE("they do so for published templates too", "[.published-templates]") {
  CheckTemplatesAgainstTransformers(Variable("CHAT_ANSWERS"));  // From tests/integration.
}

TEST_CASE("answers are found in a template that does not mark them", "[chat]") {
  // The system turn moves into the last question, so no earlier rendering is a prefix of this one.
  const ChatFolder moving(
      "{% for m in messages[1:] %}{% if m.role == 'user' %}Q: {{ messages[0].content if "
      "loop.revindex == 2 }}"
      "{{ m.content }} A:\n{% else %}{{ m.content | trim }}{{ eos_token }}{% endif %}{% endfor %}");
  constexpr std::string_view kTurns = R"({"messages":[{"role":"system","content":"S"},
      {"role":"user","content":"A"},{"role":"assistant","content":" A "},
      {"role":"user","content":"B"},{"role":"assistant","content":""}]})";
  CHECK(moving.Answers(kTurns) == JsonOf(R"(["A<|endoftext|>","<|endoftext|>"])"));
  const ChatFolder endless("{% for m in messages %}{{ m.role }}\n{{ m.content }}\n\n{% endfor %}");
  CHECK(endless.Answers(kTurns).items()[0] == " A");
}

// Expected values are from Jinja 3.1.6.
TEST_CASE("text is filled in by format and by the percent sign", "[chat]") {
  const auto text = [](std::string_view source) {
    return Must(Must(JinjaTemplate::Parse(source, "t")).Render(Json::Object())).text;
  };
  CHECK(text("{{ '%s is %d%%' | format('a', 7.9) }}") == "a is 7%");
  CHECK(text("{{ '%(b)s %(a)05.1f' | format(a=2.25, b=[1, 'x']) }}") == "[1, 'x'] 002.2");
  CHECK(text("{{ '%-4s|%4.1s|' % ('é', 'ñu') }}") == "é   |   ñ|");
  CHECK(text("{{ '%+.2e %g %03i' % (12345, 1e-5, true) }}") == "+1.23e+04 1e-05 001");
  CHECK(text("{{ '%s %s' % (none, 1.0) ~ '%s' % [1] }}") == "None 1.0[1]");
  CHECK(JinjaOutcome("{{ '%s %s' | format(1) }}").find("no value is given for \"%s\"") !=
        std::string::npos);
  CHECK(JinjaOutcome("{{ '%s' % (1, 2) }}").find("fewer placeholders than values") !=
        std::string::npos);
  CHECK(JinjaOutcome("{{ '%d' % 'a' }}").find("%d cannot write this ") != std::string::npos);
  CHECK(JinjaOutcome("{{ '%9999d' % 1 }}").find("is not supported") != std::string::npos);
}

TEST_CASE("what is not supported is refused by name and position", "[chat]") {
  CHECK(JinjaOutcome("a\n {% include 'x' %}") == "t:2:5: the tag \"include\" is not supported");
  CHECK(JinjaOutcome("{{ 'a' | wordwrap }}") == "t:1:10: the filter \"wordwrap\" is not supported");
  CHECK(JinjaOutcome("{{ open('x') }}").ends_with("the function \"open\" is not supported"));
  CHECK(JinjaOutcome("{% if x %}") == "t:1:11: expected {% endif %}, found the end");
  CHECK(JinjaOutcome("{{ x.y }}").ends_with("\"x\" is undefined"));
}

TEST_CASE("a template cannot run or grow without end", "[chat]") {
  CHECK(JinjaOutcome(
            "{% set r = range(9999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}")
            .ends_with("steps"));
  CHECK(JinjaOutcome("{{ 'abcdefgh' * 9999 * 9999 }}").ends_with("MiB of values"));
  CHECK(JinjaOutcome("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}").ends_with("too deeply"));
  CHECK(
      JinjaOutcome("{% set n = namespace() %}{% set n.a = [n] %}{{ n }}").ends_with("too deeply"));
  CHECK(JinjaOutcome("{{" + std::string(5000, '(') + "}}").ends_with("too deeply"));
}

TEST_CASE("each layout gives the same conversation", "[chat]") {
  const Json want =
      JsonOf(R"({"messages":[{"role":"system","content":"S"},{"role":"user","content":"Q\nI"},
                                           {"role":"assistant","content":"A"}]})")["messages"];
  for (const char* text :
       {R"({"system":"S","instruction":"Q","input":"I","output":"A"})",
        R"({"system":"S","prompt":"Q\nI","completion":[{"role":"assistant","content":"A"}]})",
        R"({"conversations":[{"from":"system","value":"S"},{"from":"human","value":"Q\nI"},
                                                {"from":"gpt","value":"A","weight":null}]})"}) {
    CHECK(Must(TurnsOfRow(JsonOf(text), RecogniseChatFormat(JsonOf(text)).value())) == want);
  }
  CHECK(Must(TurnsOfRow(
            JsonOf(R"({"s":"S","d":[{"role":"user","t":"Q\nI"},{"role":"bot","t":"A"}]})"),
            ChatFormat::kMessages,
            JsonOf(R"({"messages":"d","content":"t","assistant":"bot","system_prompt":"s"})"))) ==
        want);
  CHECK(Outcome(TurnsOfRow(JsonOf(R"({"messages":[{"role":"user"}]})"), ChatFormat::kMessages)) ==
        "turn 1: needs text for \"role\" and \"content\"");
}

}  // namespace trainyard
