#include "lib/base/random.h"
#include "lib/io/local_file_system.h"
#include "tests/fuzz/targets.h"
#include "tests/support/catch.h"

namespace trainyard {

// The sanitizers judge the damaged forms. That some are refused shows that they reach the parser.
TEST_CASE("each parser takes a seed whole, and survives every seed cut and changed", "[fuzz]") {
  const FuzzTarget target = GENERATE(from_range(AllFuzzTargets()));
  INFO(target.name);
  Random random(1);
  int accepted = 0, refused = 0;
  for (const std::string& path : SeedPaths(target)) {
    const std::string seed = Must(LocalFileSystem().ReadFile(path, 1 << 20));
    accepted += target.run(seed) ? 1 : 0;
    for (int round = 0; round < 12 && !seed.empty(); ++round) {
      std::string changed = seed;
      changed[random.Below(seed.size())] = static_cast<char>(random.Next());
      target.run(changed);
      refused += target.run(seed.substr(0, seed.size() * round / 12)) ? 0 : 1;
    }
  }
  CHECK(accepted > 0);
  CHECK(refused > 0);
}

}  // namespace trainyard
