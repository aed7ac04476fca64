#include "lib/estimate/collectives.h"

#include <algorithm>
#include <cmath>

namespace trainyard {
namespace {

constexpr double kFastestPcie = 64e9;  // Bytes a second, one way, of 16 lanes of PCIe 5.

// Traffic over PCIe passes through the host, and gets a far smaller share of the stated rate.
double LinkRate(const Gpu& gpu, const Constants& constants, double share) {
  const double stated = gpu.link_bytes_per_second;
  return stated *
         (stated > kFastestPcie ? share * constants.link_efficiency : constants.pcie_efficiency);
}

}  // namespace

GpuGroup::GpuGroup(const Setup& setup, const Constants& constants, double size, double stride,
                   double link_share)
    : size_(size),
      link_rate_(LinkRate(*setup.gpu, constants, link_share)),
      link_latency_(constants.link_latency_seconds),
      network_latency_(constants.network_latency_seconds) {
  const double node = static_cast<double>(setup.gpus) / static_cast<double>(setup.node_count());
  const double domain = std::max(node, static_cast<double>(setup.gpu->linked));
  linked_ = std::clamp(std::floor(domain / stride), 1.0, size);
  adapter_rate_ = setup.network_bytes_per_second * constants.network_efficiency / node;
}

// A ring leaves a node once for all its members there, and so can use all their adapters.
double GpuGroup::RingSeconds(double calls, double bytes) const {
  if (size_ <= 1) return 0;
  const double rate =
      crosses_network() ? std::min(link_rate_, adapter_rate_ * linked_) : link_rate_;
  const double latency =
      link_latency_ * (linked_ - 1) + network_latency_ * std::log2(size_ / linked_);
  return calls * latency + bytes * (size_ - 1) / size_ / rate;
}

double GpuGroup::AllToAllSeconds(double calls, double bytes) const {
  if (size_ <= 1) return 0;
  const double near = bytes * (linked_ - 1) / size_ / link_rate_;
  const double far = bytes * (size_ - linked_) / size_ / adapter_rate_;
  return RingSeconds(calls, 0) + std::max(near, far);
}

double GpuGroup::SendSeconds(double calls, double bytes) const {
  if (size_ <= 1) return 0;
  if (!crosses_network()) return calls * link_latency_ + bytes / link_rate_;
  return calls * network_latency_ + bytes / std::min(link_rate_, adapter_rate_ * linked_);
}

}  // namespace trainyard
