#include "lib/kernels/parallel.h"

#include <omp.h>

#include <algorithm>

namespace trainyard {
namespace {

int& ChosenThreadCount() {
  static int threads = omp_get_max_threads();
  return threads;
}

}  // namespace

int ThreadCount() { return ChosenThreadCount(); }
void SetThreadCount(int threads) { ChosenThreadCount() = threads; }
int AvailableThreads() { return omp_in_parallel() ? 1 : ThreadCount(); }

void internal::RunParallel(size_t count, int least_threads, void (*call)(const void*, size_t, int),
                           const void* body) {
  const int threads = omp_in_parallel() ? 1 : std::max(ThreadCount(), least_threads);
  if (count <= 1 || threads == 1) {
    for (size_t index = 0; index < count; ++index) call(body, index, 0);
    return;
  }
#pragma omp parallel for schedule(dynamic) num_threads(threads)
  for (size_t index = 0; index < count; ++index) call(body, index, omp_get_thread_num());
}

}  // namespace trainyard
