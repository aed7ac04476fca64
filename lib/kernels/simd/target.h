#pragma once

// The first include of every file in this folder.
//
// These files are compiled with different instruction flags and linked together, so they must not
// emit a function that another object could also emit: keep all code in an anonymous namespace,
// and use no containers or algorithms of the standard library.

#include "hwy/highway.h"

#include "lib/kernels/isa.h"

namespace trainyard {

namespace hn = hwy::HWY_NAMESPACE;

// The set that this object is being compiled for.
constexpr Isa kTargetIsa = Isa::TRAINYARD_ISA;

}  // namespace trainyard
