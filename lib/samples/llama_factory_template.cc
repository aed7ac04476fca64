#include "lib/samples/llama_factory_template.h"

#include <algorithm>

#include "lib/json/parse.h"
#include "lib/json/yaml.h"
#include "lib/samples/special_tokens.h"

namespace trainyard {
namespace {

constexpr std::string_view kFactoryYaml =
#include "lib/samples/llama_factory.yaml.inc"
    ;
constexpr std::string_view kThinkStart = "<think>\n", kThinkEnd = "\n</think>\n\n";

const Json& FactoryTable() {
  static const Json table = ParseYaml(kFactoryYaml, "llama_factory.yaml")->at(0);
  return table;
}

// The first stretch from `open` through `close`; empty if there is none.
std::string_view FindBlock(std::string_view text, std::string_view open, std::string_view close) {
  const size_t begin = text.find(open);
  const size_t end =
      begin == std::string_view::npos ? begin : text.find(close, begin + open.size());
  return end == std::string_view::npos ? "" : text.substr(begin, end + close.size() - begin);
}

std::string WithoutThoughts(std::string_view text) {
  std::string rest;
  for (std::string_view block; !(block = FindBlock(text, kThinkStart, kThinkEnd)).empty();) {
    rest.append(text.data(), block.data());
    text.remove_prefix(block.data() + block.size() - text.data());
  }
  rest += text;
  return rest.erase(0, rest.find_first_not_of('\n'));
}

// With no template named, it takes one apart from what the model's own writes for a few turns.
absl::StatusOr<Json> FormOfModel(const Tokenizer& tokenizer, const ChatTemplate& chat) {
  std::vector<Token> none;
  RETURN_IF_ERROR(tokenizer.EncodeWithSpecials("", none));
  const std::string start = tokenizer.Decode(none, Tokenizer::DecodeStyle::kEverything);
  const auto render = [&](Json::Array turns, bool prompts) -> absl::StatusOr<std::string> {
    Json conversation = Json::Object({{"messages", std::move(turns)}});
    ASSIGN_OR_RETURN(std::string text, chat.Render(conversation, prompts));
    return text.erase(0, start.size());
  };
  ASSIGN_OR_RETURN(const std::string system, render({ChatTurn("system", "@")}, false));
  ASSIGN_OR_RETURN(const std::string bare,
                   render({ChatTurn("system", ""), ChatTurn("user", "@")}, true));
  ASSIGN_OR_RETURN(std::string user, render({ChatTurn("user", "@")}, true));
  ASSIGN_OR_RETURN(std::string answer,
                   render({ChatTurn("user", "@"), ChatTurn("assistant", "@")}, false));
  const bool thinks = answer.erase(0, user.size()).find("<think>") != std::string::npos;
  answer = ReplaceAll(ReplaceAll(answer, "<think>", ""), "</think>", "");
  std::string usual;
  if (user.size() > bare.size()) {
    for (size_t i = 0, j = 0; i < bare.size() && j < user.size(); ++j)
      bare[i] == user[j] ? void(++i) : usual.push_back(user[j]);
    user.erase(0, system.size() + usual.size() - 1);
  }
  return Json::Object({{"start", Json::List({start})},
                       {"system", Json::List({system})},
                       {"user", Json::List({user})},
                       {"assistant", Json::List({answer.erase(0, answer.find_first_not_of('\n'))})},
                       {"default_system", usual},
                       {"thinks", thinks}});
}

}  // namespace

std::pair<std::string, std::string> SplitFunctionTurn(const std::string& content) {
  constexpr std::string_view kOpen = "<tool_call>", kClose = "</tool_call>";
  if (const std::string_view call = FindBlock(content, kOpen, kClose); !call.empty())
    return {std::string(call.substr(kOpen.size(), call.size() - kOpen.size() - kClose.size())),
            ReplaceAll(content, call, "")};
  const std::string_view thought = FindBlock(content, kThinkStart, kThinkEnd);
  return {thought.empty() ? content : ReplaceAll(content, thought, ""), std::string(thought)};
}

absl::StatusOr<std::optional<FactoryTemplate>> FactoryTemplate::Create(SampleTools& tools) {
  const SampleRules& rules = tools.rules;
  FactoryTemplate made(tools);
  Json& form = made.form_ = FactoryTable()["templates"][TextOr(rules["template"], "empty")];
  Json added = Json::List();
  for (const std::string_view key : {"add_tokens", "add_special_tokens"}) {
    for (const std::string_view token : Split(TextOr(rules[key]), ',')) {
      if (!Trim(token).empty())
        added.Push(Json::Object({{"content", Trim(token)}, {"special", key != "add_tokens"}}));
    }
  }
  RETURN_IF_ERROR(tools.ChangeTokenizer(
      Json::Object({{"new_tokens", added},
                    {"eos_token", form["end"]},
                    {"stop_tokens", form["specials"]},
                    {"split_special_tokens", rules["split_special_tokens"] == true}})));
  if (form.is_null()) return std::nullopt;
  if (rules["template"].is_null() && tools.tokenizer != nullptr && rules.objective != "pretrain") {
    ASSIGN_OR_RETURN(const ChatTemplate* chat, tools.Chat());
    if (chat != nullptr) {
      ASSIGN_OR_RETURN(form, FormOfModel(*tools.tokenizer, *chat));
    }
  }
  const Json ended = Json::List({"@", "EOS"});
  for (const auto& [key, usual] : {std::pair("system", Json::List({"@"})),
                                   {"user", Json::List({"@"})},
                                   {"assistant", ended}}) {
    if (form[key].is_null()) form.Set(key, usual);
  }
  if (form["observation"].is_null()) form.Set("observation", form["user"]);
  if (form["function"].is_null()) form.Set("function", form["assistant"]);
  if (rules["tool_format"].is_string()) form.Set("function", ended);
  if (rules["default_system"].is_string()) form.Set("default_system", rules["default_system"]);
  const Json& format = FactoryTable()["tool_formats"][TextOr(rules["tool_format"],
                                                             TextOr(form["tools"], "default"))];
  if (format.is_null()) return std::nullopt;
  ASSIGN_OR_RETURN(made.tools_format_, JinjaTemplate::Parse(TextOr(format["tools"]), "the tools"));
  ASSIGN_OR_RETURN(made.calls_format_, JinjaTemplate::Parse(TextOr(format["calls"]), "a call"));
  return made;
}

std::string FactoryTemplate::DocumentEnd() const {
  return form_["document_end"].is_string() ? form_["document_end"].as_string()
                                           : WithEndText(*tools_->tokenizer, "");
}

absl::Status FactoryTemplate::Append(std::string_view role, std::string_view content,
                                     std::vector<Token>& ids) const {
  const Tokenizer& tokenizer = *tools_->tokenizer;
  for (const Json& slot : form_[role].items()) {
    if (slot == "BOS" || slot == "EOS") {
      if (const auto id = slot == "BOS" ? tokenizer.specials().bos : tokenizer.specials().eos)
        ids.push_back(*id);
      continue;
    }
    std::string text = slot.as_string();
    if (const size_t at = text.rfind('@'); at != std::string::npos) text.replace(at, 1, content);
    RETURN_IF_ERROR(tokenizer.Encode(text, ids));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> FactoryTemplate::CallsText(const std::string& content) const {
  const auto [json, said] = SplitFunctionTurn(content);
  ASSIGN_OR_RETURN(const Json given, ParseJson(json, "a function's turn"));
  Json variables;
  for (const Json& call : AsList(given)) {
    if (!call["name"].is_string() || call.Find("arguments") == nullptr)
      return InvalidError("a call needs a name and arguments");
    variables.Slot("calls").Push(
        Json::Object({{"name", call["name"]}, {"arguments", call["arguments"]}}));
  }
  ASSIGN_OR_RETURN(const Rendering calls, calls_format_.Render(variables));
  return said + calls.text;
}

absl::StatusOr<std::string> FactoryTemplate::SystemText(const FactoryChat& chat) const {
  const std::string system =
      chat.system.empty() ? std::string(TextOr(form_["default_system"])) : chat.system;
  if (chat.tools.items().empty()) return system;
  Json variables = Json::Object({{"tools", chat.tools}});
  for (const Json& tool : chat.tools.items())
    variables.Slot("wrapped").Push(tool["type"] == "function"
                                       ? tool
                                       : Json::Object({{"type", "function"}, {"function", tool}}));
  ASSIGN_OR_RETURN(const Rendering listed, tools_format_.Render(variables));
  return system + listed.text;
}

absl::StatusOr<std::vector<std::vector<Token>>> FactoryTemplate::Encode(FactoryChat chat,
                                                                        bool forgets_thoughts,
                                                                        bool is_one_turn) const {
  const bool thinks = form_["thinks"] == true;
  const Json* setting = tools_->rules.data.preparation.Find("enable_thinking");
  const bool is_on = setting == nullptr || *setting == true,
             is_off = setting != nullptr && *setting == false;
  std::vector<std::vector<Token>> all(chat.turns.size());
  RETURN_IF_ERROR(Append("start", "", all[0]));
  ASSIGN_OR_RETURN(const std::string system, SystemText(chat));
  if (!system.empty() || !chat.tools.is_null()) {
    if (form_["folds_system"] != true) RETURN_IF_ERROR(Append("system", system, all[0]));
    if (form_["folds_system"] == true && chat.turns[0].role == "user")
      chat.turns[0].content.insert(0, ReplaceAll(TextOr(form_["system"].items()[0]), "@", system));
  }
  for (size_t i = 0; i < all.size(); ++i) {
    auto& [role, content] = chat.turns[i];
    const bool is_last = i + 1 == all.size();
    if (thinks && i % 2 == 1) {
      if (is_last ? is_off : forgets_thoughts || (is_off && !is_one_turn))
        content = WithoutThoughts(content);
      const bool has_none = content.find("<think>") == std::string::npos &&
                            content.find("</think>") == std::string::npos;
      if (has_none && (is_last || (!forgets_thoughts && !is_one_turn)))
        RETURN_IF_ERROR(
            tools_->tokenizer->Encode(Cat(kThinkStart, kThinkEnd), all[is_on ? i : i - 1]));
    }
    if (role == "function") {
      ASSIGN_OR_RETURN(content, CallsText(content));
    }
    RETURN_IF_ERROR(Append(role, content, all[i]));
  }
  return all;
}

}  // namespace trainyard
