#include "lib/eval/external.h"

#include <cmath>

#include "lib/base/stopwatch.h"
#include "lib/io/subprocess.h"
#include "lib/json/parse.h"

namespace trainyard {
namespace {

constexpr size_t kKeptOutputBytes = 256 << 10;

absl::StatusOr<std::string> ReadEndOfOutput(ByteSource& output) {
  std::string tail;
  for (char block[16 << 10];;) {
    ASSIGN_OR_RETURN(const size_t size, output.Read(block));
    if (size == 0) return tail;
    tail.append(block, size);
    if (tail.size() > 2 * kKeptOutputBytes) tail.erase(0, tail.size() - kKeptOutputBytes);
  }
}

// The object may be spread over lines. It is the last one that starts a line.
absl::StatusOr<Json> MetricsAtEnd(std::string_view output) {
  output = Trim(output);
  size_t start = output.size();
  do {
    start = start == 0 ? std::string_view::npos : output.rfind('{', start - 1);
  } while (start != std::string_view::npos && start > 0 && output[start - 1] != '\n' &&
           output[start - 1] != '\r');
  const absl::StatusOr<Json> metrics =
      ParseJson(start == std::string_view::npos ? "" : output.substr(start), "");
  if (!metrics.ok() || metrics->members().empty()) {
    return InvalidError("its output ends with ", Quote(output.substr(output.rfind('\n') + 1)),
                        ", not with a JSON object of metrics");
  }
  for (const auto& [name, value] : metrics->members()) {
    if (value.is_number() || value == "NaN" || value == "Infinity" || value == "-Infinity")
      continue;
    return InvalidError("its metric ", Quote(name), " is ", Describe(value), ", not a number");
  }
  return *metrics;
}

}  // namespace

absl::StatusOr<Result> EvaluateExternally(const std::vector<std::string>& command,
                                          const std::string& checkpoint) {
  const Stopwatch watch;
  ASSIGN_OR_RETURN(const std::unique_ptr<Subprocess> process,
                   Subprocess::Start(SubstituteItem(command, checkpoint)));
  ASSIGN_OR_RETURN(const std::string output, ReadEndOfOutput(process->output()));
  RETURN_IF_ERROR(process->Wait());
  ASSIGN_OR_RETURN(Json metrics, At(command[0], MetricsAtEnd(output)));
  return Result{Json::Object({{"seconds", std::round(watch.seconds() * 1e4) / 1e4},
                              {"metrics", std::move(metrics)},
                              {"standard_errors", Json::Object()}})};
}

}  // namespace trainyard
