#include "lib/loader/held_out.h"

namespace trainyard {
namespace {

class TrainingPart : public Dataset {
 public:
  TrainingPart(std::unique_ptr<Dataset> rows, const HoldOut& rule) : rows_(std::move(rows)) {
    std::vector<bool> is_dropped;
    Batch batch;
    for (const std::string& path : rows_->shards()) {
      const TicketStream stream = rows_->Stream(firsts_.size());
      std::vector<size_t>& firsts = firsts_.emplace_back();
      AddShard(path);
      // What is wrong is reported when the rows are read in earnest.
      for (Ticket ticket; stream(ticket).value_or(false); batch.Clear()) {
        firsts.resize(ticket.record + 1, is_dropped.size());
        if (!rows_->Load(ticket, batch).ok() || batch.made.empty()) continue;
        for (const Sample& sample : batch.made[0]) is_dropped.push_back(sample.is_dropped);
      }
    }
    is_held_ = HeldOut(rule, is_dropped);
  }

  TicketStream Stream(size_t shard) const override {
    return [this, stream = rows_->Stream(shard)](Ticket& ticket) {
      absl::StatusOr<bool> found = stream(ticket);
      ticket.dataset = this;
      return found;
    };
  }

  absl::Status Load(const Ticket& ticket, Batch& batch) const override {
    const size_t before = batch.made.size();
    RETURN_IF_ERROR(rows_->Load(ticket, batch));
    if (batch.made.size() == before || ticket.record >= firsts_[ticket.shard].size())
      return absl::OkStatus();
    size_t index = firsts_[ticket.shard][ticket.record];
    for (Sample& sample : batch.made.back())
      sample.is_dropped |= index < is_held_.size() && is_held_[index++];
    return absl::OkStatus();
  }

 private:
  std::unique_ptr<Dataset> rows_;
  std::vector<std::vector<size_t>> firsts_;  // By shard and row, the index of its first sample.
  std::vector<bool> is_held_;
};

}  // namespace

std::unique_ptr<Dataset> WithoutHeldOut(std::unique_ptr<Dataset> rows, const HoldOut& rule) {
  return std::make_unique<TrainingPart>(std::move(rows), rule);
}

}  // namespace trainyard
