#include "lib/io/signals.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <csignal>

#include "lib/base/stopwatch.h"

namespace trainyard {
namespace {

// Never freed, since the handler may run on any thread at any time.
struct DoomedPath {
  std::atomic<bool> taken, ready;
  char path[PATH_MAX];
} doomed_paths[16];
std::atomic<bool> catching_interrupts, interrupted;
std::atomic<int> signal_heir;

void OnSignal(int number) {
  if (catching_interrupts && number != SIGHUP && !interrupted.exchange(true)) return;
  for (const DoomedPath& doomed : doomed_paths) {
    if (doomed.ready) unlink(doomed.path);
  }
  // A terminal sends SIGINT to the child itself.
  if (const int heir = signal_heir; heir != 0 && number != SIGINT) kill(heir, number);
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

RemovalOnSignal::RemovalOnSignal(const std::string& path) {
  InstallSignalHandlers();
  while (slot_ < std::size(doomed_paths) && doomed_paths[slot_].taken.exchange(true)) ++slot_;
  if (slot_ == std::size(doomed_paths)) return;
  DoomedPath& doomed = doomed_paths[slot_];
  doomed.path[path.copy(doomed.path, sizeof doomed.path - 1)] = '\0';
  doomed.ready = true;
}

RemovalOnSignal::~RemovalOnSignal() {
  if (slot_ == std::size(doomed_paths)) return;
  doomed_paths[slot_].ready = false;
  doomed_paths[slot_].taken = false;
}

void PassSignalsTo(int target) {
  signal_heir = target;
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
