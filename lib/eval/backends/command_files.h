#pragma once

#include <string>
#include <vector>

#include "lib/io/file_system.h"

namespace trainyard {

// The local files that a command names, each with its path for a name: the program, and any word or
// part of one, as in --config=a.yaml or a shell's script. What a script redirects into is left out.
std::vector<FileInfo> NamedFiles(FileSystem& files, const std::vector<std::string>& command);

}  // namespace trainyard
