#include "lib/loader/meter.h"

#include <algorithm>
#include <cmath>

#include "lib/io/host_usage.h"

namespace trainyard {
namespace {

constexpr size_t kMaxListedSpecs = 8, kMaxListedEpochs = 1000;

}  // namespace

void SimulatedAccelerator::Add(double load_seconds) {
  const double free_at = starts_.empty() ? 0 : starts_.back() + compute_;
  // A place in the queue comes free when the step `depth` back takes its batch.
  const double room_at = depth_ == 0                     ? free_at
                         : std::ssize(starts_) >= depth_ ? starts_.front()
                                                         : 0;
  loaded_at_ = std::max(loaded_at_, room_at) + load_seconds;
  starts_.push_back(std::max(loaded_at_, free_at));
  if (steps_++ == 0) first_start_ = starts_.back();
  if (std::ssize(starts_) > std::max<int64_t>(1, depth_)) starts_.pop_front();
}

double SimulatedAccelerator::utilization() const {
  if (steps_ < 2) return compute_ / (compute_ + first_start_);
  return std::min(1.0,
                  static_cast<double>(steps_ - 1) * compute_ / (starts_.back() - first_start_));
}

void Meter::Spread::Add(double value) {
  min = count == 0 ? value : std::min(min, value);
  max = count == 0 ? value : std::max(max, value);
  sum += value;
  ++count;
}

Meter::Meter(MeterOptions options) : options_(std::move(options)) {
  if (options_.batch_seconds)
    accelerator_.emplace(*options_.batch_seconds, options_.prefetch_batches);
  if (!options_.activities.empty()) read_chars_ = UsageOfProcessTree(pid_).read_bytes;
  clock_ = Stopwatch();
}

void Meter::BeginEpoch() {
  epoch_ = {};
  points_.clear();
  epoch_began_at_ = seconds();
  ++epoch_count_;
}

void Meter::NoteIteratorReady() { iterator_seconds_ = seconds() - epoch_began_at_; }

void Meter::Step(int64_t samples, int64_t tokens, uint64_t read_bytes, const Json& spec) {
  const double now = seconds(), latency = now - std::exchange(last_step_at_, now);
  latencies_.push_back(static_cast<float>(latency));
  if (accelerator_) accelerator_->Add(latency);
  for (Counts* counts : {&total_, &epoch_}) {
    *counts = {counts->steps + 1, counts->samples + samples, counts->tokens + tokens,
               counts->read_bytes + read_bytes};
  }
  if (!spec.is_null()) CountSpec(spec);
  const int64_t frequency = options_.sampling_frequency;
  if (epoch_.steps == 1 || (frequency > 0 && epoch_.steps % frequency == 0))
    TakeSamplePoint(latency);
}

void Meter::CountSpec(const Json& spec) {
  const auto known =
      std::ranges::find_if(specs_, [&](const Json& entry) { return entry["shapes"] == spec; });
  if (known != specs_.end()) return known->Set("count", (*known)["count"].as_int() + 1);
  if (specs_.size() >= kMaxListedSpecs) {
    ++other_specs_;
    return;
  }
  specs_.push_back(Json::Object({{"shapes", spec},
                                 {"dtype", "int32"},
                                 {"epoch", epoch_count_},
                                 {"epoch_step", epoch_.steps},
                                 {"count", 1}}));
}

void Meter::TakeSamplePoint(double latency) {
  points_["local_rate"].Add(1 / latency);
  points_["global_rate"].Add(static_cast<double>(total_.steps) / last_step_at_);
  if (options_.activities.empty()) return;
  const Stopwatch watch;
  const ProcessUsage usage = UsageOfProcessTree(pid_);
  const int64_t values[] = {
      usage.unique_bytes, usage.proportional_bytes, usage.swap_bytes,
      std::max<int64_t>(0, usage.read_bytes - std::exchange(read_chars_, usage.read_bytes))};
  for (size_t i = 0; i < kActivities.size(); ++i) {
    if (std::ranges::count(options_.activities, kActivities[i]) > 0)
      points_[kActivities[i]].Add(static_cast<double>(values[i]));
  }
  // Workers go on meanwhile, so the time can be left out only when there are none.
  if (options_.prefetch_batches == 0) profiling_seconds_ += watch.seconds();
}

void Meter::EndEpoch() {
  ended_at_ = epoch_.steps > 0 ? last_step_at_ : seconds();
  if (epochs_.size() >= kMaxListedEpochs) return;
  Json& epoch = epochs_.emplace_back(
      Json::Object({{"steps", epoch_.steps},
                    {"samples", epoch_.samples},
                    {"tokens", epoch_.tokens},
                    {"seconds", ended_at_ - epoch_began_at_},
                    {"iterator_seconds", iterator_seconds_},
                    {"sample_points", points_.empty() ? 0 : points_["local_rate"].count}}));
  for (const auto& [name, spread] : points_) {
    epoch.Set(name,
              Json::Object(
                  {{"min", spread.min}, {"mean", spread.sum / spread.count}, {"max", spread.max}}));
  }
}

void Meter::AddFigures(Json& result) {
  result.Set("steps", total_.steps);
  result.Set("samples", total_.samples);
  result.Set("tokens", total_.tokens);
  result.Set("read_bytes", total_.read_bytes);
  result.Set("seconds", ended_at_);
  if (total_.steps == 0) return;
  result.Set("steps_per_second", total_.steps / ended_at_);
  result.Set("samples_per_second", total_.samples / ended_at_);
  result.Set("tokens_per_second", total_.tokens / ended_at_);
  result.Set("bytes_per_second", total_.read_bytes / ended_at_);
  const double first = latencies_[0];
  result.Set("first_batch_seconds", Json::Float32(latencies_[0]));
  std::ranges::sort(latencies_);
  const auto percentile = [&](double share) {
    return Json::Float32(latencies_[static_cast<size_t>(std::ceil(share * latencies_.size())) - 1]);
  };
  result.Set("latency_seconds", Json::Object({{"p50", percentile(0.5)},
                                              {"p90", percentile(0.9)},
                                              {"p99", percentile(0.99)},
                                              {"max", percentile(1)}}));
  if (accelerator_ && options_.batch_seconds) {
    const double steady = total_.steps > 1 ? (last_step_at_ - first) / (total_.steps - 1) : first;
    result.Set("batch_compute_seconds", *options_.batch_seconds);
    result.Set("utilization", accelerator_->utilization());
    result.Set("starved", accelerator_->utilization() < kLeastUtilization);
    result.Set("gpus_fed",
               static_cast<int64_t>(std::min(
                   1e15, options_.gpus * *options_.batch_seconds / std::max(steady, 1e-9))));
  }
  result.Set("batch_specs", specs_);
  if (other_specs_ > 0) result.Set("batches_of_other_specs", other_specs_);
  result.Set("epochs", epochs_);
}

}  // namespace trainyard
