#pragma once

// Tables kept as JSON or as plain lines. Each takes text from OpenText.

#include <memory>

#include "lib/formats/record_source.h"

namespace trainyard {

// JSON lines are streamed. A single document is held in memory, up to kMaxJsonFileBytes.
absl::StatusOr<std::unique_ptr<RecordSource>> OpenJsonRecords(std::unique_ptr<ByteSource> text);

absl::StatusOr<std::unique_ptr<RecordSource>> OpenLineRecords(std::unique_ptr<ByteSource> text);

}  // namespace trainyard
