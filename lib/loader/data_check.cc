#include "lib/loader/data_check.h"

#include <algorithm>
#include <bit>

#include "lib/base/hash.h"
#include "lib/base/numbers.h"
#include "lib/kernels/parallel.h"
#include "lib/loader/held_out_leaks.h"
#include "lib/loader/sampler.h"

namespace trainyard {
namespace {

constexpr size_t kSamplesInARound = 1024, kImagesInARound = 256, kSamplesInATask = 8,
                 kBytesInARound = 8 << 20;

struct Inspection {
  Ticket ticket;
  absl::Status status;
  uint64_t hash = 0, wording = 0;
  int64_t tokens = 0, pad_tokens = 0, loss_tokens = 0;
  bool is_text = false, is_blank_text = false, has_floats = false;
  std::string bad_id;  // What is wrong with the first that is out of range.
  std::vector<SampleFault> faults;
  std::vector<bool> dropped;
};

std::span<const int32_t> RowOf(const Batch& sample, std::string_view key) {
  const Column* column = sample.Find(key);
  return column != nullptr ? column->rows[0] : std::span<const int32_t>();
}

int64_t CountNonzero(std::span<const int32_t> mask) {
  return std::ssize(mask) - std::ranges::count(mask, 0);
}

// `prefix` is what comes before "input_ids" in a key, such as "chosen_".
int64_t CountPadding(const LoaderPlan& plan, const Batch& sample, std::string_view prefix,
                     std::span<const int32_t> ids) {
  if (plan.pad_id) return std::ranges::count(ids, *plan.pad_id);
  const std::span<const int32_t> mask = RowOf(sample, Cat(prefix, "attention_mask"));
  const int32_t off = plan.mask_is_inverted ? 1 : 0;
  if (!plan.mask_marks_loss) return std::ranges::count(mask, off);
  return std::find_if(mask.rbegin(), mask.rend(), [&](int32_t value) { return value != off; }) -
         mask.rbegin();
}

int64_t CountLossTokens(const LoaderPlan& plan, const Batch& sample, int64_t unpadded) {
  for (const char* key :
       {"loss_mask", "completion_mask", "masked_lm_mask", "decoder_attention_mask"}) {
    if (sample.Find(key) != nullptr) return CountNonzero(RowOf(sample, key));
  }
  std::optional<int64_t> count;
  for (const Column& column : sample.columns) {
    if (column.rows.empty() ||
        !column.key.ends_with(plan.mask_marks_loss ? "attention_mask" : "labels"))
      continue;
    std::span<const int32_t> row = column.rows[0];
    if (plan.shifts_labels && !row.empty() &&
        row.size() == RowOf(sample, ReplaceAll(column.key, "labels", "input_ids")).size())
      row = row.subspan(1);
    count = count.value_or(0) +
            (!plan.mask_marks_loss
                 ? std::ranges::count_if(row, [](int32_t label) { return label >= 0; })
             : plan.mask_is_inverted ? std::ranges::count(row, 0)
                                     : CountNonzero(row));
  }
  return count.value_or(unpadded);
}

std::string FindBadId(const Column& column, int64_t vocab_size) {
  const std::span<const int32_t> row = column.rows[0];
  const auto bad = std::ranges::find_if(row, [&](int32_t id) {
    return (id < 0 || id >= vocab_size) && (column.holds_tokens() || (id != -100 && id != -1));
  });
  if (bad == row.end()) return "";
  return Cat(column.key, "[", bad - row.begin(), "] is ", *bad,
             *bad < 0 ? ", which is negative" : Cat(", outside a vocabulary of ", vocab_size));
}

void Inspect(const LoaderPlan& plan, Batch& sample, Inspection& result) {
  sample.Clear();
  if (result.status.ok()) result.status = result.ticket.dataset->Load(result.ticket, sample);
  if (!result.status.ok()) return;
  result.faults = std::move(sample.faults);
  if (plan.hold_out.size > 0) result.dropped = sample.dropped;
  for (const std::string& text : sample.texts) {
    result.hash = Hash64(text);
    result.is_text = true;
    result.is_blank_text = Trim(text).empty();
  }
  for (const Column& column : sample.columns) {
    if (column.rows.empty() || (!column.holds_tokens() && !column.key.ends_with("labels")))
      continue;
    const std::span<const int32_t> row = column.rows[0];
    if (result.bad_id.empty())
      result.bad_id = FindBadId(column, plan.vocab_size.value_or(INT32_MAX));
    if (!column.holds_tokens()) continue;
    // A sum, so that the order of the columns does not matter.
    result.hash +=
        Hash64({reinterpret_cast<const char*>(row.data()), row.size_bytes()}, Hash64(column.key));
    result.tokens += std::ssize(row);
    result.pad_tokens += CountPadding(plan, sample, ReplaceAll(column.key, "input_ids", ""), row);
  }
  uint64_t floats = 0;  // One caption on two images makes two samples.
  for (const Column& column : sample.columns) {
    if (column.rows.empty() || !column.is_float) continue;
    const std::span<const int32_t> row = column.rows[0];
    floats += Hash64({reinterpret_cast<const char*>(row.data()), row.size_bytes()});
    result.has_floats = true;
  }
  result.hash += floats;
  result.wording = sample.wording == 0 ? result.hash : sample.wording + floats;
  result.loss_tokens = CountLossTokens(plan, sample, result.tokens - result.pad_tokens);
}

std::string RuleOfError(const absl::Status& status) {
  if (absl::IsNotFound(status)) return "missing_shard";
  if (absl::IsAborted(status)) return "template_refused";
  if (absl::IsOutOfRange(status)) return "index_mismatch";
  if (IsBadChecksum(status)) return "bad_checksum";
  return absl::IsDataLoss(status) ? "damaged_shard" : "bad_record";
}

std::optional<Fault> NarrowTypeFault(const Dataset& dataset, int64_t vocab_size) {
  const std::optional<Dtype> dtype = dataset.token_dtype();
  if (!dtype || !IsInteger(*dtype) || DtypeBytes(*dtype) > 2) return std::nullopt;
  const int64_t ids =
      int64_t{1} << (DtypeBits(*dtype) - (DtypeName(*dtype).starts_with('u') ? 0 : 1));
  if (ids >= vocab_size) return std::nullopt;
  return Fault{"token_type_too_narrow", dataset.shards()[0],
               Cat(DtypeName(*dtype), " holds ", ids, " ids, but the vocabulary has ", vocab_size,
                   "; larger ids have wrapped around")};
}

// Takes the inspections of one loader in order.
struct Tally : DataSummary {
  const DataChecker::Sink& report;
  absl::flat_hash_set<uint64_t>& training_hashes;  // Both of ids and of wordings.
  bool is_training;
  absl::flat_hash_set<uint64_t> hashes;
  HeldOutLeaks held_out;

