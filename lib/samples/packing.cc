#include "lib/samples/packing.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

namespace trainyard {
namespace {

using PackedRows = std::vector<PackedRow>;

PackedRows PackJoined(const BatchRules& rules, std::span<const size_t> lengths) {
  PackedRows rows;
  size_t room = 0;
  for (size_t i = 0; i < lengths.size(); ++i) {
    for (size_t begin = 0; begin < lengths[i];) {
      if (room == 0) rows.emplace_back(), room = rules.capacity;
      const size_t size = std::min(room, lengths[i] - begin);
      rows.back().push_back({i, begin, size});
      begin += size;
      room -= size;
    }
  }
  if (rules.packing == Packing::kBlocks && room > 0) rows.pop_back();
  return rows;
}

PackedRows PackBestFit(const BatchRules& rules, std::span<const size_t> lengths) {
  std::vector<size_t> order(lengths.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return lengths[i]; });
  PackedRows rows;
  std::multimap<size_t, size_t> by_room;  // Among equals, the one that has waited longest is first.
  for (const size_t i : order) {
    if (lengths[i] == 0) break;
    size_t room = std::max(rules.capacity, lengths[i]), row = rows.size();
    if (const auto fit = by_room.lower_bound(lengths[i]); fit != by_room.end()) {
      std::tie(room, row) = *fit;
      by_room.erase(fit);
    }
    (row == rows.size() ? rows.emplace_back() : rows[row]).push_back({i, 0, lengths[i]});
    by_room.emplace(room - lengths[i], row);
  }
  return rows;
}

PackedRows PackKnapsacks(const BatchRules& rules, std::span<const size_t> lengths) {
  std::multimap<size_t, size_t> left;  // Among equals, the last is taken first.
  for (size_t i = 0; i < lengths.size(); ++i) left.emplace(std::min(lengths[i], rules.capacity), i);
  PackedRows rows;
  while (!left.empty()) {
    PackedRow& row = rows.emplace_back();
    for (size_t room = rules.capacity; left.upper_bound(room) != left.begin();) {
      const auto longest = std::prev(left.upper_bound(room));
      row.push_back({longest->second, 0, longest->first});
      room -= longest->first;
      left.erase(longest);
    }
  }
  return rows;
}

// A tree over the rows holds the most room that any below each node has.
PackedRows PackFirstFit(const BatchRules& rules, std::span<const size_t> lengths) {
  const size_t leaves = std::bit_ceil(lengths.size());
  std::vector<size_t> room(2 * leaves, rules.capacity);
  PackedRows rows;
  for (size_t i = 0; i < lengths.size(); ++i) {
    const size_t length = std::min(lengths[i], rules.capacity);
    if (length == 0) continue;
    size_t node = 1;
    while (node < leaves) node = 2 * node + (room[2 * node] < length ? 1 : 0);
    PackedRow& row = node - leaves == rows.size() ? rows.emplace_back() : rows[node - leaves];
    row.push_back({i, 0, length});
    room[node] = row.size() < rules.most_in_row ? room[node] - length : 0;
    while ((node /= 2) > 0) room[node] = std::max(room[2 * node], room[2 * node + 1]);
  }
  return rows;
}

PackedRows PackNextFit(const BatchRules& rules, std::span<const size_t> lengths) {
  PackedRows rows;
  size_t used = 0;
  for (size_t i = 0; i < lengths.size(); ++i) {
    if (rows.empty() || used + lengths[i] > rules.capacity) rows.emplace_back(), used = 0;
    rows.back().push_back({i, 0, lengths[i]});
    used += lengths[i];
  }
  return rows;
}

}  // namespace

std::vector<PackedRow> Pack(const BatchRules& rules, std::span<const size_t> lengths) {
  if (SplitsSamples(rules.packing)) return PackJoined(rules, lengths);
  if (rules.packing == Packing::kBestFit) return PackBestFit(rules, lengths);
  if (rules.packing == Packing::kKnapsack) return PackKnapsacks(rules, lengths);
  return rules.packing == Packing::kFirstFit ? PackFirstFit(rules, lengths)
                                             : PackNextFit(rules, lengths);
}

}  // namespace trainyard
