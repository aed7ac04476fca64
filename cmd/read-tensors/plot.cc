// The verb `plot`.

#include "cmd/read-tensors/drawing.h"
#include "cmd/read-tensors/live_view.h"
#include "cmd/read-tensors/verbs.h"
#include "lib/cli/destination.h"

namespace trainyard {
namespace {

class CurveTaker : public Consumer {
 public:
  explicit CurveTaker(CurveSet& curves) : curves_(curves) {}

  absl::Status Take(const Sources& sources) override {
    const size_t before = curves_.points_taken();
    RETURN_IF_ERROR(curves_.Take(sources));
    took_any_ |= curves_.points_taken() > before;
    return absl::OkStatus();
  }
  absl::Status Finish(const Sources& sources) override {
    if (took_any_ || sources.has_reported()) return absl::OkStatus();
    return InvalidError(sources.target().path,
                        ": no scalar with steps is selected; see the verb list");
  }

 private:
  CurveSet& curves_;
  bool took_any_ = false;
};

absl::Status WriteSvg(Context& context, const std::string& path, const std::vector<Chart>& charts) {
  ASSIGN_OR_RETURN(Destination destination, Destination::Open(context.files(), path));
  RETURN_IF_ERROR(destination.Write(SvgCharts(charts)));
  return destination.Finish(context.exit_status() == kExitDone);
}

}  // namespace

void GatherCurves(Context& context, const std::vector<Target>& targets, const FollowOptions& follow,
                  CurveSet& curves) {
  Consume(context.files(), context, targets, follow,
          [&](const Target&) { return std::make_unique<CurveTaker>(curves); });
}

absl::Status Plot(Context& context, const TensorOptions& options,
                  const std::vector<Target>& targets) {
  const Terminal& terminal = context.out().terminal();
  const bool color = terminal.has_color && context.out().format() == "table";
  const int width = terminal ? std::min(80, static_cast<int>(terminal.columns)) : 80;
  const bool to_file = !options.svg_path.empty() && options.svg_path != "-";
  CurveSet curves;
  LiveView view;
  size_t points_drawn = 0;
  FollowOptions follow = options.follow;
  follow.before_pause = [&] {
    if (std::exchange(points_drawn, curves.points_taken()) == curves.points_taken()) return;
    const auto charts = ChartsOfCurves(curves, targets.size() > 1, options.plot);
    if (!charts.ok()) return;  // The end reports it.
    if (to_file) return context.Report(WriteSvg(context, options.svg_path, *charts));
    if (view.is_shown())
      view.Draw(
          TerminalCharts(*charts, options.width.value_or(std::min(80, view.columns())), color));
  };
  GatherCurves(context, targets, follow, curves);
  view.Erase();
  ASSIGN_OR_RETURN(const std::vector<Chart> charts,
                   ChartsOfCurves(curves, targets.size() > 1, options.plot));
  if (charts.empty()) return absl::OkStatus();
  if (to_file) return WriteSvg(context, options.svg_path, charts);
  if (options.svg_path == "-") return context.out().WriteText(SvgCharts(charts));
  return context.out().WriteAside(TerminalCharts(charts, options.width.value_or(width), color));
}

}  // namespace trainyard
