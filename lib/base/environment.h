#pragma once

#include <cstdlib>
#include <functional>
#include <string>

namespace trainyard {

// An environment variable's value; empty if it is not set.
inline std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Variable, or what a test puts in its place.
using VariableReader = std::function<std::string(const char*)>;

}  // namespace trainyard
