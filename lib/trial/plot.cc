#include "lib/trial/plot.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/str_format.h"

#include "lib/base/numbers.h"
#include "lib/trial/verbs.h"

namespace trainyard {
namespace {

constexpr size_t kMaxCharts = 200;

std::string LineLabel(const Target& target, const Item& item, bool names_path) {
  std::vector<std::string_view> parts;
  if (names_path) parts.emplace_back(target.job.empty() ? target.path : target.job);
  if (!item.run.empty() && item.run != ".") parts.push_back(item.run);
  if (item.mode != Mode::kNone && item.mode != Mode::kGlobal) parts.push_back(ModeName(item.mode));
  if (!item.worker.empty()) parts.push_back(item.worker);
  return parts.empty() ? target.path : Join(parts, " ");
}

void Transform(const PlotOptions& options, std::vector<PlotPoint>& points) {
  std::ranges::stable_sort(points, {}, &PlotPoint::x);
  double sum = 0, weight = 0;
  for (PlotPoint& point : points) {
    if (!std::isfinite(point.y)) continue;
    sum = options.smoothing * sum + point.y;
    weight = options.smoothing * weight + 1;
    point.y =
        options.logarithmic ? std::log10(sum / weight) : std::clamp(sum / weight, -1e300, 1e300);
  }
}

Axis RangeOf(const Chart& chart, double PlotPoint::*coordinate) {
  Axis axis = {INFINITY, -INFINITY};
  for (const PlotLine& line : chart.lines) {
    for (const PlotPoint& point : line.points) {
      if (!std::isfinite(point.*coordinate)) continue;
      axis.low = std::min(axis.low, point.*coordinate);
      axis.high = std::max(axis.high, point.*coordinate);
    }
  }
  if (axis.low > axis.high) return {};
  const double size = std::max(std::abs(axis.low), std::abs(axis.high));
  if (axis.high - axis.low > std::max(1e-9 * size, 1e-300)) return axis;
  const double margin = size > 1e-290 ? size / 10 : 1;
  return {axis.low - margin, axis.high + margin};
}

// Multiples of 1, 2 or 5 times a power of ten.
std::vector<double> RoundNumbers(const Axis& axis, int most, double least_gap) {
  const double rough = std::max(least_gap, (axis.high - axis.low) / most);
  const double power = std::pow(10, std::floor(std::log10(rough)));
  const double gap = power * (rough <= power       ? 1
                              : rough <= 2 * power ? 2
                              : rough <= 5 * power ? 5
                                                   : 10);
  std::vector<double> numbers;
  const double first = std::ceil(axis.low / gap);
  for (int i = 0; i <= most && (first + i) * gap <= axis.high; ++i)
    numbers.push_back((first + i) * gap + 0.0);
  return numbers;
}

}  // namespace

absl::StatusOr<std::vector<Chart>> GatherCharts(Context& context,
                                                const std::vector<Target>& targets,
                                                const PlotOptions& options) {
  std::map<std::string, std::map<std::string, std::vector<PlotPoint>>>
      curves;  // By name and label.
  std::map<std::string, size_t> styles;
  for (const Target& target : targets) {
    Sources sources(context, target);
    absl::Status status = sources.Refresh(false);
    const auto take = [&](const HeldItem& item) {
      const std::optional<double> value = item->step ? item->scalar() : std::nullopt;
      if (!value) return absl::OkStatus();
      const std::string label = LineLabel(target, *item, targets.size() > 1);
      styles.emplace(label, styles.size());
      curves[std::string(item->name)][label].push_back(
          {static_cast<double>(item->step.value_or(0)), *value});
      return absl::OkStatus();
    };
    context.Report(status.ok() ? ForEachSelected(sources, take) : status);
  }
  if (curves.empty() && context.report_count() == 0)
    return InvalidError("no scalar with steps is selected, so there is nothing to plot");
  if (curves.size() > kMaxCharts)
    return LimitError(curves.size(), " scalars are selected; choose at most ", kMaxCharts,
                      " with --name");
  std::vector<Chart> charts;
  for (auto& [name, lines] : curves) {
    Chart& chart = charts.emplace_back(Chart{name, options.logarithmic});
    for (auto& [label, points] : lines) {
      Transform(options, points);
      chart.lines.push_back({label, styles[label], std::move(points)});
    }
  }
  return charts;
}

Axis StepAxis(const Chart& chart, int ticks) {
  Axis axis = RangeOf(chart, &PlotPoint::x);
  for (const double step : RoundNumbers(axis, ticks, 1)) {
    axis.ticks.emplace_back(step, HumanCount(static_cast<int64_t>(std::clamp(step, -9e18, 9e18))));
  }
  return axis;
}

Axis ValueAxis(const Chart& chart, int ticks) {
  Axis axis = RangeOf(chart, &PlotPoint::y);
  const double margin = (axis.high - axis.low) / 25;
  axis = {axis.low - margin, axis.high + margin};
  const bool by_decades = chart.logarithmic && axis.high - axis.low >= 2;
  const bool by_values = chart.logarithmic && !by_decades;
  const Axis numbered =
      by_values ? Axis{std::pow(10, axis.low), std::pow(10, std::min(axis.high, 308.0))} : axis;
  for (const double number : RoundNumbers(numbered, ticks, by_decades ? 1 : 1e-307)) {
    axis.ticks.emplace_back(by_values ? std::log10(number) : number,
                            absl::StrFormat("%.7g", by_decades ? std::pow(10, number) : number));
  }
  return axis;
}

std::vector<PlotPoint> Envelope(const PlotLine& line, const Axis& x, const Axis& y, int columns) {
  const auto group = [&](const PlotPoint& point) {
    return std::pair(static_cast<int>(x.Share(point.x) * columns), std::isfinite(point.y));
  };
  std::vector<PlotPoint> kept;
  for (auto begin = line.points.begin(), end = begin; begin != line.points.end(); begin = end) {
    while (end != line.points.end() && group(*end) == group(*begin)) ++end;
    const auto [low, high] = std::ranges::minmax_element(begin, end, {}, &PlotPoint::y);
    for (const auto& point : std::set{begin, low, high, end - 1})
      kept.push_back({x.Share(point->x), y.Share(point->y)});
  }
  return kept;
}

}  // namespace trainyard
