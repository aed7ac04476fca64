#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "lib/base/status.h"

namespace trainyard {

// A new local folder under TMPDIR that only this user can enter. It is removed with all that it
// holds; links in it are not followed.
class ScratchFolder {
 public:
  static absl::StatusOr<std::unique_ptr<ScratchFolder>> Create(std::string_view name_start);
  ~ScratchFolder();

  const std::string& path() const { return path_; }
  absl::Status MakeChild(std::string_view name) const;
  void Keep() { kept_ = true; }

 private:
  explicit ScratchFolder(std::string path) : path_(std::move(path)) {}

  std::string path_;
  bool kept_ = false;
};

}  // namespace trainyard
