#include "lib/loader/held_out_leaks.h"

#include "absl/container/flat_hash_set.h"

namespace trainyard {

void HeldOutLeaks::Add(const Ticket& ticket, uint64_t hash, uint64_t wording,
                       const std::vector<bool>& dropped) {
  dataset_ = ticket.dataset;
  rows_.push_back(
      {hash, wording, ticket.record, ticket.offset, ticket.line, ticket.shard, dropped.size()});
  is_dropped_.insert(is_dropped_.end(), dropped.begin(), dropped.end());
}

// A document that is cut into samples counts as held out only if all of them are.
std::vector<Ticket> HeldOutLeaks::Find(const HoldOut& rule) const {
  const std::vector<bool> is_held = HeldOut(rule, is_dropped_);
  absl::flat_hash_set<uint64_t> trained;
  std::vector<const Row*> held;
  size_t sample = 0;
  for (const Row& row : rows_) {
    bool trains = false, validates = false;
    for (const size_t end = sample + row.samples; sample < end; ++sample) {
      if (!is_dropped_[sample]) (is_held[sample] ? validates : trains) = true;
    }
    if (trains) trained.insert({row.hash, row.wording});
    if (validates && !trains) held.push_back(&row);
  }
  std::vector<Ticket> leaks;
  for (const Row* row : held) {
    if (trained.contains(row->hash) || trained.contains(row->wording))
      leaks.push_back({dataset_, row->shard, row->record, row->offset, row->line});
  }
  return leaks;
}

}  // namespace trainyard
