#pragma once

// Requests to the Hugging Face hub: authorised, redirected, tried again, and with their failures
// explained. The variables are huggingface_hub's.

#include <string>

#include "lib/base/environment.h"
#include "lib/io/file_system.h"
#include "lib/io/store/retrier.h"
#include "lib/net/http.h"

namespace trainyard {

// Where huggingface_hub keeps its downloads; empty if no variable tells.
std::string HubCacheFolder(const VariableReader& variable);
// The same for the tables that the datasets library has prepared.
std::string DatasetsCacheFolder(const VariableReader& variable);

struct HubSettings {
  Url endpoint = {{.host = "huggingface.co"}};
  std::string token;
  ProxyVariables proxies;
  bool is_offline = false;
  int max_attempts = 6;
};

// `home` is for the token's file.
absl::StatusOr<HubSettings> ReadHubSettings(const VariableReader& variable, FileSystem& home);

// Any thread may call it.
class HubClient {
 public:
  HubClient(HubSettings settings, HttpTransport transport);

  // `path` is escaped, and starts with a slash.
  Url Address(std::string_view path, std::string query = "") const;

  // A response of status 2xx; `url` becomes the address that gave it. The token goes only to the
  // endpoint. NotFound is a missing repository, revision or file, and PermissionDenied a refusal.
  // Errors start with `path`.
  absl::StatusOr<HttpResponse> Get(std::string_view path, Url& url,
                                   const HttpHeaders& headers = {});

  absl::Status outage() const { return retrier_.outage(); }

 private:
  absl::StatusOr<HttpResponse> Follow(Url& url, const HttpHeaders& headers);
  absl::Status Explain(const Url& url, HttpResponse& response) const;

  const HubSettings settings_;
  const HttpTransport transport_;
  Retrier retrier_;
};

}  // namespace trainyard
