#include "lib/trial/statistics.h"

#include <algorithm>
#include <cmath>
#include <mutex>

#include "lib/base/numbers.h"
#include "lib/kernels/isa.h"
#include "lib/kernels/parallel.h"
#include "lib/kernels/statistics.h"

namespace trainyard {
namespace {

// A block is summed while it is still in the cache that it was read into.
constexpr uint64_t kBlockElements = 1 << 15;
// Chunked stores are read in larger pieces, since each read has a cost of its own.
constexpr uint64_t kChunkedReadElements = 1 << 19;
constexpr uint64_t kMaxTasks = 4096;

template <typename T>
std::span<T> Scratch(std::vector<T>& storage, size_t count) {
  if (storage.size() < count) storage.resize(count);
  return {storage.data(), count};
}

// Splits the elements into ranges of whole grains, has threads `work` on blocks of those, and
// returns each range's result, in order.
template <typename Result, typename Work>
absl::StatusOr<std::vector<Result>> MapBlocks(uint64_t count, uint64_t grain, const Work& work) {
  const uint64_t piece = grain > 1 ? kChunkedReadElements : kBlockElements;
  const uint64_t range = CeilDiv(std::max(2 * kBlockElements, count / kMaxTasks), grain) * grain;
  std::vector<Result> results(CeilDiv(count, range));
  std::vector<absl::Status> statuses(results.size());
  ParallelFor(results.size(), [&](size_t task, int) {
    const uint64_t end = std::min(count, (task + 1) * range);
    for (uint64_t at = task * range; at < end && statuses[task].ok(); at += piece) {
      statuses[task] = work(at, std::min(piece, end - at), results[task]);
    }
  });
  for (const absl::Status& status : statuses) RETURN_IF_ERROR(status);
  return results;
}

template <typename Get>
Statistics PlainStatistics(size_t count, const Get& get, StatisticsOptions options) {
  const auto value = [&](size_t i) { return options.absolute ? std::abs(get(i)) : get(i); };
  Statistics s = {.count = count, .min = INFINITY, .max = -INFINITY};
  for (size_t i = 0; i < count; ++i) {
    const long double x = value(i);
    if (!std::isfinite(x)) {
      ++(std::isnan(x) ? s.nan : s.inf);
      continue;
    }
    s.zeros += x == 0 ? 1 : 0;
    s.min = std::min(s.min, x);
    s.max = std::max(s.max, x);
    s.sum += x;
    s.l1 += std::abs(x);
    s.squares += x * x;
    if (options.product) s.product *= x;
  }
  const long double mean = s.finite() == 0 ? 0 : s.sum / s.finite();
  for (size_t i = 0; i < count && s.min < s.max; ++i) {
    const long double deviation = value(i) - mean;
    if (std::isfinite(deviation)) s.squared_deviations += deviation * deviation;
  }
  return s;
}

// nullopt if a value is not finite.
std::optional<Statistics> FloatStatistics(const char* values, size_t count) {
  const StatisticsKernels& kernels = Dispatch<StatisticsKernels>();
  const FloatSums sums = kernels.sums(values, count);
  if (!std::isfinite(sums.sum_of_magnitudes)) return std::nullopt;
  const double mean = sums.sum / static_cast<double>(count);
  double deviations = sums.sum_of_squares - sums.sum * mean;
  // That difference loses digits when the spread is small beside the mean.
  if (deviations < 1e-2 * sums.sum_of_squares)
    deviations = kernels.squared_deviations(values, count, mean);
  return Statistics{count,
                    0,
                    0,
                    sums.zeros,
                    sums.min,
                    sums.max,
                    sums.sum,
                    sums.sum_of_magnitudes,
                    sums.sum_of_squares,
                    1,
                    deviations};
}

template <typename T>
Statistics StatisticsOfType(const char* bytes, size_t count, StatisticsOptions options) {
  const auto get = [&](size_t i) -> long double {
    return LoadLittleEndian<T>(bytes + i * sizeof(T));
  };
  return PlainStatistics(count, get, options);
}

Statistics BlockStatistics(Dtype dtype, const char* bytes, size_t count,
                           StatisticsOptions options) {
  if (dtype == Dtype::kInt32) return StatisticsOfType<int32_t>(bytes, count, options);
  if (dtype == Dtype::kUint32) return StatisticsOfType<uint32_t>(bytes, count, options);
  if (dtype == Dtype::kInt64) return StatisticsOfType<int64_t>(bytes, count, options);
  if (dtype == Dtype::kUint64) return StatisticsOfType<uint64_t>(bytes, count, options);
  if (dtype == Dtype::kFloat64) return StatisticsOfType<double>(bytes, count, options);
  if (dtype != Dtype::kFloat32 || options.absolute) {
    thread_local std::vector<float> storage;
    const std::span<float> floats = Scratch(storage, count);
    ToFloats(dtype, bytes, floats);
    if (options.absolute)
      std::ranges::transform(floats, floats.begin(), [](float x) { return std::abs(x); });
    bytes = reinterpret_cast<const char*>(floats.data());
  }
  const std::optional<Statistics> fast =
      options.product ? std::nullopt : FloatStatistics(bytes, count);
  return fast ? *fast : StatisticsOfType<float>(bytes, count, options);
}

void AddChange(double before, double after, Closeness closeness, TensorDifference& total) {
  const double change = std::abs(after - before);
  if (std::isfinite(before)) total.squares_before += before * before;
  if (std::isfinite(change)) {
    total.changed += change > 0 ? 1 : 0;
    total.not_close += change > closeness.absolute + closeness.relative * std::abs(after) ? 1 : 0;
    total.largest = std::max(total.largest, change);
    total.squares += change * change;
    return;
  }
  const bool both_nan = std::isnan(before) && std::isnan(after);
  const int differs = before != after && !both_nan ? 1 : 0;
  total.changed += differs;
  total.not_finite += differs;
  total.not_close += both_nan && !closeness.equal_nan ? 1 : differs;
}

}  // namespace

void Statistics::Merge(const Statistics& other) {
  if (finite() == 0) {
    min = other.min;
    max = other.max;
  } else if (other.finite() > 0) {
    min = std::min(min, other.min);
    max = std::max(max, other.max);
    const long double gap = other.sum / other.finite() - sum / finite();
    squared_deviations += gap * gap * finite() * other.finite() / (finite() + other.finite());
  }
  squared_deviations += other.squared_deviations;
  count += other.count;
  nan += other.nan;
  inf += other.inf;
  zeros += other.zeros;
  sum += other.sum;
  l1 += other.l1;
  squares += other.squares;
  product = zeros > 0 ? 0 : product * other.product;
}

absl::StatusOr<Statistics> ComputeStatistics(const Item& item, StatisticsOptions options) {
  const Dtype dtype = item.element_type();
  const auto work = [&](uint64_t first, uint64_t count, Statistics& total) {
    thread_local std::string scratch;
    const absl::StatusOr<std::string_view> bytes = item.View(first, count, scratch);
    for (uint64_t at = 0; bytes.ok() && at < count; at += kBlockElements) {
      total.Merge(BlockStatistics(dtype, bytes->data() + at * DtypeBytes(dtype),
                                  std::min(kBlockElements, count - at), options));
    }
    return bytes.status();
  };
  Statistics total;
  if (item.count() <= kBlockElements) {
    RETURN_IF_ERROR(work(0, item.count(), total));
    return total;
  }
  ASSIGN_OR_RETURN(const auto parts, MapBlocks<Statistics>(item.count(), item.grain(), work));
  for (const Statistics& part : parts) total.Merge(part);
  return total;
}

absl::StatusOr<std::vector<int64_t>> CountInBins(const Item& item,
                                                 const std::vector<double>& edges) {
  const size_t last = edges.size() - 2;
  const double per_unit = static_cast<double>(last + 1) / (edges.back() - edges.front());
  std::vector<int64_t> counts(last + 1);
  std::mutex mutex;
  const auto work = [&](uint64_t first, uint64_t count, char&) {
    thread_local std::vector<double> storage;
    const std::span<double> values = Scratch(storage, count);
    RETURN_IF_ERROR(item.ReadDoubles(first, values));
    std::vector<int64_t> own(last + 1);
    for (const double x : values) {
      if (!std::isfinite(x)) continue;
      const double guess = (x - edges.front()) * per_unit;
      size_t bin = guess > 0 ? static_cast<size_t>(std::min<double>(guess, last)) : 0;
      while (bin > 0 && x < edges[bin]) --bin;
      while (bin < last && x >= edges[bin + 1]) ++bin;
      ++own[bin];
    }
    const std::lock_guard lock(mutex);
    for (size_t bin = 0; bin <= last; ++bin) counts[bin] += own[bin];
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(MapBlocks<char>(item.count(), item.grain(), work).status());
  return counts;
}

absl::StatusOr<TensorDifference> Compare(const Item& before, const Item& after,
                                         Closeness closeness) {
  const auto work = [&](uint64_t first, uint64_t count, TensorDifference& result) {
    thread_local std::vector<double> storage;
    const std::span<double> values = Scratch(storage, 2 * count);
    RETURN_IF_ERROR(before.ReadDoubles(first, values.first(count)));
    RETURN_IF_ERROR(after.ReadDoubles(first, values.last(count)));
    TensorDifference total = result;
    if (before.dtype == after.dtype && IsInteger(after.element_type()) &&
        DtypeBytes(after.element_type()) == 8) {
      std::string scratch[2];
      ASSIGN_OR_RETURN(const std::string_view old_bytes, before.View(first, count, scratch[0]));
      ASSIGN_OR_RETURN(const std::string_view new_bytes, after.View(first, count, scratch[1]));
      for (size_t i = 0; i < count; ++i) {  // Past 2^53, doubles would hide a small change.
        const uint64_t a = LoadLittleEndian<uint64_t>(&old_bytes[8 * i]),
                       b = LoadLittleEndian<uint64_t>(&new_bytes[8 * i]);
        if (a == b || values[i] != values[count + i]) continue;
        const double slack = closeness.absolute + closeness.relative * std::abs(values[i]);
        AddChange(0, std::min(a - b, b - a), {.relative = 0, .absolute = slack}, total);
      }
    }
    for (size_t i = 0; i < count; ++i) AddChange(values[i], values[count + i], closeness, total);
    result = total;
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(
      const auto parts,
      MapBlocks<TensorDifference>(before.count(), std::max(before.grain(), after.grain()), work));
  TensorDifference total;
  for (const TensorDifference& part : parts) {
    total.changed += part.changed;
    total.not_close += part.not_close;
    total.not_finite += part.not_finite;
    total.largest = std::max(total.largest, part.largest);
    total.squares += part.squares;
    total.squares_before += part.squares_before;
  }
  return total;
}

absl::Status ForEachBlock(const Item& item,
                          absl::FunctionRef<void(uint64_t, std::span<const double>)> visit) {
  std::vector<double> storage;
  for (uint64_t at = 0; at < item.count(); at += kChunkedReadElements) {
    const std::span<double> values =
        Scratch(storage, std::min(kChunkedReadElements, item.count() - at));
    RETURN_IF_ERROR(item.ReadDoubles(at, values));
    visit(at, values);
  }
  return absl::OkStatus();
}

}  // namespace trainyard
