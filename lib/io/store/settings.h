#pragma once

// Where an object store is and who we are there, by the conventions of AWS's own tools.

#include <optional>
#include <string>

#include "lib/base/environment.h"
#include "lib/io/store/profile.h"
#include "lib/net/http.h"

namespace trainyard {

inline constexpr std::string_view kExportCredentials =
    R"sh(run: eval "$(aws configure export-credentials --format env)")sh";

struct Credentials {
  std::string key_id, secret, token;  // With no key, requests go unsigned.
};

struct StoreSettings {
  std::optional<Origin> endpoint;  // With none, Amazon's for the region.
  std::string path_prefix;         // Of the endpoint's URL.
  std::string region = "us-east-1";
  std::string addressing = "auto";  // Or "path" or "virtual".
  Credentials credentials;
  std::string unused_login;  // A variable that would have given AWS's tools a key.
  bool transcodes = false;   // As Google does, it unpacks an object unless gzip is accepted.
  std::string ca_bundle;
  ProxyVariables proxies;
  int max_attempts = 10;
};

// `scheme` is "s3" or "gs". No error shows a secret.
absl::StatusOr<StoreSettings> ReadStoreSettings(std::string_view scheme,
                                                const VariableReader& variable,
                                                FileSystem& local_files);

// The server for a bucket, and what comes before a key in a request's path.
std::pair<Origin, std::string> AddressOfBucket(const StoreSettings& settings,
                                               const std::string& bucket,
                                               const std::string& region);

}  // namespace trainyard
