#pragma once

// What SIGINT, SIGTERM and SIGHUP do. By default they end the process, as usual.

#include <string>

namespace trainyard {

// While it lives, `path` is removed if one of them ends the process. Any thread may make one; past
// 16 at once, the others do nothing.
class RemovalOnSignal {
 public:
  explicit RemovalOnSignal(const std::string& path);
  RemovalOnSignal(const RemovalOnSignal&) = delete;
  ~RemovalOnSignal();

 private:
  size_t slot_ = 0;
};

// If SIGTERM or SIGHUP ends the process, it is first sent to `target`, as kill(2) takes one.
// One at a time; 0 forgets it.
void PassSignalsTo(int target);

// From now on the first SIGINT or SIGTERM only sets Interrupted(), so that the command can stop
// and give what it has. A second one ends the process.
void CatchInterrupts();
bool Interrupted();

// Sleeps, but returns early once Interrupted().
void SleepSeconds(double seconds);

}  // namespace trainyard
