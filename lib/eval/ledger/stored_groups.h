#pragma once

// Which curves of an output folder make up a group of tasks. Its means are not stored, but are
// worked out again from their points.
//
//   ledger/groups/HASH.json
//     {"name":NAME,"curves":{TASK:ID},"means":[{"key":METRIC,"by_size":BOOL,"of":{TASK:METRIC}}]}

#include <map>
#include <string>
#include <vector>

#include "lib/base/diagnostics.h"
#include "lib/eval/ledger/ledger.h"
#include "lib/eval/task.h"

namespace trainyard {

struct StoredGroup {
  TaskGroup group;
  std::map<std::string, std::string> curve_of_task;
};

// It takes the place of one with the same name and curves.
absl::Status WriteStoredGroup(Ledger& ledger, const StoredGroup& stored);

// A damaged one is reported, and left out.
std::vector<StoredGroup> ReadStoredGroups(Ledger& ledger, Diagnostics& diagnostics);

}  // namespace trainyard
