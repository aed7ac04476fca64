#pragma once

// Catch2, version 2 or 3, and helpers for results that carry a status.

#if __has_include(<catch2/catch_all.hpp>)
#include <catch2/catch_all.hpp>
using Catch::Approx;
#else
#include <catch2/catch.hpp>
#endif

#include <string>
#include <utility>

#include "absl/status/statusor.h"

namespace trainyard {

// "ok", or the error's message: `CHECK(Outcome(Parse("{")) == "...")`.
inline std::string Outcome(const absl::Status& status) {
  return status.ok() ? "ok" : std::string(status.message());
}
template <typename T>
std::string Outcome(const absl::StatusOr<T>& result) {
  return Outcome(result.status());
}

// The value of a result that has to be good; otherwise the test stops with its message.
template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) FAIL(Outcome(result));
  return *std::move(result);
}
inline void Must(const absl::Status& status) {
  if (!status.ok()) FAIL(Outcome(status));
}

}  // namespace trainyard
