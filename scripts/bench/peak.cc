// Prints the float32 operations a second that all threads reach when they do nothing but
// multiply-adds in registers, the instruction set, and the bytes a second that they can read from
// memory. Each figure is the best of many short tries.

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <vector>

#include "lib/base/stopwatch.h"
#include "lib/cli/processors.h"
#include "lib/kernels/arena.h"
#include "lib/kernels/isa.h"
#include "lib/kernels/parallel.h"
#include "lib/kernels/product_kernels.h"

namespace trainyard {
namespace {

// `work(thread)` returns how much it did.
template <typename Work>
double BestRate(int attempts, const Work& work) {
  double best = 0;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    std::vector<double> done(ThreadCount());
    const Stopwatch watch;
    ParallelFor(done.size(), [&](size_t i, int) { done[i] = work(i); });
    best = std::max(best, std::accumulate(done.begin(), done.end(), 0.0) / watch.seconds());
  }
  return best;
}

// Touches each cache line once. A core reads faster from several places at a time.
double BytesPerSecond() {
  const size_t share = (size_t{1} << 30) / ThreadCount();
  Arena arena;
  char* const memory = arena.Allocate<char>(share * ThreadCount());
  std::fill_n(memory, share * ThreadCount(), 1);
  double best = 0;
  for (const size_t streams : {1, 3, 5, 7}) {
    const size_t length = share / streams;
    best = std::max(best, BestRate(6, [&](size_t thread) {
                      const char* const own = memory + thread * share;
                      size_t lines = 0;
                      for (size_t at = 0; at < length; at += 64) {
                        for (size_t stream = 0; stream < streams; ++stream)
                          lines += own[stream * length + at];
                      }
                      return 64.0 * static_cast<double>(lines);
                    }));
  }
  return best;
}

}  // namespace
}  // namespace trainyard

int main() {
  using namespace trainyard;
  if (!ConfigureProcessors(std::nullopt).ok()) return 2;
  const double operations =
      BestRate(20, [](size_t) { return Dispatch<ProductKernels>().spin(50'000'000); });
  std::printf("%.0f %s %.0f\n", operations, IsaName(ActiveIsa()).data(), BytesPerSecond());
}
