#pragma once

// An HTTP/1.1 client that keeps its connections.

#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/stopwatch.h"
#include "lib/io/store/connection.h"

namespace trainyard {

struct Origin {
  bool is_secure = true;
  std::string host;
  int port = 443;

  std::string authority() const;  // The host, and the port unless it is the usual one.
  auto operator<=>(const Origin&) const = default;  // NOLINT(modernize-use-nullptr)
};

using HttpHeaders = std::map<std::string, std::string>;  // Names are in lower case.

struct HttpRequest {
  std::string method = "GET";
  std::string path, query;  // Both are already escaped.
  HttpHeaders headers;
  std::string_view body;
};

struct HttpResponse {
  int status = 0;
  HttpHeaders headers;
  std::string body;
};

// Any thread may call it.
class HttpClient {
 public:
  static constexpr size_t kMaxBodyBytes = 64 << 20;

  // `ca_bundle` is as for LoadTrust.
  explicit HttpClient(std::string ca_bundle) : ca_bundle_(std::move(ca_bundle)) {}

  // Any whole response is a success. An error is Unavailable if trying again may help, and starts
  // with the server's name. Requests must be safe to repeat.
  absl::StatusOr<HttpResponse> Send(const Origin& origin, const HttpRequest& request);

 private:
  struct Server {
    std::vector<Connection> idle;
    std::vector<sockaddr_storage> addresses;
    Stopwatch since_lookup;
  };

  absl::StatusOr<Connection> Connect(const Origin& origin);
  absl::StatusOr<HttpResponse> Exchange(const Origin& origin, Connection connection,
                                        const HttpRequest& request, bool& heard);

  std::string ca_bundle_;
  std::mutex mutex_;
  Trust trust_;
  std::map<Origin, Server> servers_;
};

}  // namespace trainyard
