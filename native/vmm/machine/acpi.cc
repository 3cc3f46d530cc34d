#include "vmm/machine/acpi.h"

#include <numeric>

#include "common/layout.h"
#include "common/wire.h"

// Section numbers are those of ACPI 6.5.
namespace forkd {
namespace {

using namespace std::string_literals;
using std::string;
using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;

// AML (20.2). A package's length counts its own bytes; two of them reach 4,095.
string package(const string& opcode, const string& body) {
  size_t length = body.size() + 2;
  return opcode + encode(u8(0x40 | (length & 0xf)), u8(length >> 4)) + body;
}
string integer(u32 value) { return encode(u8{0x0c}, value); }
string text(const string& value) { return "\x0d" + value + '\0'; }
string name(const string& segment, const string& value) { return "\x08" + segment + value; }
string pair(u32 first, u32 second) { return package("\x12", "\x02" + integer(first) + integer(second)); }
string device(const string& segment, const string& id, const string& body) {
  return package("\x5b\x82", segment + name("_HID", text(id)) + body);
}

// Resource descriptors (6.4).
string resources(const string& descriptors) {
  string bytes = descriptors + "\x79\x00"s;
  return name("_CRS", package("\x11", integer(bytes.size()) + bytes));
}
string memory_range(u32 address, u32 size) { return encode(u8{0x86}, u16{9}, u8{1}, address, size); }
string edge_interrupt(u32 irq) { return encode(u8{0x89}, u16{6}, u8{0b11}, u8{1}, irq); }

string dsdt() {
  string devices;
  for (u32 slot = 0; slot < layout::kVirtioSlots; slot++) {
    string registers = memory_range(layout::virtio_address(slot), layout::kPageSize);
    devices +=
        device("VIO" + std::to_string(slot), "LNRO0005",
               name("_UID", integer(slot)) + resources(registers + edge_interrupt(layout::virtio_irq(slot))));
  }
  devices += device("VGEN", "VMGENCTR",
                    name("_CID", text("VM_Gen_Counter")) + name("ADDR", pair(layout::kGenerationId, 0)));
  // A generic event device (5.6.9), whose only event is Notify(VGEN, 0x80): a new generation.
  string on_event = package("\x14", "_EVT\x01\x86VGEN" + integer(0x80));
  devices += device("GED_", "ACPI0013", resources(edge_interrupt(layout::kGenerationIrq)) + on_event);
  return package("\x10", "\\_SB_" + devices) + name("_S5_", pair(5, 0));
}

// 5.2.9, after the header.
string fadt(u64 dsdt_address) {
  constexpr size_t kHeader = 36;
  constexpr u16 kNoVga = 1 << 2, kNoCmosClock = 1 << 5;
  constexpr u32 kNoButtons = 3 << 4, kHardwareReduced = 1 << 20;
  string sleep_register = encode(u8{1}, u8{8}, u8{0}, u8{1}, u64{layout::kSleepPort});
  string body(276 - kHeader, '\0');
  auto put = [&](size_t offset, const string& bytes) { body.replace(offset - kHeader, bytes.size(), bytes); };
  put(109, encode(u16{kNoVga | kNoCmosClock}));
  put(112, encode(kNoButtons | kHardwareReduced));
  put(140, encode(dsdt_address));
  put(244, sleep_register + sleep_register);  // control and status
  return body;
}

// 5.2.12, after the header.
string madt(u32 vcpus) {
  string body = encode(u32{layout::kLocalApic}, u32{0});
  for (u8 id = 0; id < vcpus; id++) body += encode(u8{0}, u8{8}, id, id, u32{1});
  return body + encode(u8{1}, u8{12}, u16{0}, u32{layout::kIoapic}, u32{0});
}

char checksum(std::string_view bytes) {
  return static_cast<char>(-std::accumulate(bytes.begin(), bytes.end(), 0));
}

string table(const string& signature, u8 revision, const string& body) {
  string bytes = signature + encode(u32(36 + body.size()), revision, u8{0}) + "FORKD MICROVM " +
                 encode(u32{1}) + "FRKD" + encode(u32{1}) + body;
  bytes[9] = checksum(bytes);
  return bytes;
}

// 5.2.5.3
string root_pointer(u64 xsdt_address) {
  string bytes = "RSD PTR \0FORKD "s + encode(u8{2}, u32{0}, u32{36}, xsdt_address, u32{0});
  bytes[8] = checksum(bytes.substr(0, 20));
  bytes[32] = checksum(bytes);
  return bytes;
}

}  // namespace

void write_acpi_tables(GuestMemory& memory, uint32_t vcpus) {
  auto write = [&](u64 address, const string& bytes) {
    memcpy(memory.writable(address, bytes.size()).data(), bytes.data(), bytes.size());
  };
  u64 next = layout::kAcpiTables + 64;
  auto add = [&](const string& bytes) {
    write(next, bytes);
    return std::exchange(next, next + (bytes.size() + 63) / 64 * 64);
  };
  u64 fadt_address = add(table("FACP", 6, fadt(add(table("DSDT", 2, dsdt())))));
  u64 madt_address = add(table("APIC", 5, madt(vcpus)));
  write(layout::kAcpiTables, root_pointer(add(table("XSDT", 1, encode(fadt_address, madt_address)))));
}

}  // namespace forkd
