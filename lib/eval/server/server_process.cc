#include "lib/eval/server/server_process.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

#include "lib/base/stopwatch.h"

namespace trainyard {
namespace {

constexpr int kTickMicroseconds = 20'000;
constexpr double kShutdownSeconds = 15;  // To give back a GPU.
constexpr int kStragglerTicks = 100;

absl::StatusOr<int> FreeLoopbackPort() {
  const Descriptor probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* const general = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(probe.number(), general, size) != 0 || getsockname(probe.number(), general, &size) != 0)
    return ErrnoError("no port is free", errno);
  return ntohs(address.sin_port);
}

// This and the next are safe in the child of a process that has threads.
void KillStragglers(int group) {
  for (int tick = 0;
       kill(-group, tick < kStragglerTicks ? 0 : SIGKILL) == 0 && tick < kStragglerTicks; ++tick)
    usleep(kTickMicroseconds);
}

[[noreturn]] void GuardGroup(int group, int lifeline) {
  setsid();
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) std::signal(number, SIG_IGN);
  dup2(lifeline, STDIN_FILENO);
  closefrom(STDOUT_FILENO);
  for (char byte = 0; read(STDIN_FILENO, &byte, 1) < 0 && errno == EINTR;) {
  }
  kill(-group, SIGTERM);
  KillStragglers(group);
  _exit(0);
}

}  // namespace

absl::StatusOr<std::unique_ptr<ServerProcess>> ServerProcess::Start(
    std::vector<std::string> command) {
  ASSIGN_OR_RETURN(const int port, FreeLoopbackPort());
  for (std::string& word : command) word = ReplaceAll(word, "{port}", Cat(port));
  std::unique_ptr<ServerProcess> process(new ServerProcess);
  process->name_ = command[0];
  process->url_ = Cat("http://127.0.0.1:", port, "/v1");
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return ErrnoError(command[0], errno);
  const Descriptor watched(ends[0]);
  process->lifeline_ = Descriptor(ends[1]);
  ASSIGN_OR_RETURN(process->server_, Subprocess::Start(command, {.own_process_group = true,
                                                                 .output_to_stderr = true}));
  process->guard_ = fork();
  if (process->guard_ == 0) GuardGroup(process->server_->pid(), watched.number());
  if (process->guard_ < 0) return ErrnoError(command[0], errno);
  return process;
}

ServerProcess::~ServerProcess() {
  if (server_ != nullptr) {
    kill(-server_->pid(), SIGTERM);
    for (const Stopwatch watch; !server_->HasEnded() && watch.seconds() < kShutdownSeconds;)
      usleep(kTickMicroseconds);
    KillStragglers(server_->pid());
  }
  if (guard_ <= 0) return;
  kill(guard_, SIGKILL);
  waitpid(guard_, nullptr, 0);
}

absl::Status ServerProcess::AwaitReady(ServerClient& client, double timeout_seconds) {
  // A launcher may end well and leave the server behind in its group.
  const auto is_gone = [&] {
    return server_->HasEnded() && (!server_->Wait().ok() || kill(-server_->pid(), 0) != 0);
  };
  for (const Stopwatch watch; !client.IsReady(); usleep(5 * kTickMicroseconds)) {
    if (is_gone()) {
      const absl::Status end = server_->Wait();
      return InvalidError(end.ok() ? name_ + ": ended" : std::string(end.message()),
                          " before it was ready");
    }
    if (watch.seconds() > timeout_seconds) {
      return InvalidError(name_, ": was not ready at ", url_, " after ", timeout_seconds,
                          " seconds; raise --serve-timeout");
    }
  }
  return absl::OkStatus();
}

}  // namespace trainyard
