#pragma once

#include <cstdlib>
#include <string>

namespace trainyard {

// An environment variable's value; empty if it is not set.
inline std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace trainyard
