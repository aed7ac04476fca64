#pragma once

// The one OpenMP loop wrapper.

#include <cstddef>

namespace trainyard {

int ThreadCount();
void SetThreadCount(int threads);

// Threads that a ParallelFor started here would use: one inside another ParallelFor.
int AvailableThreads();

namespace internal {
void RunParallel(size_t count, int least_threads, void (*call)(const void*, size_t, int),
                 const void* body);
}

// Calls body(index, thread) for each index below `count`. Indices are handed out in rising order
// to whichever thread is free; `thread` is below AvailableThreads(), for per-thread scratch space.
// A single index, or a loop inside another, runs on the calling thread.
//
// A body that mostly waits may ask for `least_threads`, and `thread` may then be as high as that.
template <typename Body>
void ParallelFor(size_t count, const Body& body, int least_threads = 1) {
  const auto call = [](const void* erased, size_t index, int thread) {
    (*static_cast<const Body*>(erased))(index, thread);
  };
  internal::RunParallel(count, least_threads, call, &body);
}

// Calls body(first, size) for consecutive ranges of `count` items, each of at most `grain`.
template <typename Body>
void ParallelForRanges(size_t count, size_t grain, const Body& body) {
  ParallelFor((count + grain - 1) / grain, [&](size_t range, int) {
    const size_t first = range * grain;
    body(first, count - first < grain ? count - first : grain);
  });
}

}  // namespace trainyard
