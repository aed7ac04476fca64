#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "lib/io/staged_file.h"

namespace trainyard {

// Where a command's output goes: standard output, or the local file of -o.
//
// That file gets its name only if the command succeeds, so Make never trusts a bad target.
// Otherwise the output is left as FILE.failed, and an older FILE stays as it was. A device or a
// pipe is written directly.
class Destination {
 public:
  // "" and "-" mean standard output.
  static absl::StatusOr<Destination> Open(const std::string& path);

  bool is_terminal() const;
  absl::Status Write(std::string_view bytes) const;
  absl::Status Finish(bool succeeded);

 private:
  int descriptor() const { return staged_ ? staged_->descriptor() : direct_.number(); }

  std::string name_;
  Descriptor direct_;
  std::unique_ptr<StagedFile> staged_;
};

}  // namespace trainyard
