#pragma once

// What an output folder holds, with no model, task or data at hand.

#include <functional>
#include <span>
#include <string>

#include "lib/base/diagnostics.h"
#include "lib/eval/result.h"
#include "lib/io/file_system.h"

namespace trainyard {

// A list that is empty leaves nothing out.
struct StoredChoice {
  std::vector<std::string> tasks;  // Names, or files with those for their stems.
  std::vector<std::string> paths;  // Of checkpoints or of runs, which need not exist.
  std::string baseline;            // Given first, whatever `paths` say.
};

// Gives the points of each curve, in the order of their steps. Runs that were asked the same
// question share its task's name; any other question of that task is named TASK@NAME. A group
// follows the last of its tasks. It writes nothing. A damaged result is reported, and the rest go
// on.
absl::Status ForEachStoredResult(FileSystem& files, const std::string& output_folder,
                                 const StoredChoice& choice, Diagnostics& diagnostics,
                                 const ResultTaker& take);

}  // namespace trainyard
