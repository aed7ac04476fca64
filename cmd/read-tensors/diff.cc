// The verb `diff`.

#include <cmath>
#include <map>

#include "cmd/read-tensors/verbs.h"
#include "lib/trial/curve_names.h"
#include "lib/trial/statistics.h"

namespace trainyard {
namespace {

using DiffKey = std::tuple<std::string, std::string, std::string>;  // Run, name and worker.
using DiffPairs = std::map<DiffKey, std::array<HeldItem, 2>>;

absl::Status AddDiffSide(Sources& sources, size_t side, DiffPairs& pairs) {
  RETURN_IF_ERROR(sources.Refresh(false));
  return ForEachSelected(sources, [&](const HeldItem& item) {
    pairs[DiffKey(item->run, item->name, item->worker)][side] = item;
    return absl::OkStatus();
  });
}

// Pairs what only one side logged with its one counterpart in a run or logger of another name.
void PairLeftovers(DiffPairs& pairs) {
  std::set<std::string> names[2];
  for (const auto& [key, sides] : pairs) {
    for (const size_t side : {0, 1}) {
      if (sides[side] != nullptr) names[side].emplace(sides[side]->name);
    }
  }
  std::map<std::pair<std::string, std::string>, std::array<std::vector<DiffKey>, 2>> leftovers;
  for (const auto& [key, sides] : pairs) {
    const size_t side = sides[0] == nullptr ? 1 : 0;
    if (sides[1 - side] == nullptr && sides[side]->stored == nullptr)
      leftovers[{CommonName(std::get<1>(key), names[side]), std::get<2>(key)}][side].push_back(key);
  }
  for (const auto& [common, keys] : leftovers) {
    if (keys[0].size() != 1 || keys[1].size() != 1) continue;
    pairs[keys[1][0]][0] = pairs[keys[0][0]][0];
    pairs.erase(keys[0][0]);
  }
}

absl::Status AddChangeFields(const Item& before, const Item& after, Json& record) {
  if (before.shape && after.shape && before.shape != after.shape) {
    record.Set("status", "reshaped");
    record.Set("shape_before", Json::ListOf(*before.shape));
    return absl::OkStatus();
  }
  if (!before.has_numbers() || !after.has_numbers()) {
    const bool comparable = before.detail != nullptr && after.detail != nullptr;
    record.Set("status", !comparable                       ? "not_compared"
                         : *before.detail == *after.detail ? "same"
                                                           : "changed");
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const TensorDifference difference, Compare(before, after));
  record.Set("status", difference.changed == 0 ? "same" : "changed");
  if (before.dtype != after.dtype) record.Set("dtype_before", DtypeName(before.element_type()));
  record.Set("changed", difference.changed);
  record.Set("largest_change", difference.not_finite > 0 ? NAN : difference.largest);
  record.Set("relative_change", difference.not_finite > 0 ? NAN
                                : difference.squares == 0
                                    ? 0.0
                                    : std::sqrt(difference.squares / difference.squares_before));
  return absl::OkStatus();
}

}  // namespace

absl::Status PrintDifferences(Context& context, const Target& before, const Target& after) {
  Sources sources_before(context.files(), context, before),
      sources_after(context.files(), context, after);
  DiffPairs pairs;
  RETURN_IF_ERROR(AddDiffSide(sources_before, 0, pairs));
  RETURN_IF_ERROR(AddDiffSide(sources_after, 1, pairs));
  // A side that could not be read would make the other's tensors look added or removed.
  if (context.exit_status() != kExitDone) return absl::OkStatus();
  PairLeftovers(pairs);
  for (const auto& [key, sides] : pairs) {
    const Item& item = *(sides[1] != nullptr ? sides[1] : sides[0]);
    Json record = Json::Object({{"kind", "difference"}, {"name", item.name}});
    if (sides[0] != nullptr && sides[0]->name != item.name)
      record.Set("name_before", sides[0]->name);
    if (!item.run.empty()) record.Set("run", item.run);
    if (!item.worker.empty()) record.Set("worker", item.worker);
    record.Set("status", sides[0] == nullptr ? "added" : "removed");
    if (item.dtype) record.Set("dtype", DtypeName(*item.dtype));
    if (item.shape) record.Set("shape", Json::ListOf(*item.shape));
    const absl::Status status =
        sides[0] && sides[1] ? AddChangeFields(*sides[0], *sides[1], record) : absl::OkStatus();
    context.Report(status);
    if (status.ok()) RETURN_IF_ERROR(WriteFor(context, after, std::move(record)));
  }
  return absl::OkStatus();
}

}  // namespace trainyard
