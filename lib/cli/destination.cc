#include "lib/cli/destination.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "lib/io/path.h"
#include "lib/io/privacy.h"

namespace trainyard {

absl::StatusOr<Destination> Destination::Open(FileSystem& files, const std::string& path) {
  Destination destination;
  destination.name_ = path;
  destination.files_ = &files;
  if (path != "-") RETURN_IF_ERROR(files.CheckNotInput(path));
  if (IsUrl(path)) return destination;
  struct stat status {};
  if (path.empty() || path == "-" || path == "/dev/stdout") {
    destination.name_ = "stdout";
    destination.direct_ = Descriptor(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3));
  } else if (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    destination.direct_ = Descriptor(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  } else {
    if (lstat(path.c_str(), &status) == 0 && S_ISLNK(status.st_mode)) {
      destination.name_ = files.Canonical(path);  // Replace the file, not the link.
    }
    ASSIGN_OR_RETURN(destination.staged_, StagedFile::Create(destination.name_));
  }
  if (destination.descriptor() < 0) return ErrnoError(destination.name_, errno);
  return destination;
}

absl::Status Destination::Write(std::string_view bytes) {
  if (IsUrl(name_)) {
    held_ += bytes;
    return absl::OkStatus();
  }
  if (OutputHoldsSecret()) RestrictToInputs(descriptor());  // The shell's > made an open file.
  return WriteAll(descriptor(), name_, bytes);
}

absl::Status Destination::Finish(bool succeeded) {
  const std::string failed_name = name_ + ".failed";
  const absl::Status may_replace_failed = files_->CheckNotInput(failed_name);
  if (!succeeded) RETURN_IF_ERROR(may_replace_failed);
  if (IsUrl(name_)) return files_->PutAtomic(succeeded ? name_ : failed_name, held_);
  if (!staged_) return direct_.Close(name_);
  RETURN_IF_ERROR(staged_->Publish(succeeded ? name_ : failed_name));
  if (succeeded && may_replace_failed.ok()) unlink(failed_name.c_str());
  return absl::OkStatus();
}

}  // namespace trainyard
