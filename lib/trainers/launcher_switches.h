#pragma once

// The options that take no value, between spaces: those of torch 2.13,
// accelerate 1.16 and DeepSpeed 0.19.

#include <string_view>

namespace trainyard {

inline constexpr std::string_view kTorchrunSwitches =
    "standalone m module no_python run_path virtual_local_rank use_env";
inline constexpr std::string_view kAccelerateSwitches =
    "q quiet cpu multi_gpu tpu enable_cpu_affinity dynamo_use_fullgraph "
    "dynamo_use_dynamic dynamo_use_regional_compilation use_deepspeed use_fsdp "
    "use_parallelism_config use_megatron_lm same_network m module no_python "
    "downcast_bf16 fp8_use_autocast_during_eval debug";
inline constexpr std::string_view kDeepSpeedSwitches =
    "module no_python no_local_rank no_ssh no_ssh_check force_multi save_pid "
    "elastic_training bind_cores_to_rank q quiet";

}  // namespace trainyard
