#pragma once

// Where an object store is and who we are there, by the conventions of AWS's own tools.

#include <functional>
#include <optional>
#include <string>

#include "lib/io/file_system.h"
#include "lib/io/store/http.h"

namespace trainyard {

struct Credentials {
  std::string key_id, secret, token;  // With no key, requests go unsigned.
};

struct StoreSettings {
  std::optional<Origin> endpoint;  // With none, Amazon's for the region.
  std::string path_prefix;         // Of the endpoint's URL.
  std::string region = "us-east-1";
  std::string addressing = "auto";  // Or "path" or "virtual".
  Credentials credentials;
  std::string ca_bundle;
  int max_attempts = 10;
};

// `variable` gives an environment variable, or "" if it is not set. `scheme` is "s3" or "gs".
// No error shows a secret.
using Environment = std::function<std::string(const char*)>;
absl::StatusOr<StoreSettings> ReadStoreSettings(std::string_view scheme,
                                                const Environment& variable,
                                                FileSystem& local_files);

// The server for a bucket, and what comes before a key in a request's path.
std::pair<Origin, std::string> AddressOfBucket(const StoreSettings& settings,
                                               const std::string& bucket,
                                               const std::string& region);

}  // namespace trainyard
