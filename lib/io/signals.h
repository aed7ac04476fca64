#pragma once

// What SIGINT, SIGTERM and SIGHUP do. By default they end the process, as usual.

#include <string>

namespace trainyard {

// Removes `path` if one of them ends the process. One path at a time; "" forgets it.
void RemoveOnSignal(const std::string& path);

// From now on the first SIGINT or SIGTERM only sets Interrupted(), so that the command can stop
// and give what it has. A second one ends the process.
void CatchInterrupts();
bool Interrupted();

// Sleeps, but returns early once Interrupted().
void SleepSeconds(double seconds);

}  // namespace trainyard
