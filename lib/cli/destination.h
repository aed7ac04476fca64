#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "lib/cli/terminal.h"
#include "lib/io/file_system.h"
#include "lib/io/staged_file.h"

namespace trainyard {

// Where a command's output goes: standard output, or the file of -o.
//
// That file gets its name only if the command succeeds, so Make never trusts a bad target.
// Otherwise the output is left as FILE.failed, and an older FILE stays as it was. A device or a
// pipe is written directly. What goes to an object store is held in memory until the end.
class Destination {
 public:
  // "" and "-" mean standard output. Any other path must not be an input that `files` keeps.
  // Borrows `files`.
  static absl::StatusOr<Destination> Open(FileSystem& files, const std::string& path);

  Terminal terminal() const { return Terminal::Of(descriptor()); }
  bool is_file() const { return staged_ != nullptr; }
  absl::Status Write(std::string_view bytes);
  absl::Status Finish(bool succeeded);

 private:
  int descriptor() const { return staged_ ? staged_->descriptor() : direct_.number(); }

  std::string name_;
  FileSystem* files_ = nullptr;
  std::string held_;  // For a URL.
  Descriptor direct_;
  std::unique_ptr<StagedFile> staged_;
};

}  // namespace trainyard
