#pragma once

// --sweep: the cross product of several settings' values, made one member at a time.

#include <string>
#include <vector>

#include "lib/config/changes.h"

namespace trainyard {

class Sweep {
 public:
  // Each axis is KEY=A,B,C; a comma inside brackets or quotes does not separate. With no axis the
  // sweep has one member, which changes nothing. The error is a UsageError. Limit: 10^9 members.
  static absl::StatusOr<Sweep> Parse(const std::vector<std::string>& axes);

  int64_t size() const { return size_; }

  // The last axis varies fastest.
  std::vector<Change> Changes(int64_t member) const;

  // What follows the job's name: "-8-1e-5". No two members share one, and it suits Kubernetes.
  std::string Suffix(int64_t member) const;

 private:
  struct Axis {
    std::string key;
    std::vector<std::string> values, labels;
    int64_t stride = 1;

    size_t IndexIn(int64_t member) const { return member / stride % values.size(); }
  };

  std::vector<Axis> axes_;
  int64_t size_ = 1;
};

}  // namespace trainyard
