#pragma once

// The time that GPUs need to exchange data.

#include "lib/estimate/constants.h"
#include "lib/estimate/setup.h"

namespace trainyard {

// The GPUs of one collective: `size` ranks that lie `stride` apart.
class GpuGroup {
 public:
  // It gets `link_share` of what NVLink gives a collective that runs alone.
  GpuGroup(const Setup& setup, const Constants& constants, double size, double stride,
           double link_share = 1);

  // For gathers or scatters whose results add up to `bytes`. An all-reduce is one of each.
  double RingSeconds(double calls, double bytes) const;
  // Each GPU sends an equal part of `bytes` to each of the group.
  double AllToAllSeconds(double calls, double bytes) const;
  // Each sends `bytes` to the next.
  double SendSeconds(double calls, double bytes) const;

  bool crosses_network() const { return linked_ < size_; }

 private:
  double size_, linked_;             // The latter are those that a GPU reaches without the network.
  double link_rate_, adapter_rate_;  // Bytes a second; the second is one GPU's share of its node's.
  double link_latency_, network_latency_;
};

}  // namespace trainyard
