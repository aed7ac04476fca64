#include "tests/fuzz/targets.h"

#include <glob.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "lib/base/environment.h"
#include "lib/base/strings.h"
#include "lib/kernels/parallel.h"

namespace trainyard {

std::vector<FuzzTarget> AllFuzzTargets() {
  std::vector<FuzzTarget> all(FileFuzzTargets().begin(), FileFuzzTargets().end());
  all.insert(all.end(), TextFuzzTargets().begin(), TextFuzzTargets().end());
  return all;
}

std::vector<std::string> SeedPaths(const FuzzTarget& target) {
  const std::string patterns = Cat(target.fixtures, " fuzz/", target.name, "/*");
  std::vector<std::string> paths;
  for (const std::string_view pattern : Split(Trim(patterns), ' ')) {
    glob_t found{};
    glob(Cat("testdata/", pattern).c_str(), 0, nullptr, &found);
    paths.insert(paths.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
    globfree(&found);
  }
  return paths;
}

}  // namespace trainyard

// FUZZ_TARGET picks one. Without it, each is listed with its seeds.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  using namespace trainyard;
  static const FuzzTarget chosen = [] {
    SetThreadCount(1);
    for (const FuzzTarget& target : AllFuzzTargets()) {
      if (target.name == Variable("FUZZ_TARGET")) return target;
    }
    for (const FuzzTarget& target : AllFuzzTargets()) {
      std::puts(Cat(target.name, " ", Join(SeedPaths(target), ",")).c_str());
    }
    std::fflush(stdout);
    std::_Exit(0);
  }();
  chosen.run({reinterpret_cast<const char*>(bytes), size});
  return 0;
}
