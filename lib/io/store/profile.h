#pragma once

// A profile of AWS's config and credentials files.

#include <map>
#include <string>

#include "lib/base/environment.h"
#include "lib/io/file_system.h"

namespace trainyard {

struct AwsProfile {
  using Keys = std::map<std::string, std::string>;  // One nested under `s3 =` is "s3.KEY".
  Keys config, credentials;
  std::optional<Keys> services;  // The section that it names, if there is such a one.

  std::string operator[](const std::string& key) const;  // From either file; "" if in neither.
};

// The one that the environment chooses. Neither file need exist.
absl::StatusOr<AwsProfile> ReadAwsProfile(const VariableReader& variable, FileSystem& files);

}  // namespace trainyard
