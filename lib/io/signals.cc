#include "lib/io/signals.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <csignal>

#include "lib/base/stopwatch.h"

namespace trainyard {
namespace {

char doomed_path[PATH_MAX];
std::atomic<bool> catching_interrupts, interrupted;

void OnSignal(int number) {
  if (catching_interrupts && number != SIGHUP && !interrupted.exchange(true)) return;
  if (doomed_path[0] != '\0') unlink(doomed_path);
  std::signal(number, SIG_DFL);
  std::raise(number);
}

void InstallSignalHandlers() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;  // As nohup and background jobs ask.
    action.sa_handler = OnSignal;
    sigaction(number, &action, nullptr);
  }
}

}  // namespace

void RemoveOnSignal(const std::string& path) {
  doomed_path[path.copy(doomed_path, sizeof doomed_path - 1)] = '\0';
  InstallSignalHandlers();
}

void CatchInterrupts() {
  catching_interrupts = true;
  InstallSignalHandlers();
}

bool Interrupted() { return interrupted; }

void SleepSeconds(double seconds) {
  const Stopwatch watch;
  for (double left = seconds; left > 0 && !Interrupted(); left = seconds - watch.seconds()) {
    usleep(static_cast<useconds_t>(std::min(left, 0.05) * 1e6));
  }
}

}  // namespace trainyard
