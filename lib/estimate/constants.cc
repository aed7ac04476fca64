#include "lib/estimate/constants.h"

#include "lib/json/field_reader.h"
#include "lib/json/parse.h"

namespace trainyard {
namespace {

constexpr int kCalibrationVersion = 1;
constexpr std::string_view kBuiltInCalibration =
#include "lib/estimate/constants.jsonl.inc"
    ;

}  // namespace

const std::array<ConstantName, 24> kConstantNames = {{
    {"activation_scale", &Constants::activation_scale},
    {"fragmentation", &Constants::fragmentation, false},
    {"context_bytes", &Constants::context_bytes, false},
    {"collective_buffer_bytes", &Constants::collective_buffer_bytes, false},
    {"matmul_efficiency", &Constants::matmul_efficiency},
    {"matmul_efficiency_hopper", &Constants::matmul_efficiency_hopper},
    {"matmul_half_width", &Constants::matmul_half_width},
    {"matmul_half_rows", &Constants::matmul_half_rows},
    {"attention_efficiency", &Constants::attention_efficiency},
    {"attention_efficiency_hopper", &Constants::attention_efficiency_hopper},
    {"fp8_speedup", &Constants::fp8_speedup},
    {"expert_cost", &Constants::expert_cost},
    {"stock_layer_traffic", &Constants::stock_layer_traffic},
    {"fused_layer_traffic", &Constants::fused_layer_traffic},
    {"adapter_traffic", &Constants::adapter_traffic},
    {"loss_traffic", &Constants::loss_traffic},
    {"dequantize_traffic", &Constants::dequantize_traffic},
    {"optimizer_traffic", &Constants::optimizer_traffic},
    {"link_efficiency", &Constants::link_efficiency},
    {"collective_latency_seconds", &Constants::collective_latency_seconds},
    {"network_bytes_per_second", &Constants::network_bytes_per_second},
    {"exposed_share", &Constants::exposed_share},
    {"host_layer_seconds", &Constants::host_layer_seconds},
    {"host_adapter_seconds", &Constants::host_adapter_seconds},
}};

Constants BuiltInConstants() {
  const Json record = ParseJson(kBuiltInCalibration, "constants.jsonl").value();
  Constants constants{};
  for (const ConstantName& constant : kConstantNames) {
    constants.*constant.member = record["constants"][constant.name].as_double();
  }
  return constants;
}

absl::StatusOr<Constants> ParseCalibration(const Json& record, std::string_view name) {
  if (record["kind"] != "calibration") {
    return InvalidError(name, ": is no calibration; make one with `estimate calibrate`");
  }
  if (record["version"] != kCalibrationVersion) {
    return UnsupportedError(name, ": has version ", Describe(record["version"]),
                            ", and this release reads version ", kCalibrationVersion);
  }
  Constants constants = BuiltInConstants();
  FieldReader read(record["constants"], name);
  for (const ConstantName& constant : kConstantNames) {
    double& value = constants.*constant.member;
    value = read.Number(constant.name).value_or(value);
    if (!(value > 1e-12 && value < 1e15))
      read.Refuse(constant.name, "must be between 1e-12 and 1e15");
  }
  RETURN_IF_ERROR(read.status());
  return constants;
}

Json CalibrationRecord(const Constants& constants) {
  Json values;
  for (const ConstantName& constant : kConstantNames) {
    values.Set(constant.name, Json::Float32(static_cast<float>(constants.*constant.member)));
  }
  return Json::Object(
      {{"kind", "calibration"}, {"version", kCalibrationVersion}, {"constants", values}});
}

}  // namespace trainyard
