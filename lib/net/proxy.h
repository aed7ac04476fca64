#pragma once

#include "lib/base/status.h"
#include "lib/net/url.h"

namespace trainyard {

struct Proxy {
  Origin origin;
  std::string login_header;  // A whole line, or empty.
};

// The values of http_proxy, https_proxy and no_proxy, which mean what they do to Python's urllib.
struct ProxyVariables {
  std::string http, https, bypass;

  static ProxyVariables FromEnvironment();  // A name in lower case wins over one in capitals.

  // nullopt if the server is reached directly. No error shows a password.
  absl::StatusOr<std::optional<Proxy>> For(const Origin& server) const;
};

}  // namespace trainyard
