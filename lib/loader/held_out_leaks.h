#pragma once

#include <vector>

#include "lib/loader/plan.h"

namespace trainyard {

// Finds the rows that a trainer sets aside for validation and also trains on. Which rows it sets
// aside is known only once all have been seen.
class HeldOutLeaks {
 public:
  // Each row in order, with the hashes of its ids and of its wording, and Batch::dropped.
  void Add(const Ticket& ticket, uint64_t hash, uint64_t wording, const std::vector<bool>& dropped);

  // Their tickets, without contents.
  std::vector<Ticket> Find(const HoldOut& rule) const;

 private:
  struct Row {
    uint64_t hash, wording, record;
    std::optional<uint64_t> offset;
    int64_t line;
    size_t shard, samples;
  };

  const Dataset* dataset_ = nullptr;
  std::vector<Row> rows_;
  std::vector<bool> is_dropped_;  // By sample.
};

}  // namespace trainyard
