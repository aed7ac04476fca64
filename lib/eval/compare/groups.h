#pragma once

// A result broken down by a field of its data.

#include "lib/base/status.h"
#include "lib/eval/result.h"

namespace trainyard {

struct Group {
  Json value;  // Null for the rows that lack the field.
  Result result;
};

// An error, which names the fields that there are, unless one of the rows has this one. `field` is
// a key, or keys joined by dots.
absl::Status CheckField(std::span<const Json* const> rows, std::string_view field);

// A group for each value, in order, with its metrics and tallies. `result` has its examples.
absl::StatusOr<std::vector<Group>> GroupsOf(const Result& result, std::string_view field);

}  // namespace trainyard
