#pragma once

#include <string_view>

#include "lib/trainers/trainer.h"

namespace trainyard {

// What a table may ask of a job besides its config.
Json FactsOf(const Json& record);

// A trainer's table and code together, for one job. Borrows all of its `source` but the config.
class Translator {
 public:
  Translator(const Trainer& trainer, const Json& record);

  const DialectTable& table() const { return table_; }

  // The settings that a config gives.
  absl::StatusOr<Json> Decode(const Json& config) const;

  // The config with `path` as `wanted` has it, as far as the trainer has keys for that.
  Json Encoded(std::string_view path, const Json& wanted, const Json& config) const;

 private:
  bool LauncherShards() const;

  const Trainer& trainer_;
  DialectTable table_;
  const Json &files_, &launcher_;
};

}  // namespace trainyard
