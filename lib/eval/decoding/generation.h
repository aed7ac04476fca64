#pragma once

#include <span>
#include <vector>

#include "lib/eval/decoding/search.h"
#include "lib/eval/scoring.h"

namespace trainyard {

// Continues each prompt, or for an encoder-decoder answers it. No prompt is empty.
//
// The batch is refilled as texts end, so its products stay wide, and the longest prompts go first,
// so that few stragglers are left at the end.
std::vector<Generation> GenerateAll(Transformer& model, std::span<const std::vector<Token>> prompts,
                                    const DecodeSettings& settings, const BatchOptions& options);

}  // namespace trainyard
