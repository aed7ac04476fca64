#include "cmd/read-tensors/live_view.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "absl/strings/str_format.h"

#include "cmd/read-tensors/drawing.h"
#include "lib/base/environment.h"
#include "lib/base/numbers.h"
#include "lib/cli/terminal.h"
#include "lib/json/parse.h"
#include "lib/trial/curve_names.h"

namespace trainyard {
namespace {

int TerminalRows() {
  winsize size = {};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  return size.ws_row > 0 ? size.ws_row : 24;
}

// The reward if there is one, and else the training loss: the one that was logged last.
const LoggedCurve* MainCurve(const CurveSet& curves) {
  const auto rank = [](const LoggedCurve& curve) {
    const std::string name = CommonName(curve.name, {});
    const int kind = name.starts_with("eval/")                 ? 0
                     : RoleOfCurve(name) == CurveRole::kReward ? 3
                     : name == "loss" && curve.values.size() > 1
                         ? 2
                         : name.find("loss") != std::string::npos;
    const double time = curve.values.back().wall_time;
    return std::tuple(kind, std::isnan(time) ? 0 : time, curve.values.size());
  };
  return curves.all().empty() ? nullptr : &*std::ranges::max_element(curves.all(), {}, rank);
}

}  // namespace

LiveView::LiveView() : is_shown_(isatty(STDERR_FILENO) == 1 && Variable("TERM") != "dumb") {}

int LiveView::columns() const {
  return std::max(static_cast<int>(Terminal::Of(STDERR_FILENO).columns), 30);
}

void LiveView::Draw(std::string_view text) {
  if (!is_shown_) return;
  const std::string wrapped = WrapLines(text, columns());
  std::vector<std::string_view> lines = Split(wrapped, '\n');
  lines.resize(std::min<size_t>(lines.size(), std::max(TerminalRows() - 1, 1)));
  // Wrapping is off meanwhile, so that the lines can be counted.
  std::fputs(
      Cat("\r\033[J\033[?7l\n", Join(lines, "\n"), "\033[?7h\r\033[", lines.size(), "A").c_str(),
      stderr);
  is_drawn_ = true;
}

void LiveView::Erase() {
  if (std::exchange(is_drawn_, false)) std::fputs("\r\033[J", stderr);
}

absl::Status RunGauge::Take(const Sources& sources) {
  RETURN_IF_ERROR(settings_.Take(sources));
  return curves_.Take(sources, /*logs_only=*/true);
}

std::string RunGauge::Text(int columns) {
  const LoggedCurve* curve = MainCurve(curves_);
  if (curve == nullptr) return Printable(target_.path) + ": no curve has been logged yet\n";
  if (std::exchange(points_in_text_, curves_.points_taken()) != curves_.points_taken())
    text_ = Describe(*curve, columns);
  return text_;
}

std::optional<double> RunGauge::LastStep(int64_t step) const {
  if (const auto state = FindTrainerState(files_, target_.path)) {
    const double last = NumberOr(ReadJsonFile(files_, *state).value_or(Json())["max_steps"], 0);
    if (last > static_cast<double>(step)) return last;
  }
  Silence silence;  // The view is drawn again and again.
  std::vector<RunSettings> runs = settings_.Finish(files_, silence, target_);
  if (runs.empty()) return std::nullopt;
  const auto setting = [&](const std::string& name) {
    const Json& value = runs.back().values[name];
    return NumberOr(value, ParseDouble(TextOr(value)).value_or(0));
  };
  if (setting("max_steps") > 0) return setting("max_steps");
  for (const LoggedCurve& curve : curves_.all()) {
    const LoggedCurve::Value& epoch = curve.values.back();
    if (CommonName(curve.name, {}) == "epoch" && epoch.value > 0 && setting("num_train_epochs") > 0)
      return std::round(static_cast<double>(epoch.step) / epoch.value *
                        setting("num_train_epochs"));
  }
  return std::nullopt;
}

std::string RunGauge::Describe(const LoggedCurve& curve, int columns) {
  constexpr size_t kPointsForSpeed = 20;
  constexpr int kGaugeRows = 6;
  const LoggedCurve::Value
      &now = curve.values.back(),
      &then = curve.values[curve.values.size() - std::min(curve.values.size(), kPointsForSpeed)];
  if (!first_step_) first_step_ = now.step, since_first_ = Stopwatch();
  const auto step = static_cast<double>(now.step);
  // A log without times is timed by when its points reach us.
  const double speed =
      now.wall_time > then.wall_time
          ? (step - static_cast<double>(then.step)) / (now.wall_time - then.wall_time)
          : (step - static_cast<double>(first_step_.value_or(0))) / since_first_.seconds();
  const double last = LastStep(now.step).value_or(0);
  std::string title = Cat(target_.path, ": step ", HumanCount(now.step));
  if (last >= step && last < 1e15) title += Cat(" of ", HumanCount(static_cast<int64_t>(last)));
  title += Cat(", ", curve.name, " ", HumanNumber(now.value));
  if (speed > 0)
    title += speed < 1 ? absl::StrFormat(", %.1f s/step", 1 / speed)
                       : absl::StrFormat(", %.1f steps/s", speed);
  if (speed > 0 && last > step) title += Cat(", ", HumanSeconds((last - step) / speed), " left");
  return TerminalCharts({{title, false, {LineOf(curve, curve.Label(false), {})}}},
                        std::min(columns, 100), false, kGaugeRows);
}

}  // namespace trainyard
