#pragma once

// An HTTP/1.1 client that keeps its connections.

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/stopwatch.h"
#include "lib/net/connection.h"
#include "lib/net/proxy.h"

namespace trainyard {

using HttpHeaders = std::map<std::string, std::string>;  // Names are in lower case.

struct HttpRequest {
  std::string method = "GET";
  std::string path, query;  // Both are already escaped.
  HttpHeaders headers;
  std::string_view body;
  int silent_seconds = kSilentSeconds;  // How long the server may send nothing.
};

struct HttpResponse {
  int status = 0;
  HttpHeaders headers;
  std::string body;

  struct Range {
    uint64_t first, size, whole_size;
  };
  std::optional<Range> range() const;  // What Content-Range says that the body is.
};

inline constexpr int kMaxRedirects = 5;
bool IsRedirect(int status);
// Refuses to go from https to http. Errors do not show `location`, which may hold a signature.
absl::StatusOr<Url> RedirectTarget(const Origin& from, const std::string& location);

// HttpClient::Send, or what a test puts in its place.
using HttpTransport =
    std::function<absl::StatusOr<HttpResponse>(const Origin&, const HttpRequest&)>;
HttpTransport NewHttpTransport(std::string ca_bundle, ProxyVariables proxies);

// Any thread may call it.
class HttpClient {
 public:
  static constexpr size_t kMaxBodyBytes = 64 << 20;

  // `ca_bundle` is as for LoadTrust.
  HttpClient(std::string ca_bundle, ProxyVariables proxies)
      : ca_bundle_(std::move(ca_bundle)), proxies_(std::move(proxies)) {}

  // Any whole response is a success. An error is Unavailable if trying again may help, and starts
  // with the server's name. Requests must be safe to repeat.
  absl::StatusOr<HttpResponse> Send(const Origin& origin, const HttpRequest& request);

 private:
  struct Server {
    std::vector<Connection> idle;
    std::vector<sockaddr_storage> addresses;
    Stopwatch since_lookup;
  };

  absl::StatusOr<HttpResponse> SendVia(const Origin& origin, const std::optional<Proxy>& proxy,
                                       const HttpRequest& request);
  absl::StatusOr<Connection> Connect(const Origin& origin, const std::optional<Proxy>& proxy);

  std::string ca_bundle_;
  ProxyVariables proxies_;
  std::mutex mutex_;
  Trust trust_;
  std::map<Origin, Server> servers_;
};

}  // namespace trainyard
