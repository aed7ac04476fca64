#include "lib/text/jinja/jinja.h"

#include <algorithm>

#include "lib/base/numbers.h"
#include "lib/text/jinja/jinja_interpreter.h"
#include "lib/text/jinja/jinja_value.h"

namespace trainyard {
namespace jinja {
namespace {

std::string_view RootName(const Node& node) {
  if (node.kind == Node::kName) return node.name;
  const bool is_part =
      node.kind == Node::kAttribute || node.kind == Node::kIndex || node.kind == Node::kSlice;
  return is_part ? RootName(node.parts[0]) : std::string_view();
}

void FindKeys(const Node& node, bool follows_sets, std::vector<std::string_view>& variables,
              std::vector<std::string>& keys) {
  const auto is_of_one = [&](size_t part) {
    return std::ranges::count(variables, RootName(node.parts[part])) > 0;
  };
  if (node.kind == Node::kAttribute && is_of_one(0)) keys.push_back(node.name);
  if (node.kind == Node::kIndex && node.parts[1].literal.is_string() && is_of_one(0))
    keys.push_back(node.parts[1].literal.as_string());
  if (follows_sets && node.kind == Node::kSet && node.parts[0].kind == Node::kName &&
      is_of_one(1) && !is_of_one(0))
    variables.emplace_back(node.parts[0].name);
  for (const Node& part : node.parts) FindKeys(part, follows_sets, variables, keys);
}

bool HasGenerationBlock(const Node& node) {
  return node.kind == Node::kGeneration || std::ranges::any_of(node.parts, HasGenerationBlock);
}

}  // namespace
}  // namespace jinja

std::string PythonText(const Json& value) {
  if (value.is_string()) return value.as_string();
  jinja::Runtime run;
  return std::string(run.Str(run.FromJson(value)));
}

absl::StatusOr<JinjaTemplate> JinjaTemplate::Parse(std::string_view source, std::string name,
                                                   JinjaStyle style) {
  if (source.size() > kMaxJinjaBytes)
    return LimitError(name, ": is over the limit of ", HumanBytes(kMaxJinjaBytes));
  absl::StatusOr<std::vector<jinja::Lexeme>> lexemes =
      jinja::Lex(source, style == JinjaStyle::kChat);
  absl::StatusOr<jinja::Node> root =
      lexemes.ok() ? jinja::ParseTree(*std::move(lexemes)) : lexemes.status();
  if (!root.ok()) return InvalidError(name, ":", root.status().message());
  JinjaTemplate parsed;
  parsed.has_generation_blocks_ = jinja::HasGenerationBlock(*root);
  parsed.style_ = style;
  parsed.name_ = std::move(name);
  parsed.root_ = std::make_shared<const jinja::Node>(*std::move(root));
  return parsed;
}

std::vector<std::string> JinjaTemplate::KeysOf(std::string_view variable, bool follows_sets) const {
  std::vector<std::string_view> variables = {variable};
  std::vector<std::string> keys;
  jinja::FindKeys(*root_, follows_sets, variables, keys);
  return keys;
}

absl::StatusOr<Rendering> JinjaTemplate::Render(const Json& variables, const Json& defaults) const {
  return jinja::Interpret(*root_, style_, variables, defaults, name_);
}

}  // namespace trainyard
