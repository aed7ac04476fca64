#pragma once

// Which files of a folder make one table.

#include <string>
#include <string_view>
#include <vector>

#include "lib/io/file_system.h"

namespace trainyard {

// Whether a file is a note or a setting that lies beside data, by its name.
bool IsAboutData(std::string_view name);

// The folder that holds `split`: the sub-folder of that name in a saved DatasetDict, or a hub
// repository's data/. Otherwise `path` itself.
absl::StatusOr<std::string> FolderOfSplit(FileSystem& files, const std::string& path,
                                          std::string_view split);

// The files of `folder` that hold `split`, in order. A `save_to_disk` folder lists its own. If the
// names start with several splits, as in train-00000-of-00002.parquet, the others are left out.
absl::StatusOr<std::vector<std::string>> NamesOfSplit(FileSystem& files, const std::string& folder,
                                                      std::string_view split);

}  // namespace trainyard
