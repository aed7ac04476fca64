#pragma once

// The length in tokens of every sample of a data set.

#include <string>
#include <string_view>

#include "lib/estimate/workload.h"
#include "lib/io/file_system.h"
#include "lib/text/tokenizer.h"

namespace trainyard {

// fm-training-estimator's rule of thumb: 3.6 characters to a token.
int64_t TokensByCharacters(std::string_view text);

struct TokenCount {
  LengthCounts lengths;
  std::string note;  // What the count took for granted; may be empty.
};

// Reads a table, or a folder of them, on all threads and in constant memory. A row's text is
// `text_template` with its {field} slots filled, or the field of that name if it has no slot. If
// it is empty, the usual fields are looked for. A row's own `input_ids` are counted as they are.
// With no tokenizer, characters are counted.
absl::StatusOr<TokenCount> CountTokens(FileSystem& files, const std::string& path,
                                       std::string_view text_template, const Tokenizer* tokenizer);

}  // namespace trainyard
