#pragma once

// The fitted constants of the memory and speed models, and the file that stores them.

#include <array>
#include <string_view>

#include "lib/base/status.h"
#include "lib/json/json.h"

namespace trainyard {

// estimate(1) says what each means. All are positive.
struct Constants {
  double activation_scale, fragmentation, context_bytes, collective_buffer_bytes;
  double matmul_efficiency, matmul_efficiency_hopper, matmul_half_width, matmul_half_rows;
  double attention_efficiency, attention_efficiency_hopper, fp8_speedup, expert_cost;
  double stock_layer_traffic, fused_layer_traffic, adapter_traffic, loss_traffic;
  double dequantize_traffic, optimizer_traffic;
  double link_efficiency, collective_latency_seconds, network_bytes_per_second, exposed_share;
  double host_layer_seconds, host_adapter_seconds;
};

struct ConstantName {
  std::string_view name;
  double Constants::*member;
  bool fitted = true;  // The others come from where runs fail, which no error term measures.
};
extern const std::array<ConstantName, 24> kConstantNames;

Constants BuiltInConstants();

// The `constants` of a calibration record, over the built-in ones. `name` is for errors.
absl::StatusOr<Constants> ParseCalibration(const Json& record, std::string_view name);
Json CalibrationRecord(const Constants& constants);

}  // namespace trainyard
