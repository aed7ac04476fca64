// Prints the float32 operations a second that all threads reach when they do nothing but
// multiply-adds in registers: the best of many short tries.

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <vector>

#include "lib/base/stopwatch.h"
#include "lib/cli/processors.h"
#include "lib/kernels/isa.h"
#include "lib/kernels/parallel.h"
#include "lib/kernels/product_kernels.h"

int main() {
  using namespace trainyard;
  if (!ConfigureProcessors(std::nullopt).ok()) return 2;
  double best = 0;
  for (int attempt = 0; attempt < 20; ++attempt) {
    std::vector<double> operations(ThreadCount());
    const Stopwatch watch;
    ParallelFor(operations.size(), [&](size_t i, int) {
      operations[i] = Dispatch<ProductKernels>().spin(50'000'000);
    });
    best = std::max(best,
                    std::accumulate(operations.begin(), operations.end(), 0.0) / watch.seconds());
  }
  std::printf("%.0f %s\n", best, IsaName(ActiveIsa()).data());
}
