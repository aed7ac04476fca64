#pragma once

#include "lib/kernels/isa.h"
#include "tests/support/catch.h"

namespace trainyard {

// Runs `check` once with each instruction set that this machine has.
template <typename Check>
void OnEachIsa(const Check& check) {
  struct Restore {
    ~Restore() { SetActiveIsa(isa); }
    Isa isa = ActiveIsa();
  } restore;
  for (const Isa isa : SupportedIsas()) {
    INFO("instruction set: " << IsaName(isa));
    SetActiveIsa(isa);
    check();
  }
}

}  // namespace trainyard
