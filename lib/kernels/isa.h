#pragma once

// How a kernel reaches the right instructions.
//
// Each file of lib/kernels/simd is written once against Highway and compiled once per instruction
// set. It fills a table of function pointers, declared in a header of lib/kernels, by defining
// KernelTable<Table, kIsa>(). Callers ask Dispatch<Table>() for the table of the set in use.

#include <span>
#include <string_view>

namespace trainyard {

enum class Isa { kPortable, kAvx2, kAvx512, kNeon };

std::string_view IsaName(Isa isa);  // As TRAINYARD_ISA spells it.

// The sets that this machine runs, slowest first.
std::span<const Isa> SupportedIsas();

// The fastest supported set, unless SetActiveIsa chose another. Choose before any kernel runs:
// packed weights belong to the set that packed them.
Isa ActiveIsa();
void SetActiveIsa(Isa isa);

template <typename Table, Isa kIsa>
const Table& KernelTable();

template <typename Table>
const Table& Dispatch() {
#if defined(__x86_64__)
  if (ActiveIsa() == Isa::kAvx512) return KernelTable<Table, Isa::kAvx512>();
  if (ActiveIsa() == Isa::kAvx2) return KernelTable<Table, Isa::kAvx2>();
#elif defined(__aarch64__)
  if (ActiveIsa() == Isa::kNeon) return KernelTable<Table, Isa::kNeon>();
#endif
  return KernelTable<Table, Isa::kPortable>();
}

}  // namespace trainyard
