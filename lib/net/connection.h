#pragma once

// TCP, with or without TLS. An error is Unavailable if trying again may help, and names no place.

#include <sys/socket.h>

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "lib/base/descriptor.h"

struct ssl_st;
struct ssl_ctx_st;

namespace trainyard {

inline constexpr int kConnectSeconds = 10, kSilentSeconds = 60;

// Whom to trust: the certificates in `bundle_file`, or if that is empty, the system's.
using Trust = std::shared_ptr<ssl_ctx_st>;
absl::StatusOr<Trust> LoadTrust(const std::string& bundle_file);

// For one thread at a time.
class Connection {
 public:
  static absl::StatusOr<Connection> Open(std::span<const sockaddr_storage> addresses);

  // From here on it speaks TLS, and the server must prove that it is `host`.
  absl::Status StartTls(const std::string& host, const Trust& trust);

  void LimitWaits(int seconds);  // Of each later Send and Receive.
  absl::Status Send(std::string_view bytes);
  absl::StatusOr<size_t> Receive(std::span<char> buffer);  // 0 once the server has closed.

 private:
  Descriptor socket_;
  std::shared_ptr<ssl_st> tls_;
};

}  // namespace trainyard
