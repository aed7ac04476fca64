#pragma once

// JSON text. Numbers are the shortest that read back exactly, and non-finite ones are the strings
// "NaN", "Infinity" and "-Infinity". Bytes that are not UTF-8 become U+FFFD.

#include <cstdint>
#include <string>
#include <string_view>

#include "lib/json/json.h"

namespace trainyard {

// On one line, without spaces.
void AppendJson(const Json& value, std::string& out);
std::string ToJsonText(const Json& value);

// Indented by two spaces, with a final newline. For files that people read.
std::string ToIndentedJsonText(const Json& value);

// A hash that ignores the order of members and the difference between 1 and 1.0. It is the same
// in every release, so it may be stored.
uint64_t HashJson(const Json& value, uint64_t seed = 0);

// The parts, for printing many records without building them.
void AppendJsonString(std::string_view text, std::string& out);
void AppendJsonNumber(int64_t value, std::string& out);
void AppendJsonNumber(double value, std::string& out);
void AppendJsonNumber(float value, std::string& out);

}  // namespace trainyard