  absl::Status Take(const Inspection& one) {
    if (absl::IsUnimplemented(one.status)) return one.status;
    if (!one.status.ok())
      return Report(Fault::Of(RuleOfError(one.status), one.ticket.path(), one.status), one.ticket);
    if (!one.dropped.empty()) held_out.Add(one.ticket, one.hash, one.wording, one.dropped);
    const std::string& path = one.ticket.path();
    for (const SampleFault& fault : one.faults)
      RETURN_IF_ERROR(Report({std::string(fault.rule), path, fault.problem}, one.ticket));
    if (one.tokens == 0 && !one.is_text && !one.faults.empty())
      return absl::OkStatus();  // Dropped.
    ++samples;
    tokens += one.tokens;
    pad_tokens += one.pad_tokens;
    loss_tokens += one.loss_tokens;
    duplicates += hashes.insert(one.hash).second ? 0 : 1;
    if (is_training && one.wording != one.hash) training_hashes.insert(one.wording);
    const uint64_t length = std::max<int64_t>(0, one.tokens - one.pad_tokens);
    if (!one.is_text && (one.tokens > 0 || !one.has_floats))
      ++lengths[length == 0 ? 0 : static_cast<int64_t>(std::bit_ceil(length))];
    if (!one.bad_id.empty())
      RETURN_IF_ERROR(Report({"token_out_of_range", path, one.bad_id}, one.ticket));
    const bool is_blank = one.is_text ? one.is_blank_text
                                      : one.loss_tokens == 0 && (one.tokens > 0 || !one.has_floats);
    if (one.faults.empty() && is_blank) {
      return Report({"nothing_to_learn", path, "no token of this sample counts in the loss"},
                    one.ticket);
    }
    if (is_training ||
        (!training_hashes.contains(one.hash) && !training_hashes.contains(one.wording)))
      return absl::OkStatus();
    return Report({"validation_leak", path, "this sample is also in the training data"},
                  one.ticket);
  }

  absl::Status Report(Fault fault, const Ticket& ticket) const {
    fault.record = ticket.record;
    fault.line = ticket.line;
    if (!fault.offset) fault.offset = ticket.dataset->OffsetOf(ticket);
    return report(fault);
  }
};

// False once the stream has ended.
bool DrawRound(TicketStream& stream, size_t most, std::vector<Inspection>& round) {
  round.clear();
  for (size_t bytes = 0; round.size() < most && bytes < kBytesInARound;) {
    Inspection next;
    const absl::StatusOr<bool> found = stream(next.ticket);
    if (found.ok() && !*found) return false;
    next.status = found.status();
    if (next.ticket.content.is_string()) bytes += next.ticket.content.as_string().size();
    round.push_back(std::move(next));
  }
  return true;
}

}  // namespace

absl::StatusOr<DataSummary> DataChecker::Check(const LoaderPlan& plan, bool is_training,
                                               const Sink& report, Diagnostics& diagnostics) {
  Tally tally = {{}, report, training_hashes_, is_training};
  for (const DataPart& part : plan.parts) {
    tally.shards += std::ssize(part.dataset->shards());
    if (const auto fault = NarrowTypeFault(*part.dataset, plan.vocab_size.value_or(0)))
      RETURN_IF_ERROR(report(*fault));
    const std::unique_ptr<Progress> progress =
        diagnostics.StartProgress("checking", "samples", part.size());
    TicketStream stream = StoredOrder(part);
    if (plan.regroup) stream = plan.regroup(std::move(stream), 0);
    std::vector<Inspection> round;
    for (bool more = true; more;) {
      more = DrawRound(stream, plan.has_images ? kImagesInARound : kSamplesInARound, round);
      ParallelFor(CeilDiv(round.size(), kSamplesInATask), [&](size_t task, int) {
        Batch sample;
        for (size_t i = task * kSamplesInATask;
             i < std::min(round.size(), (task + 1) * kSamplesInATask); ++i)
          Inspect(plan, sample, round[i]);
      });
      for (const Inspection& one : round) RETURN_IF_ERROR(tally.Take(one));
      progress->Advance(std::ssize(round));
    }
  }
  for (const Ticket& ticket : tally.held_out.Find(plan.hold_out)) {
    RETURN_IF_ERROR(
        tally.Report({"validation_leak", ticket.path(),
                      "this sample is held out for validation, and is also in the training data"},
                     ticket));
  }
  if (is_training && training_hashes_.empty()) training_hashes_.swap(tally.hashes);
  if (is_training) training_hashes_.merge(tally.hashes);
  return DataSummary(std::move(tally));
}

}  // namespace trainyard
