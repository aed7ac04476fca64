#pragma once

#include <cstdint>
#include <optional>

#include "lib/base/status.h"
#include "lib/io/file_system.h"

namespace trainyard {

// Sets the kernels' thread count and instruction set from --threads, OMP_NUM_THREADS, the
// container's CPU quota and TRAINYARD_ISA.
absl::Status ConfigureProcessors(std::optional<int64_t> threads);

// The container's CPU quota in whole CPUs, rounded up, from cgroups of version 1 or 2.
std::optional<int> CpuQuota(FileSystem& files);

}  // namespace trainyard
