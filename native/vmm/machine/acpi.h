#pragma once

#include "vmm/machine/guest_memory.h"

namespace forkd {

// Describes the machine of layout.h, as hardware-reduced ACPI, from layout::kAcpiTables on. Debian's
// cloud kernel has no other way to learn of its CPUs and of virtio-mmio devices.
void write_acpi_tables(GuestMemory& memory, uint32_t vcpus);

// What a guest writes to layout::kSleepPort to power off: sleep type 5, and "enable".
constexpr uint8_t kAcpiPowerOff = 5 << 2 | 1 << 5;

}  // namespace forkd
