#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lib/base/descriptor.h"
#include "lib/eval/server/client.h"
#include "lib/io/subprocess.h"

namespace trainyard {

// A server of our own on a loopback port. It and its children are stopped when this object goes,
// and also if this process ends in any other way, even by SIGKILL. What it prints goes to standard
// error.
class ServerProcess {
 public:
  // Each "{port}" in `command` becomes a free port.
  static absl::StatusOr<std::unique_ptr<ServerProcess>> Start(std::vector<std::string> command);
  ~ServerProcess();

  const std::string& url() const { return url_; }
  absl::Status AwaitReady(ServerClient& client, double timeout_seconds);

 private:
  ServerProcess() = default;

  std::string name_, url_;
  std::unique_ptr<Subprocess> server_;
  int guard_ = -1;  // A process that stops the server once `lifeline_` closes.
  Descriptor lifeline_;
};

}  // namespace trainyard
