#pragma once

// What Linux says about this machine's page cache and processes.

#include <cstdint>
#include <string>

#include "lib/base/status.h"

namespace trainyard {

// Asks the kernel to drop a local file from the page cache, and says how many of its bytes are
// still there. Some file systems, such as tmpfs, keep them all.
absl::StatusOr<uint64_t> EvictFromPageCache(const std::string& path);

struct ProcessUsage {
  int64_t unique_bytes = 0, proportional_bytes = 0, swap_bytes = 0;  // USS, PSS and swap.
  int64_t read_bytes = 0;     // Through read calls, from the cache or not.
  int64_t storage_bytes = 0;  // From storage, by read calls or mappings.
  int processes = 0;
};

// Summed over a process and its descendants; 0 stands for this process.
ProcessUsage UsageOfProcessTree(int pid);

// How many files this process may have open.
uint64_t OpenFileLimit();

}  // namespace trainyard
