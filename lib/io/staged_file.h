#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "lib/io/descriptor.h"

namespace trainyard {

// A local file written under a hidden name beside `path`, which takes its real name only when it
// is whole. One that is never published is removed.
class StagedFile {
 public:
  static absl::StatusOr<std::unique_ptr<StagedFile>> Create(const std::string& path);
  ~StagedFile();

  int descriptor() const { return descriptor_.number(); }
  const std::string& staging_path() const { return staging_path_; }

  // Syncs and closes the file, then renames it to `path`, which must be in the same folder.
  absl::Status Publish(const std::string& path);

 private:
  StagedFile(std::string staging_path, Descriptor descriptor)
      : staging_path_(std::move(staging_path)), descriptor_(std::move(descriptor)) {}

  std::string staging_path_;
  Descriptor descriptor_;
  bool published_ = false;
};

}  // namespace trainyard
