#include "lib/kernels/parallel.h"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <new>

namespace trainyard {
namespace {

int& ChosenThreadCount() {
  static int threads = omp_get_max_threads();
  return threads;
}

// A loop ends only once every thread has been scheduled. On processors that other programs use too,
// that can take far longer than the work, so after a few such waits we use half as many for a
// while.
class Crowding {
 public:
  int Limit(int threads) const {
    return omp_get_wtime() < until_seconds_ ? std::min(threads, limit_) : threads;
  }

  void Note(int threads, double work_end_seconds) {
    constexpr double kStallSeconds = 1e-3, kMemorySeconds = 0.05, kPauseSeconds = 0.3;
    const double now = omp_get_wtime();
    if (now - work_end_seconds < kStallSeconds) return;
    stalls_ = now - last_stall_seconds_ < kMemorySeconds ? stalls_ + 1 : 1;
    last_stall_seconds_ = now;
    if (stalls_ < 4) return;
    limit_ = threads / 2;
    until_seconds_ = now + kPauseSeconds;
  }

 private:
  int stalls_ = 0, limit_ = 1;
  double last_stall_seconds_ = 0, until_seconds_ = 0;
};

}  // namespace

int ThreadCount() { return ChosenThreadCount(); }
void SetThreadCount(int threads) { ChosenThreadCount() = threads; }
int AvailableThreads() { return omp_in_parallel() ? 1 : ThreadCount(); }

void internal::RunParallel(size_t count, int least_threads, void (*call)(const void*, size_t, int),
                           const void* body) {
  thread_local Crowding crowding;
  const int threads =
      count <= 1 || omp_in_parallel() ? 1 : std::max(crowding.Limit(ThreadCount()), least_threads);
  if (threads == 1) {
    for (size_t index = 0; index < count; ++index) call(body, index, 0);
    return;
  }
  double work_end_seconds = 0;
  std::atomic<bool> out_of_memory = false;  // No exception may leave a parallel region.
#pragma omp parallel num_threads(threads) reduction(max : work_end_seconds)
  {
    bool worked = false;
#pragma omp for schedule(dynamic) nowait
    for (size_t index = 0; index < count; ++index) {
      try {
        if (!out_of_memory) call(body, index, omp_get_thread_num());
      } catch (const std::bad_alloc&) {
        out_of_memory = true;
      }
      worked = true;
    }
    if (worked) work_end_seconds = omp_get_wtime();
  }
  if (out_of_memory) throw std::bad_alloc();
  if (least_threads == 1) crowding.Note(threads, work_end_seconds);
}

}  // namespace trainyard
