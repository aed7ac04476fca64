#pragma once

#include "lib/formats/checkpoints.h"

namespace trainyard {

// Whether the run shows that no checkpoint will follow: by a trainer_state.json at its last step,
// by T5X's TRAIN_STEPS, or by smdebug's end marker. Ask before listing, so as to miss nothing.
bool RunHasEnded(FileSystem& files, std::string_view run, const RunCheckpoints& earlier = {});

}  // namespace trainyard
