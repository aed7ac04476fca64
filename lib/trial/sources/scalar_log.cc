#include "lib/trial/sources/scalar_log.h"

#include <algorithm>
#include <cmath>

#include "lib/base/numbers.h"

namespace trainyard {
namespace {

constexpr size_t kScalarsPerPage = 512;

}  // namespace

absl::Status ScalarLog::Refresh(bool live) {
  points_.clear();
  values_.clear();
  TrackedRuns runs;
  const absl::Status status = Read(runs);
  if (!status.ok()) versions_.clear();
  for (const TrackedRun& run : runs) {
    for (const absl::Status& problem : run.problems) {
      if (reported_.emplace(problem.message()).second) diagnostics_.Report(problem);
    }
    if (selection_.HasRun(run.name)) Take(run);
  }
  if (!runs.empty()) ended_ = std::ranges::all_of(runs, &TrackedRun::has_ended);
  return live ? absl::OkStatus() : status;  // A file may be half written.
}

bool ScalarLog::HasChanged(const std::string& path) {
  const FileInfo info = files().Stat(path).value_or(FileInfo());
  NoteWrite(info);
  const auto [known, is_new] = versions_.emplace(path, info.version);
  // A folder's own version says nothing of the files below it.
  return std::exchange(known->second, info.version) != info.version || is_new || info.is_folder;
}

// Only the steps after those already seen are new.
void ScalarLog::Take(const TrackedRun& run) {
  if (!run.settings.empty()) settings_[run.name] = Json::ObjectOfLast(run.settings);
  std::vector<uint32_t> numbers;
  for (const std::string& name : run.curves) {
    const auto [known, is_new] = numbers_.emplace(std::pair(run.name, name), series_.size());
    if (is_new)
      series_.push_back({run.name, name, selection_.HasName(run.name, name, collections())});
    numbers.push_back(known->second);
  }
  std::vector<Point> points;
  points.reserve(run.values.size());
  if (values_.empty()) values_.reserve(run.values.size());
  std::vector<int64_t> latest(run.curves.size(), INT64_MIN);
  bool has_repeats = false;
  for (const auto& [step, wall_time, value, curve] : run.values) {
    const Series& series = series_[numbers[curve]];
    if (!series.selected || step <= series.last_step) continue;
    has_repeats |= step <= std::exchange(latest[curve], step);
    points.push_back(
        {step, wall_time, numbers[curve], false, static_cast<uint32_t>(values_.size())});
    values_.push_back(value);
  }
  if (has_repeats) {
    std::vector<uint32_t> repeats = ResolveRestarts(selection_.restarts, points);
    // Trainers log these again with each evaluation.
    std::erase_if(repeats, [&](uint32_t series) {
      const std::string& name = series_[series].name;
      return name.ends_with("epoch") || name.ends_with("global_step");
    });
    if (!repeats.empty())
      diagnostics_.Note(RestartsNote(path_, run.name, selection_.restarts, repeats.size()));
  } else if (!std::ranges::is_sorted(points, {}, &Point::step)) {
    std::ranges::stable_sort(points, {}, &Point::step);
  }
  double newest = 0;
  for (const Point& point : points) {
    series_[point.series].last_step = point.step;
    if (point.wall_time > newest && point.wall_time < 9e9) newest = point.wall_time;
  }
  if (newest > 0) NoteWrite({.modified_ns = static_cast<int64_t>(newest * 1e9)});
  if (points_.empty()) points_.swap(points);
  points_.insert(points_.end(), points.begin(), points.end());
}

size_t ScalarLog::page_count() const { return CeilDiv(points_.size(), kScalarsPerPage); }

void ScalarLog::Load(size_t index, Depth, Page& page) const {
  const auto rest = std::span(points_).subspan(index * kScalarsPerPage);
  const auto points = rest.first(std::min(rest.size(), kScalarsPerPage));
  // The scalars are copied, since a page may outlive the next Refresh.
  char* scalar = page.texts.emplace_back(sizeof(double) * points.size(), '\0').data();
  page.items.reserve(points.size());
  for (const Point& point : points) {
    const Series& series = series_[point.series];
    Item item = {.name = series.name,
                 .run = series.run,
                 .step = point.step,
                 .dtype = Dtype::kFloat64,
                 .shape = Shape()};
    if (!std::isnan(point.wall_time)) item.wall_time = point.wall_time;
    if (!selection_.HasPlace(item, point.step == series.last_step)) continue;
    std::memcpy(scalar, &values_[point.payload], sizeof(double));
    item.bytes = {std::exchange(scalar, scalar + sizeof(double)), sizeof(double)};
    page.items.push_back(std::move(item));
  }
  page.size_bytes = 64 * page.items.size();
}

}  // namespace trainyard
