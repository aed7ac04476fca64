#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/status.h"
#include "lib/json/json.h"

namespace trainyard {

// Takes typed values out of an object that another program wrote, such as a config.json.
//
// A key that is absent or null gives nullopt. So does a bad value, and the first of those is kept
// for status(): read every field, then check once.
class FieldReader {
 public:
  // Borrows `object`. Errors read "name:line: key: cause".
  FieldReader(const Json& object, std::string_view name);

  std::optional<bool> Bool(std::string_view key);
  std::optional<int64_t> Int(std::string_view key, int64_t min = INT64_MIN,
                             int64_t max = INT64_MAX);
  std::optional<double> Number(std::string_view key);
  std::optional<std::string> Text(std::string_view key);
  // A list, or one value standing for a list of one. Empty if absent.
  std::vector<int64_t> Ints(std::string_view key, int64_t min = INT64_MIN, int64_t max = INT64_MAX);
  std::vector<std::string> Texts(std::string_view key);

  // Records an error unless the key has a value.
  FieldReader& Require(std::string_view key);
  // Records an error of the caller's own about a key.
  void Refuse(std::string_view key, std::string_view cause);

  const absl::Status& status() const { return status_; }

 private:
  std::optional<int64_t> ToInt(std::string_view key, const Json& value, int64_t min, int64_t max);
  bool Expect(std::string_view key, const Json& value, bool holds, std::string_view wanted);

  const Json& object_;
  std::string name_;
  absl::Status status_;
};

}  // namespace trainyard
