#pragma once

// What axolotl's keys do to the tokenizer, the chat template and the batches, before any row.

#include "lib/samples/preparer.h"

namespace trainyard {

// The contents of axolotl.yaml.
const Json& AxolotlTable();

absl::Status ChangeAxolotlTokenizer(SampleTools& tools);
void ChooseAxolotlTemplate(SampleTools& tools);
void SettleAxolotlBatches(SampleRules& rules);

}  // namespace trainyard
