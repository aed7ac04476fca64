#pragma once

// Scalar curves, drawn for a terminal or as SVG.

#include <string>
#include <vector>

#include "lib/trial/target.h"

namespace trainyard {

struct PlotPoint {
  double x, y;  // A y that is not finite breaks the line, and is marked.
};
struct PlotLine {
  std::string label;
  size_t style = 0;               // The same for a label in every chart.
  std::vector<PlotPoint> points;  // By x.
};
struct Chart {
  std::string title;
  bool logarithmic = false;  // Each y is then the decimal logarithm of the value.
  std::vector<PlotLine> lines;
};

struct PlotOptions {
  double smoothing = 0;  // The weight of the past in a running mean, as in TensorBoard.
  bool logarithmic = false;
};

// A chart for each selected name, with a line for each path, run, mode and worker.
absl::StatusOr<std::vector<Chart>> GatherCharts(Context& context,
                                                const std::vector<Target>& targets,
                                                const PlotOptions& options);

struct Axis {
  double low = 0, high = 1;
  std::vector<std::pair<double, std::string>> ticks;  // At round numbers.

  double Share(double value) const { return (value - low) / (high - low); }
};
Axis StepAxis(const Chart& chart, int ticks);
Axis ValueAxis(const Chart& chart, int ticks);

// `line` in shares of the axes. Of the points in each of `columns`, it keeps the first, lowest,
// highest and last, so the picture is that of all points and no spike is lost.
std::vector<PlotPoint> Envelope(const PlotLine& line, const Axis& x, const Axis& y, int columns);

std::string TerminalCharts(const std::vector<Chart>& charts, int width, bool color);
std::string SvgCharts(const std::vector<Chart>& charts);

}  // namespace trainyard
