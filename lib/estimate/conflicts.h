#pragma once

// Settings that are each possible, and that a trainer refuses together.

#include "lib/estimate/setup.h"

namespace trainyard {

absl::Status RefuseConflicts(const SettingReader& read, const Setup& setup);

// Of prompts and images that fill the whole sequence.
Warnings CheckLengths(const Job& job, const Setup& setup);

}  // namespace trainyard
