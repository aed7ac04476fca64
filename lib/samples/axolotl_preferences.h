#pragma once

// axolotl's types of data set for preferences and reward models.

#include <memory>

#include "lib/samples/axolotl_turns.h"

namespace trainyard {

absl::StatusOr<std::string> FillFormat(const Json& format, const Json& fields);

class AxolotlPreferences {
 public:
  virtual ~AxolotlPreferences() = default;
  virtual absl::Status Make(const Json& row, RowSamples& out) const = 0;
  virtual bool UsesTemplate() const = 0;
};

// Null if the objective or the type is another. Borrows `tools`.
std::unique_ptr<AxolotlPreferences> NewAxolotlPreferences(const SampleTools& tools);

}  // namespace trainyard
