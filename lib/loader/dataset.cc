#include "lib/loader/dataset.h"

#include <algorithm>

namespace trainyard {

const std::string& Ticket::path() const { return dataset->shards()[shard]; }

void Dataset::AddIndexedShard(std::string path, uint64_t samples) {
  AddShard(std::move(path));
  ends_.push_back(size() + samples);
}

Ticket Dataset::TicketAt(uint64_t index) const {
  Ticket ticket = {this,
                   static_cast<size_t>(std::ranges::upper_bound(ends_, index) - ends_.begin())};
  ticket.record = index - IndexOf(ticket);
  return ticket;
}

TicketStream Dataset::Stream(size_t shard) const {
  return [this, shard, record = uint64_t{0}](Ticket& ticket) mutable -> absl::StatusOr<bool> {
    ticket = {this, shard, record++};
    return IndexOf(ticket) < ends_[shard];
  };
}

}  // namespace trainyard
