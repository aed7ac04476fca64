#include "lib/cli/destination.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "lib/io/path.h"

namespace trainyard {

absl::StatusOr<Destination> Destination::Open(FileSystem& files, const std::string& path) {
  Destination destination;
  destination.name_ = path;
  if (IsUrl(path)) {
    destination.store_ = &files;
    return destination;
  }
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

bool Destination::is_terminal() const { return isatty(descriptor()) != 0; }

absl::Status Destination::Write(std::string_view bytes) {
  if (store_ == nullptr) return WriteAll(descriptor(), name_, bytes);
  held_ += bytes;
  return absl::OkStatus();
}

absl::Status Destination::Finish(bool succeeded) {
  const std::string failed_name = name_ + ".failed";
  if (store_ != nullptr) return store_->PutAtomic(succeeded ? name_ : failed_name, held_);
  if (!staged_) return direct_.Close(name_);
  RETURN_IF_ERROR(staged_->Publish(succeeded ? name_ : failed_name));
  if (succeeded) unlink(failed_name.c_str());
  return absl::OkStatus();
}

}  // namespace trainyard
