#pragma once

// The part of Jinja that chat templates and evaluation tasks use. trainyard-chat(7) lists it.

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/status.h"
#include "lib/json/json.h"

namespace trainyard {

namespace jinja {
struct Node;
}

inline constexpr size_t kMaxJinjaBytes = 1 << 20;
inline constexpr size_t kMaxJinjaSteps = 20'000'000;
inline constexpr size_t kMaxJinjaMemoryBytes = 256 << 20;  // All that one rendering makes.
inline constexpr int kMaxJinjaDepth = 300;  // Of expressions, blocks and macro calls.

// The settings of the program that a template was written for.
enum class JinjaStyle {
  kChat,     // transformers': trim_blocks and lstrip_blocks, and its own tojson.
  kHarness,  // lm-evaluation-harness's: white space is kept, and an undefined value is an error.
};

// Python's str() of a value.
std::string PythonText(const Json& value);

struct ByteSpan {
  size_t begin, end;
  bool operator==(const ByteSpan&) const = default;
};

struct Rendering {
  std::string text;
  std::vector<ByteSpan> generated;  // What {% generation %} blocks wrote.
};

// It can reach nothing but its variables and the clock. Any number of threads may render at once.
class JinjaTemplate {
 public:
  // Errors, from here and from Render, start with "name:line:column: ".
  static absl::StatusOr<JinjaTemplate> Parse(std::string_view source, std::string name,
                                             JinjaStyle style = JinjaStyle::kChat);

  // Both are objects, and the first wins. The template's own raise_exception gives an Aborted
  // error.
  absl::StatusOr<Rendering> Render(const Json& variables, const Json& defaults = {}) const;

  // The keys that it spells out after this variable, as in x.key or x[0]['key']. With
  // `follows_sets`, also after those that are set from it.
  std::vector<std::string> KeysOf(std::string_view variable, bool follows_sets) const;

  bool has_generation_blocks() const { return has_generation_blocks_; }

 private:
  bool has_generation_blocks_ = false;
  JinjaStyle style_ = JinjaStyle::kChat;
  std::string name_;
  std::shared_ptr<const jinja::Node> root_;
};

}  // namespace trainyard
