#include "lib/net/proxy.h"

#include "absl/strings/escaping.h"

#include "lib/base/environment.h"

namespace trainyard {

ProxyVariables ProxyVariables::FromEnvironment() {
  const auto either = [](const char* lower, const char* upper) {
    return Variable(Variable(lower).empty() ? upper : lower);
  };
  return {either("http_proxy", "HTTP_PROXY"), either("https_proxy", "HTTPS_PROXY"),
          either("no_proxy", "NO_PROXY")};
}

absl::StatusOr<std::optional<Proxy>> ProxyVariables::For(const Origin& server) const {
  std::string_view given = server.is_secure ? https : http;
  if (given.empty() || bypass == "*") return std::nullopt;
  for (std::string_view name : Split(bypass, ',')) {
    for (name = Trim(name); name.starts_with('.');) name.remove_prefix(1);
    for (const std::string& own :
         {server.host, server.authority(), Cat(server.host, ":", server.port)}) {
      if (!name.empty() && ("." + own).ends_with("." + Lower(name))) return std::nullopt;
    }
  }
  const std::string_view variable = server.is_secure ? "https_proxy" : "http_proxy";
  if (given.starts_with("http://")) given.remove_prefix(7);
  const size_t at = given.rfind('@');
  const std::optional<Url> url = ParseUrl(Cat("http://", given.substr(at + 1)));
  if (!url || given.find("://") != std::string_view::npos) {
    return UnsupportedError(variable, " is not [http://][USER:PASSWORD@]HOST[:PORT]; ",
                            "mend it, or add this server to no_proxy");
  }
  if (at == std::string_view::npos) return Proxy{url->origin};
  return Proxy{url->origin, Cat("proxy-authorization: Basic ",
                                absl::Base64Escape(UnescapeUrl(given.substr(0, at))), "\r\n")};
}

}  // namespace trainyard
