#pragma once

// YAML to and from Json.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/status.h"
#include "lib/io/file_system.h"
#include "lib/json/json.h"

namespace trainyard {

inline constexpr size_t kMaxConfigBytes = 16 << 20;
// Of one text, after aliases are expanded. Nesting is limited by kMaxNesting.
inline constexpr size_t kMaxYamlValues = 1'000'000;
inline constexpr size_t kMaxYamlTextBytes = 64 << 20;

struct YamlOptions {
  // At and below a key with one of these names, scalars other than null stay text as typed, so
  // `010` and `on` are not changed. "a.b" is the key b only within a, or at or in an anchor.
  std::span<const std::string_view> text_keys;
  // If given, a repeated key is told here and its last value wins. Otherwise it is an error.
  std::vector<std::string>* warnings = nullptr;
  int first_line = 1;  // The line of its file where the text starts.
  // A tag of another program, such as "!function". A scalar with it becomes {tag: text}.
  std::string_view kept_tag;
};

// Whether a config's key is that of a name, a revision or a path, which may look like a number.
bool KeyNamesText(std::string_view key);

// Each document that is not empty. Scalars are typed as PyYAML's safe loader does, except that
// dates and 1:30 are text, and that 1e-5 is a number unless its key names text or it looks like a
// commit's id. Keys are always text. Anchors and merge keys are resolved; a tag outside YAML's own
// is refused. Errors start with "name:line: ".
absl::StatusOr<std::vector<Json>> ParseYaml(std::string_view text, std::string_view name,
                                            const YamlOptions& options = {});

// A file that holds one value, as JSON or YAML, in any encoding that OpenText reads.
absl::StatusOr<Json> ReadYamlFile(FileSystem& files, std::string_view path,
                                  const YamlOptions& options = {});

// One block-style document. Any text that some YAML reader could take for another type is quoted.
// So is a key such as 0, unless it is to be an integer, as Python's configs have them.
enum class DigitKeys { kText, kIntegers };
std::string ToYamlText(const Json& value, DigitKeys keys = DigitKeys::kText);

}  // namespace trainyard
