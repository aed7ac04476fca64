#include "lib/eval/backends/command_files.h"

#include <set>

#include "absl/strings/str_split.h"

#include "lib/base/environment.h"
#include "lib/io/path.h"

namespace trainyard {

std::vector<FileInfo> NamedFiles(FileSystem& files, const std::vector<std::string>& command) {
  std::set<std::string> names(command.begin(), command.end()), written;
  for (const std::string& word : command) {
    const size_t equals = word.find('=');
    if (equals != std::string::npos) names.insert(word.substr(equals + 1));
    for (const absl::string_view part :
         absl::StrSplit(word, absl::ByAnyChar(" \t\n\"'`=,;|&<>()@"), absl::SkipEmpty())) {
      const size_t before = std::string_view(word.data(), part.data()).find_last_not_of(" \t\"'");
      (before != std::string_view::npos && word[before] == '>' ? written : names).emplace(part);
    }
  }
  const std::string search_path = command[0].find('/') == std::string::npos ? Variable("PATH") : "";
  for (const std::string_view folder : Split(search_path, ':')) {
    if (!files.IsFile(JoinPath(folder, command[0]))) continue;
    names.insert(JoinPath(folder, command[0]));
    break;
  }
  std::vector<FileInfo> found;
  for (const std::string& name : names) {
    if (IsUrl(name) || written.contains(name) || name.starts_with("/dev/") ||
        name.starts_with("/proc/"))
      continue;
    FileInfo info = files.Stat(name).value_or(FileInfo());
    info.name = name;
    if (info.size_bytes > 0) found.push_back(std::move(info));
  }
  return found;
}

}  // namespace trainyard
