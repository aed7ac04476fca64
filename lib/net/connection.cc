#include "lib/net/connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "lib/base/environment.h"

namespace trainyard {
namespace {

// A static binary may run on any distribution.
constexpr const char* kSystemBundles[] = {"/etc/ssl/certs/ca-certificates.crt",
                                          "/etc/pki/tls/certs/ca-bundle.crt",
                                          "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};

void LimitSocketWaits(int socket, int seconds) {
  const timeval limit = {seconds, 0};
  setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
  setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
}

absl::Status SocketError(std::string_view doing) {
  const bool timed_out = errno == EAGAIN || errno == EINPROGRESS;
  return absl::UnavailableError(Cat(doing, ": ",
                                    timed_out    ? "timed out"
                                    : errno == 0 ? "the connection was closed"
                                                 : Lower(std::strerror(errno))));
}

absl::StatusOr<Descriptor> ConnectSocket(const sockaddr_storage& address) {
  Descriptor socket(::socket(address.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  if (socket.is_open()) {
    setsockopt(socket.number(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    LimitSocketWaits(socket.number(), kConnectSeconds);
    if (connect(socket.number(), reinterpret_cast<const sockaddr*>(&address), sizeof address) ==
        0) {
      LimitSocketWaits(socket.number(), kSilentSeconds);
      return socket;
    }
  }
  return SocketError("cannot connect");
}

}  // namespace

absl::StatusOr<Trust> LoadTrust(const std::string& bundle_file) {
  OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);  // The system's may name plugins.
  const Trust trust(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  if (trust == nullptr) return InvalidError("TLS cannot be started");
  SSL_CTX_set_min_proto_version(trust.get(), TLS1_2_VERSION);
  // Many servers just close. What was read is held to the length that they told.
  SSL_CTX_set_options(trust.get(), SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_verify(trust.get(), SSL_VERIFY_PEER, nullptr);
  const auto load = [&](const char* path) {
    return SSL_CTX_load_verify_locations(trust.get(), path, nullptr) == 1;
  };
  const std::string named = bundle_file.empty() ? Variable("SSL_CERT_FILE") : bundle_file;
  if (named.empty() ? std::ranges::any_of(kSystemBundles, load) : load(named.c_str())) return trust;
  return named.empty() ? InvalidError("this system has no CA certificates; set AWS_CA_BUNDLE")
                       : InvalidError("no CA certificate can be read from ", named);
}

absl::StatusOr<Connection> Connection::Open(std::span<const sockaddr_storage> addresses) {
  absl::StatusOr<Descriptor> socket = InvalidError("the host has no address");
  for (size_t i = 0; i < addresses.size() && !socket.ok(); ++i)
    socket = ConnectSocket(addresses[i]);
  Connection connection;
  ASSIGN_OR_RETURN(connection.socket_, std::move(socket));
  return connection;
}

absl::Status Connection::StartTls(const std::string& host, const Trust& trust) {
  tls_.reset(SSL_new(trust.get()), SSL_free);
  SSL* const tls = tls_.get();
  const bool is_address = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host.c_str()) == 1;
  if (!is_address &&
      (SSL_set1_host(tls, host.c_str()) != 1 || SSL_set_tlsext_host_name(tls, host.c_str()) != 1)) {
    return InvalidError("TLS cannot use this host name");
  }
  SSL_set_fd(tls, socket_.number());
  ERR_clear_error();
  errno = 0;
  if (SSL_connect(tls) == 1) return absl::OkStatus();
  if (const int64_t verdict = SSL_get_verify_result(tls); verdict != X509_V_OK) {
    return InvalidError("its certificate is not trusted: ", X509_verify_cert_error_string(verdict),
                        "; name its authority in AWS_CA_BUNDLE");
  }
  if (ERR_GET_REASON(ERR_peek_error()) == SSL_R_WRONG_VERSION_NUMBER) {
    return InvalidError("it does not speak TLS; should the endpoint start with http://?");
  }
  return SocketError("the TLS handshake failed");
}

void Connection::LimitWaits(int seconds) { LimitSocketWaits(socket_.number(), seconds); }

absl::Status Connection::Send(std::string_view bytes) {
  while (!bytes.empty()) {
    const int size = static_cast<int>(std::min<size_t>(bytes.size(), 1 << 20));
    errno = 0;
    const ssize_t sent = tls_ != nullptr ? SSL_write(tls_.get(), bytes.data(), size)
                                         : send(socket_.number(), bytes.data(), size, MSG_NOSIGNAL);
    if (sent <= 0 && errno != EINTR) return SocketError("cannot send");
    bytes.remove_prefix(std::max<ssize_t>(sent, 0));
  }
  return absl::OkStatus();
}

absl::StatusOr<size_t> Connection::Receive(std::span<char> buffer) {
  const int size = static_cast<int>(std::min<size_t>(buffer.size(), 1 << 20));
  while (true) {
    errno = 0;
    const ssize_t got = tls_ != nullptr ? SSL_read(tls_.get(), buffer.data(), size)
                                        : recv(socket_.number(), buffer.data(), size, 0);
    if (got > 0 || (got == 0 && tls_ == nullptr)) return got;
    if (tls_ != nullptr && (SSL_get_shutdown(tls_.get()) & SSL_RECEIVED_SHUTDOWN) != 0) return 0;
    if (errno != EINTR) return SocketError("no answer");
  }
}

}  // namespace trainyard
