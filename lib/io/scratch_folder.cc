#include "lib/io/scratch_folder.h"

#include <ftw.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "lib/base/environment.h"
#include "lib/io/path.h"

namespace trainyard {

absl::StatusOr<std::unique_ptr<ScratchFolder>> ScratchFolder::Create(std::string_view name_start) {
  const std::string parent = Variable("TMPDIR");
  std::string path = JoinPath(parent.empty() ? "/tmp" : parent, Cat(name_start, "-XXXXXX"));
  if (mkdtemp(path.data()) == nullptr) return ErrnoError(path, errno);
  return std::unique_ptr<ScratchFolder>(new ScratchFolder(std::move(path)));
}

ScratchFolder::~ScratchFolder() {
  const auto remove_one = [](const char* path, const struct stat*, int, FTW*) {
    std::remove(path);
    return 0;
  };
  if (!kept_) nftw(path_.c_str(), remove_one, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

absl::Status ScratchFolder::MakeChild(std::string_view name) const {
  const std::string path = JoinPath(path_, name);
  return mkdir(path.c_str(), 0777) == 0 ? absl::OkStatus() : ErrnoError(path, errno);
}

}  // namespace trainyard
