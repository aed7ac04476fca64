#pragma once

#include <ostream>

#include "lib/json/parse.h"
#include "lib/json/write.h"
#include "tests/support/catch.h"

namespace trainyard {

// So that a failed comparison shows both values.
inline std::ostream& operator<<(std::ostream& out, const Json& value) {
  return out << ToJsonText(value);
}

// A JSON literal of a test.
inline Json JsonOf(std::string_view text) { return Must(ParseJson(text, "test")); }

}  // namespace trainyard
