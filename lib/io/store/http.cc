#include "lib/io/store/http.h"

#include <boost/beast/http/basic_parser.hpp>

#include "lib/io/store/resolver.h"

namespace trainyard {
namespace {

namespace beast = boost::beast;

constexpr size_t kMaxIdleConnections = 64;
constexpr double kAddressSeconds = 30;

class ResponseParser : public beast::http::basic_parser<false> {
 public:
  HttpResponse response;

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

std::string RequestHead(const HttpRequest& request) {
  std::string head =
      Cat(request.method, " ", request.path, request.query.empty() ? "" : "?", request.query,
          " HTTP/1.1\r\nuser-agent: trainyard/" TRAINYARD_VERSION "\r\n");
  for (const auto& [name, value] : request.headers) head += Cat(name, ": ", value, "\r\n");
  if (request.method == "PUT") head += Cat("content-length: ", request.body.size(), "\r\n");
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
    return LimitError("its answer is too large");
  }
  if (!error || error == beast::http::error::need_more) return absl::OkStatus();
  return InvalidError("its answer is not HTTP: ", error.message());
}

}  // namespace

std::string Origin::authority() const {
  const std::string name = host.find(':') == std::string::npos ? host : Cat("[", host, "]");
  return port == (is_secure ? 443 : 80) ? name : Cat(name, ":", port);
}

absl::StatusOr<HttpResponse> HttpClient::Send(const Origin& origin, const HttpRequest& request) {
  std::unique_lock lock(mutex_);
  bool heard = false;
  if (std::vector<Connection>& idle = servers_[origin].idle; !idle.empty()) {
    Connection connection = std::move(idle.back());
    idle.pop_back();
    lock.unlock();
    absl::StatusOr<HttpResponse> response = Exchange(origin, std::move(connection), request, heard);
    // Silence means that the server closed it while it was idle.
    if (heard) return At(origin.authority(), std::move(response));
  } else {
    lock.unlock();
  }
  ASSIGN_OR_RETURN(Connection connection, At(origin.authority(), Connect(origin)));
  return At(origin.authority(), Exchange(origin, std::move(connection), request, heard));
}

absl::StatusOr<Connection> HttpClient::Connect(const Origin& origin) {
  std::unique_lock lock(mutex_);
  if (origin.is_secure && trust_ == nullptr) {
    ASSIGN_OR_RETURN(trust_, LoadTrust(ca_bundle_));
  }
  Server& server = servers_[origin];
  if (server.addresses.empty() || server.since_lookup.seconds() > kAddressSeconds) {
    ASSIGN_OR_RETURN(server.addresses, ResolveHost(origin.host, origin.port));
    server.since_lookup = Stopwatch();
  }
  const std::vector<sockaddr_storage> addresses = server.addresses;
  const Trust trust = origin.is_secure ? trust_ : nullptr;
  lock.unlock();
  return Connection::Open(addresses, origin.host, trust);
}

absl::StatusOr<HttpResponse> HttpClient::Exchange(const Origin& origin, Connection connection,
                                                  const HttpRequest& request, bool& heard) {
  RETURN_IF_ERROR(connection.Send(RequestHead(request)));
  // A server that refuses an upload may close before it has all, and its answer says why.
  const absl::Status sent = connection.Send(request.body);
  ResponseParser parser;
  parser.header_limit(64 << 10);
  parser.body_limit(request.method == "HEAD" ? UINT64_MAX : kMaxBodyBytes);
  parser.skip(request.method == "HEAD");
  std::string pending;
  char buffer[64 << 10];
  while (!parser.is_done()) {
    ASSIGN_OR_RETURN(const size_t size, connection.Receive(buffer));
    if (size == 0) return absl::UnavailableError("the connection was cut");
    heard = true;
    RETURN_IF_ERROR(FeedParser(parser, pending.append(buffer, size)));
  }
  const std::lock_guard lock(mutex_);
  std::vector<Connection>& idle = servers_[origin].idle;
  if (sent.ok() && parser.keep_alive() && pending.empty() && idle.size() < kMaxIdleConnections) {
    idle.push_back(std::move(connection));
  }
  return std::move(parser.response);
}

}  // namespace trainyard
