#pragma once

#include "lib/arch/model_spec.h"
#include "lib/io/file_system.h"

namespace trainyard {

// All that writing a decoder's prompts needs of its folder, whatever its family: `vocab_size`,
// `max_positions` and `end_tokens`. What the config does not state stays 0 or empty, and so does
// every other field. An encoder-decoder is refused.
absl::StatusOr<ModelSpec> ReadDecoderOutline(FileSystem& files, const std::string& folder);

}  // namespace trainyard
