#pragma once

#include "vmm/machine/cpuid.h"
#include "vmm/machine/kvm.h"

namespace forkd {

// What this host's KVM offers. The supervisor finds it out once, and tells each zygote.
struct Host {
  Cpuid cpuid;
  // Every MSR that a snapshot may carry, with its value in a new vCPU.
  std::vector<kvm_msr_entry> msrs;
  uint32_t tsc_khz = 0;
  uint32_t scales_tsc = 0;
  uint32_t xsave_size = 0;
  uint32_t run_size = 0;
  void fields(auto& io) { io(cpuid, msrs, tsc_khz, scales_tsc, xsave_size, run_size); }
};

// KVM lists these for every guest, and two of them are counters that never match a new vCPU's. No guest
// of ours is offered them, and a kernel built without CONFIG_KVM_HYPERV lacks them.
inline bool is_hyper_v(uint32_t msr) { return msr >> 16 == 0x4000; }

// Throws if KVM lacks something that the monitor needs.
Host inspect_host(int kvm);

// The values of those of `wanted` that this vCPU has.
std::vector<kvm_msr_entry> read_msrs(int vcpu, std::span<const kvm_msr_entry> wanted);

}  // namespace forkd
