#include "lib/text/chat/trl_variants.h"

#include <algorithm>

#include "lib/base/hash.h"
#include "lib/json/yaml.h"

namespace trainyard {
namespace {

constexpr std::string_view kTrlVariantsYaml =
#include "lib/text/chat/trl_variants.yaml.inc"
    ;

}  // namespace

std::optional<TrlVariant> TrlVariantOf(std::string_view source) {
  static constexpr std::string_view kTextKeys[] = {"of"};
  static const Json table =
      ParseYaml(kTrlVariantsYaml, "trl_variants.yaml", {.text_keys = kTextKeys})->at(0);
  if (source.ends_with('\n')) source.remove_suffix(1);
  const Json hash = HexHash(Hash64(source));
  for (const auto& [name, row] : table.members()) {
    if (std::ranges::count(row["of"].items(), hash) == 0) continue;
    const auto pattern = [](const Json& text) {
      return text.is_string() ? std::optional(*Regex::Compile(text.as_string())) : std::nullopt;
    };
    return TrlVariant{row["keeps_history"] == true,
                      row["keeps_thoughts"] == true,
                      pattern(row["opening"]),
                      pattern(row["opening_without_thinking"]),
                      std::string(TextOr(row["closing"])),
                      std::string(TextOr(row["last_end"]))};
  }
  return std::nullopt;
}

}  // namespace trainyard
