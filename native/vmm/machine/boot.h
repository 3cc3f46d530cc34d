#pragma once

#include "vmm/machine/guest_memory.h"
#include "vmm/machine/vcpu.h"

// Linux's 64-bit boot protocol (Documentation/arch/x86/boot.rst), with no firmware.
namespace forkd {

// Loads an untrusted ELF kernel, its initramfs and the tables that it starts from. Returns its entry point.
uint64_t load_kernel(GuestMemory& memory, const Image& kernel, const Image& initrd,
                     const std::string& command_line, uint32_t vcpus);

// Points a new vCPU at the loaded kernel.
void enter_kernel(Vcpu& vcpu, uint64_t entry);

}  // namespace forkd
