#include "lib/kernels/parallel.h"

#include <new>

#include "tests/support/catch.h"

namespace trainyard {

TEST_CASE("running out of memory in a loop reaches its caller", "[kernels]") {
  const auto greedy = [](size_t index, int) {
    if (index == 5) throw std::bad_alloc();
  };
  CHECK_THROWS_AS(ParallelFor(10, greedy, 2), std::bad_alloc);
}

}  // namespace trainyard
