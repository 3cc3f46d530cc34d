#include "vmm/machine/host.h"

#include <algorithm>

#include "common/layout.h"

namespace forkd {
namespace {

constexpr uint32_t kMaxListed = 1024;
// KVM refuses 256 or more in one call.
constexpr size_t kMsrsPerCall = 128;

void require_capabilities(int kvm) {
#define CAPABILITY(name) std::pair(name, #name)
  for (auto [capability, name] :
       {CAPABILITY(KVM_CAP_SPLIT_IRQCHIP), CAPABILITY(KVM_CAP_SIGNAL_MSI), CAPABILITY(KVM_CAP_IMMEDIATE_EXIT),
        CAPABILITY(KVM_CAP_XSAVE), CAPABILITY(KVM_CAP_XCRS), CAPABILITY(KVM_CAP_ADJUST_CLOCK),
        CAPABILITY(KVM_CAP_TSC_DEADLINE_TIMER), CAPABILITY(KVM_CAP_GET_TSC_KHZ)}) {
    if (KVM(kvm, KVM_CHECK_EXTENSION, capability) == 0) fail("this kernel's KVM lacks %s", name);
  }
#undef CAPABILITY
}

// Writing the wall clock's MSRs is a command, not state, and 0x12 is an old name of kvmclock's.
bool is_state(uint32_t msr) { return msr != 0x11 && msr != 0x12 && msr != 0x4b564d00 && !is_hyper_v(msr); }

}  // namespace

std::vector<kvm_msr_entry> read_msrs(int vcpu, std::span<const kvm_msr_entry> wanted) {
  std::vector<kvm_msr_entry> values;
  while (!wanted.empty()) {
    KvmList<kvm_msr_entry> list(wanted.first(std::min(wanted.size(), kMsrsPerCall)));
    size_t count = KVM(vcpu, KVM_GET_MSRS, list.argument());
    values.insert(values.end(), list.entries().begin(), list.entries().begin() + count);
    // KVM stops at an MSR that this vCPU's features do not include.
    wanted = wanted.subspan(std::min(count + 1, list.entries().size()));
  }
  return values;
}

Host inspect_host(int kvm) {
  require_capabilities(kvm);
  Host host;
  KvmList<kvm_cpuid_entry2> cpuid(256);
  KVM(kvm, KVM_GET_SUPPORTED_CPUID, cpuid.argument());
  host.cpuid = with_emulated_features({cpuid.entries().begin(), cpuid.entries().end()});
  host.scales_tsc = KVM(kvm, KVM_CHECK_EXTENSION, KVM_CAP_TSC_CONTROL);
  host.run_size = KVM(kvm, KVM_GET_VCPU_MMAP_SIZE, 0);

  Fd vm = create_vm(kvm);
  Fd vcpu(KVM(vm.get(), KVM_CREATE_VCPU, 0));
  KvmList<kvm_cpuid_entry2> widest(guest_cpuid(host.cpuid, true, 1, layout::kMinMemory));
  KVM(vcpu.get(), KVM_SET_CPUID2, widest.argument());
  host.tsc_khz = KVM(vcpu.get(), KVM_GET_TSC_KHZ, 0);
  host.xsave_size = std::max<uint32_t>(KVM(vm.get(), KVM_CHECK_EXTENSION, KVM_CAP_XSAVE2), 4096);

  KvmList<uint32_t, 4> indices(kMaxListed);
  KVM(kvm, KVM_GET_MSR_INDEX_LIST, indices.argument());
  for (uint32_t index : indices.entries()) {
    if (is_state(index)) host.msrs.push_back({index, 0, 0});
  }
  host.msrs = read_msrs(vcpu.get(), host.msrs);
  return host;
}

}  // namespace forkd
