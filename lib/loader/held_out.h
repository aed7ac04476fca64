#pragma once

#include <memory>

#include "lib/loader/dataset.h"
#include "lib/samples/hold_out.h"

namespace trainyard {

// `rows` without the samples that the trainer sets aside for validation. It reads them all once, to
// know which those are. They must load as Batch::made.
std::unique_ptr<Dataset> WithoutHeldOut(std::unique_ptr<Dataset> rows, const HoldOut& rule);

}  // namespace trainyard
