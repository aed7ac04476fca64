#include "lib/cli/processors.h"

#include <algorithm>
#include <cstdlib>

#include "lib/base/environment.h"
#include "lib/base/numbers.h"
#include "lib/base/suggest.h"
#include "lib/io/local_file_system.h"
#include "lib/kernels/isa.h"
#include "lib/kernels/parallel.h"

namespace trainyard {
namespace {

absl::Status ChooseIsa(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Isa isa : SupportedIsas()) {
    names.push_back(IsaName(isa));
    if (name != IsaName(isa)) continue;
    SetActiveIsa(isa);
    return absl::OkStatus();
  }
  return UsageError("TRAINYARD_ISA: on this machine, ", NotOneOf(name, names));
}

}  // namespace

std::optional<int> CpuQuota(FileSystem& files) {
  const auto read = [&](std::string_view name) {
    return std::string(Trim(files.ReadFile(Cat("/sys/fs/cgroup/", name), 256).value_or("")));
  };
  std::string text = read("cpu.max");
  if (text.empty()) text = Cat(read("cpu/cpu.cfs_quota_us"), " ", read("cpu/cpu.cfs_period_us"));
  const std::vector<std::string_view> words = Split(text, ' ');
  const int64_t quota = ParseInt(words.front()).value_or(0);
  const int64_t period = ParseInt(words.back()).value_or(0);
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(CeilDiv(quota, period));
}

absl::Status ConfigureProcessors(std::optional<int64_t> threads) {
  if (threads) {
    SetThreadCount(static_cast<int>(*threads));
  } else if (std::getenv("OMP_NUM_THREADS") == nullptr) {
    LocalFileSystem files;
    SetThreadCount(std::min(ThreadCount(), CpuQuota(files).value_or(ThreadCount())));
  }
  const std::string isa = Variable("TRAINYARD_ISA");
  return isa.empty() ? absl::OkStatus() : ChooseIsa(isa);
}

}  // namespace trainyard
