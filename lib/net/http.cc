#include "lib/net/http.h"

#include <boost/beast/http/basic_parser.hpp>

#include "lib/base/numbers.h"
#include "lib/base/regex.h"
#include "lib/net/resolver.h"

namespace trainyard {
namespace {

namespace beast = boost::beast;

constexpr size_t kMaxIdleConnections = 64;
constexpr double kAddressSeconds = 30;

class ResponseParser : public beast::http::basic_parser<false> {
 public:
  HttpResponse response;
  bool has_more = false;  // Bytes came after its end.

 private:
  using Text = beast::string_view;
  using Error = beast::error_code;

  void on_response_impl(int status, Text, int, Error&) override { response.status = status; }
  void on_field_impl(beast::http::field, Text name, Text value, Error&) override {
    response.headers[Lower({name.data(), name.size()})].assign(value.data(), value.size());
  }
  void on_body_init_impl(const boost::optional<uint64_t>& size, Error&) override {
    response.body.reserve(std::min<uint64_t>(size.value_or(0), HttpClient::kMaxBodyBytes));
  }
  size_t on_body_impl(Text bytes, Error&) override {
    response.body.append(bytes.data(), bytes.size());
    return bytes.size();
  }
  size_t on_chunk_body_impl(uint64_t, Text bytes, Error& error) override {
    return on_body_impl(bytes, error);
  }
  void on_request_impl(beast::http::verb, Text, Text, int, Error&) override {}
  void on_header_impl(Error&) override {}
  void on_chunk_header_impl(uint64_t, Text, Error&) override {}
  void on_finish_impl(Error&) override {}
};

std::string RequestHead(const Origin& origin, const std::optional<Proxy>& proxy,
                        const HttpRequest& request) {
  const bool is_relayed = proxy && !origin.is_secure;  // A tunnel's far end must not see the login.
  std::string head = Cat(request.method, " ", is_relayed ? "http://" + origin.authority() : "",
                         request.path, request.query.empty() ? "" : "?", request.query,
                         " HTTP/1.1\r\nuser-agent: trainyard/" TRAINYARD_VERSION "\r\n",
                         is_relayed ? proxy->login_header : "");
  for (const auto& [name, value] : request.headers) head += Cat(name, ": ", value, "\r\n");
  if (request.method == "PUT" || request.method == "POST")
    head += Cat("content-length: ", request.body.size(), "\r\n");
  return head + "\r\n";
}

// Gives the parser what it can take of `pending`.
absl::Status FeedParser(ResponseParser& parser, std::string& pending) {
  beast::error_code error;
  while (!pending.empty() && !parser.is_done() && !error) {
    pending.erase(0, parser.put(boost::asio::const_buffer(pending.data(), pending.size()), error));
  }
  if (error == beast::http::error::body_limit ||
      parser.response.body.size() > HttpClient::kMaxBodyBytes) {
    return LimitError("its answer is over 64 MiB; does it ignore ranges?");
  }
  if (!error || error == beast::http::error::need_more) return absl::OkStatus();
  return InvalidError("its answer is not HTTP: ", error.message());
}

absl::Status ReceiveResponse(Connection& connection, bool has_body, ResponseParser& parser) {
  parser.header_limit(64 << 10);
  parser.body_limit(has_body ? HttpClient::kMaxBodyBytes : UINT64_MAX);
  parser.skip(!has_body);
  std::string pending;
  char buffer[64 << 10];
  while (!parser.is_done()) {
    ASSIGN_OR_RETURN(const size_t size, connection.Receive(buffer));
    if (size == 0) {
      // An answer that tells no length ends with its connection.
      const std::optional<HttpResponse::Range> range = parser.response.range();
      if (parser.is_header_done() && parser.need_eof() &&
          (!range || range->size == parser.response.body.size()))
        break;
      return absl::UnavailableError("the connection was cut");
    }
    RETURN_IF_ERROR(FeedParser(parser, pending.append(buffer, size)));
  }
  parser.has_more = !pending.empty();
  return absl::OkStatus();
}

absl::Status ProxyRefusal(int status) {
  if (status == 407) return InvalidError("the proxy wants a login, or refuses this one (HTTP 407)");
  return {status >= 500 ? absl::StatusCode::kUnavailable : absl::StatusCode::kInvalidArgument,
          Cat("the proxy answers HTTP ", status)};
}

absl::Status OpenTunnel(Connection& connection, const Origin& origin, const Proxy& proxy) {
  const std::string target = origin.authority() + (origin.port == 443 ? ":443" : "");
  RETURN_IF_ERROR(connection.Send(
      Cat("CONNECT ", target, " HTTP/1.1\r\nhost: ", target, "\r\n", proxy.login_header, "\r\n")));
  ResponseParser parser;
  RETURN_IF_ERROR(ReceiveResponse(connection, false, parser));
  return parser.response.status / 100 == 2 ? absl::OkStatus()
                                           : ProxyRefusal(parser.response.status);
}

}  // namespace

std::optional<HttpResponse::Range> HttpResponse::range() const {
  static const Regex pattern =
      *Regex::Compile(R"(^bytes[ =]([0-9]{1,18})-([0-9]{1,18})/([0-9]{1,18})$)");
  const auto header = headers.find("content-range");
  if (header == headers.end()) return std::nullopt;
  const std::vector<std::string_view> told = pattern.Groups(header->second);
  if (told.empty()) return std::nullopt;
  const auto number = [&](size_t i) -> uint64_t { return ParseInt(told[i]).value_or(0); };
  return Range{number(1), number(2) + 1 - number(1), number(3)};
}

bool IsRedirect(int status) {
  return status == 301 || status == 302 || status == 307 || status == 308;
}

absl::StatusOr<Url> RedirectTarget(const Origin& from, const std::string& location) {
  const std::string scheme = from.is_secure ? "https:" : "http:";
  std::optional<Url> url =
      ParseUrl(location.starts_with("//")  ? scheme + location
               : location.starts_with('/') ? Cat(scheme, "//", from.authority(), location)
                                           : location);
  if (!url) return InvalidError("the server redirects to something that is not a URL");
  if (from.is_secure && !url->origin.is_secure) {
    return InvalidError("the server redirects from https to http://", url->origin.authority(),
                        ", which is not followed");
  }
  if (url->path.empty()) url->path = "/";
  return *std::move(url);
}

HttpTransport NewHttpTransport(std::string ca_bundle, ProxyVariables proxies) {
  return std::bind_front(&HttpClient::Send,
                         std::make_shared<HttpClient>(std::move(ca_bundle), std::move(proxies)));
}

absl::StatusOr<HttpResponse> HttpClient::Send(const Origin& origin, const HttpRequest& request) {
  ASSIGN_OR_RETURN(const std::optional<Proxy> proxy, At(origin.authority(), proxies_.For(origin)));
  return At(Cat(origin.authority(), proxy ? " through the proxy " + proxy->origin.authority() : ""),
            SendVia(origin, proxy, request));
}

absl::StatusOr<HttpResponse> HttpClient::SendVia(const Origin& origin,
                                                 const std::optional<Proxy>& proxy,
                                                 const HttpRequest& request) {
  for (bool may_reuse = true;; may_reuse = false) {
    Connection connection;
    std::unique_lock lock(mutex_);
    std::vector<Connection>& idle = servers_[origin].idle;
    const bool reuses = may_reuse && !idle.empty();
    if (reuses) {
      connection = std::move(idle.back());
      idle.pop_back();
    }
    lock.unlock();
    if (!reuses) {
      ASSIGN_OR_RETURN(connection, Connect(origin, proxy));
    }
    connection.LimitWaits(request.silent_seconds);
    ResponseParser parser;
    absl::Status status = connection.Send(RequestHead(origin, proxy, request));
    // A server that refuses an upload may close before it has all, and its answer says why.
    const bool sent_all = status.ok() && connection.Send(request.body).ok();
    if (status.ok()) status = ReceiveResponse(connection, request.method != "HEAD", parser);
    if (reuses && !parser.got_some()) continue;  // The server closed it while it was idle.
    RETURN_IF_ERROR(status);
    if (proxy && parser.response.status == 407) return ProxyRefusal(407);
    lock.lock();
    if (sent_all && parser.keep_alive() && !parser.has_more && idle.size() < kMaxIdleConnections) {
      idle.push_back(std::move(connection));
    }
    return std::move(parser.response);
  }
}

absl::StatusOr<Connection> HttpClient::Connect(const Origin& origin,
                                               const std::optional<Proxy>& proxy) {
  std::unique_lock lock(mutex_);
  if (origin.is_secure && trust_ == nullptr) {
    ASSIGN_OR_RETURN(trust_, LoadTrust(ca_bundle_));
  }
  const Origin& nearest = proxy ? proxy->origin : origin;
  Server& server = servers_[nearest];
  if (server.addresses.empty() || server.since_lookup.seconds() > kAddressSeconds) {
    ASSIGN_OR_RETURN(server.addresses, ResolveHost(nearest.host, nearest.port));
    server.since_lookup = Stopwatch();
  }
  const std::vector<sockaddr_storage> addresses = server.addresses;
  const Trust trust = trust_;
  lock.unlock();
  ASSIGN_OR_RETURN(Connection connection, Connection::Open(addresses));
  if (!origin.is_secure) return connection;
  if (proxy) RETURN_IF_ERROR(OpenTunnel(connection, origin, *proxy));
  RETURN_IF_ERROR(connection.StartTls(origin.host, trust));
  return connection;
}

}  // namespace trainyard
