#pragma once

// The little languages of ElasticDL's flags, to the shapes of a job's `cluster` section and back.

#include "lib/trainers/trainer.h"

namespace trainyard {

absl::StatusOr<Json> ParseElasticDlResources(std::string_view text);
absl::StatusOr<Json> ParseElasticDlVolumes(std::string_view text);
absl::StatusOr<Json> ParseElasticDlEnvs(std::string_view text);
std::string JoinElasticDlPairs(const Json& object);

}  // namespace trainyard
