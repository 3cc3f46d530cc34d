#pragma once

#include <cstdint>

#include "vmm/machine/kvm_abi.h"

namespace forkd {

// One register of one CPUID leaf that holds feature flags. Each list is "bit:name …". A guest never
// sees a flag that is not named here, so the names in a snapshot's platform say all that it relies on.
struct FeatureWord {
  uint32_t leaf;
  uint32_t subleaf;
  uint32_t kvm_cpuid_entry2::*word;
  const char* portable;
  const char* host_only;
};

constexpr uint32_t kKvmSignatureLeaf = 0x4000'0000;
constexpr uint32_t kKvmFeatureLeaf = 0x4000'0001;

// Left out on purpose: nested virtualisation, performance counters, machine checks, MTRRs, AMX, TSX,
// protection keys and shadow stacks, whose state is not saved; and the invariant TSC, so that guests
// keep time by kvmclock, which survives a move to another host.
inline constexpr FeatureWord kFeatureWords[] = {
    {1, 0, &kvm_cpuid_entry2::edx,
     "0:fpu 1:vme 2:de 3:pse 4:tsc 5:msr 6:pae 8:cx8 9:apic 11:sep 13:pge 15:cmov 16:pat 17:pse36 19:clflush "
     "23:mmx 24:fxsr 25:sse 26:sse2 28:ht",
     ""},
    {1, 0, &kvm_cpuid_entry2::ecx,
     "0:sse3 1:pclmulqdq 9:ssse3 12:fma 13:cx16 19:sse4_1 20:sse4_2 21:x2apic 22:movbe 23:popcnt "
     "24:tsc_deadline_timer 25:aes 26:xsave 28:avx 29:f16c 30:rdrand 31:hypervisor",
     "17:pcid"},
    {6, 0, &kvm_cpuid_entry2::eax, "2:arat", ""},
    {7, 0, &kvm_cpuid_entry2::ebx, "0:fsgsbase 3:bmi1 5:avx2 7:smep 8:bmi2",
     "9:erms 10:invpcid 16:avx512f 17:avx512dq 18:rdseed 19:adx 20:smap 21:avx512ifma 23:clflushopt 24:clwb "
     "28:avx512cd 29:sha_ni 30:avx512bw 31:avx512vl"},
    {7, 0, &kvm_cpuid_entry2::ecx, "",
     "1:avx512vbmi 2:umip 6:avx512_vbmi2 8:gfni 9:vaes 10:vpclmulqdq 11:avx512_vnni 12:avx512_bitalg "
     "14:avx512_vpopcntdq 22:rdpid"},
    {7, 0, &kvm_cpuid_entry2::edx, "", "4:fsrm 14:serialize 23:avx512_fp16"},
    {7, 1, &kvm_cpuid_entry2::eax, "", "4:avx_vnni 5:avx512_bf16"},
    {0xd, 0, &kvm_cpuid_entry2::eax, "0:xstate_x87 1:xstate_sse 2:xstate_avx",
     "5:xstate_opmask 6:xstate_zmm_hi256 7:xstate_hi16_zmm"},
    {0xd, 1, &kvm_cpuid_entry2::eax, "0:xsaveopt", "1:xsavec 2:xgetbv1"},
    {kKvmFeatureLeaf, 0, &kvm_cpuid_entry2::eax,
     "1:kvm_nop_io_delay 3:kvmclock 6:kvm_pv_eoi 7:kvm_pv_unhalt 24:kvmclock_stable", ""},
    {0x8000'0001, 0, &kvm_cpuid_entry2::edx, "11:syscall 20:nx 27:rdtscp 29:lm", "26:pdpe1gb"},
    {0x8000'0001, 0, &kvm_cpuid_entry2::ecx, "0:lahf_lm 5:abm", "6:sse4a 8:3dnowprefetch"},
};

}  // namespace forkd
