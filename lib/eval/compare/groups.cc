#include "lib/eval/compare/groups.h"

#include <algorithm>
#include <map>

#include "lib/base/suggest.h"
#include "lib/json/paths.h"
#include "lib/json/write.h"

namespace trainyard {
namespace {

const Json& FieldOf(const Json& row, std::string_view field) {
  const Json* own = row.Find(field);
  return own != nullptr ? *own : GetPath(row, field);
}

// Numbers, then text with any numbers in it in order, then the rest.
bool ComesFirst(const Json& a, const Json& b) {
  const auto rank = [](const Json& value) {
    return value.is_number() ? 0 : value.is_string() ? 1 : 2;
  };
  if (rank(a) != rank(b)) return rank(a) < rank(b);
  if (a.is_number()) return a.as_double() < b.as_double();
  return a.is_string() && NaturalLess(a.as_string(), b.as_string());
}

Result PartOfResult(const Result& whole, std::span<const size_t> examples) {
  Result part;
  Json values = Json::Object(), errors = Json::Object();
  for (const size_t example : examples) part.tallies.rows.push_back(whole.tallies.rows[example]);
  for (const Tally& tally : whole.tallies.metrics) {
    const Statistic statistic = part.tallies.metrics.emplace_back(tally.Part(examples)).Measure();
    values.Set(tally.key, statistic.value);
    if (statistic.standard_error) errors.Set(tally.key, statistic.standard_error);
  }
  part.summary = Json::Object(
      {{"examples", examples.size()}, {"metrics", values}, {"standard_errors", errors}});
  return part;
}

}  // namespace

absl::Status CheckField(std::span<const Json* const> rows, std::string_view field) {
  if (rows.empty() ||
      std::ranges::any_of(rows, [&](const Json* row) { return !FieldOf(*row, field).is_null(); }))
    return absl::OkStatus();
  std::vector<std::string> known;
  for (const auto& [key, value] : rows[0]->members()) known.push_back(key);
  return InvalidError("--by: ", NotOneOf(field, known));
}

absl::StatusOr<std::vector<Group>> GroupsOf(const Result& result, std::string_view field) {
  if (result.tallies.empty() || result.examples.empty())
    return InvalidError("--by: this result does not have each example's share of the metrics");
  // An example holds its row as T5X writes it, with token ids in the place of these two.
  const std::string name =
      Cat(field, field == "inputs" || field == "targets" ? "_pretokenized" : "");
  std::vector<const Json*> rows;
  rows.reserve(result.examples.size());
  for (const Json& example : result.examples) rows.push_back(&example["t5x"]);
  RETURN_IF_ERROR(CheckField(rows, name));
  std::map<std::string, std::vector<size_t>> members;
  for (size_t i = 0; i < rows.size(); ++i)
    members[ToJsonText(FieldOf(*rows[i], name))].push_back(i);
  std::vector<Group> groups;
  groups.reserve(members.size());
  for (const auto& [text, examples] : members)
    groups.push_back({FieldOf(*rows[examples[0]], name), PartOfResult(result, examples)});
  std::ranges::stable_sort(groups, ComesFirst, &Group::value);
  return groups;
}

}  // namespace trainyard
