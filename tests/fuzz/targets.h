#pragma once

// Every parser, as a function of bytes. libFuzzer drives these (`make fuzz`), and the unit tests
// run them on each seed, cut and changed.

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace trainyard {

struct FuzzTarget {
  std::string_view name;
  // Says whether the input was accepted. It must not crash, hang or use much memory.
  bool (*run)(std::string_view bytes);
  std::string_view fixtures;  // Patterns under testdata/, separated by spaces.
};

bool FuzzSavedRecords(std::string_view bytes);

std::span<const FuzzTarget> FileFuzzTargets();
std::span<const FuzzTarget> TextFuzzTargets();
std::vector<FuzzTarget> AllFuzzTargets();

// Its fixtures, and testdata/fuzz/NAME/*: more seeds, and each input that once broke it.
std::vector<std::string> SeedPaths(const FuzzTarget& target);

}  // namespace trainyard
