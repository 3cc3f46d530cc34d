#include "vmm/machine/boot.h"

#include <asm/bootparam.h>
#include <elf.h>

#include "vmm/machine/acpi.h"

namespace forkd {
namespace {

using namespace layout;

constexpr uint64_t kGdt = 0x1000, kBootParams = 0x2000, kCommandLine = 0x3000, kPml4 = 0x4000, kPdpt = 0x5000,
                   kPageDirectory = 0x6000, kStackTop = 0x9000;
constexpr size_t kMaxCommandLine = 2047;
constexpr uint16_t kCodeSelector = 0x10, kDataSelector = 0x18;

template <typename T>
T read_record(const Image& file, uint64_t offset) {
  T record;
  file.read(offset, reinterpret_cast<uint8_t*>(&record), sizeof record);
  return record;
}

struct LoadedKernel {
  uint64_t entry;
  uint64_t end;
};

LoadedKernel load_elf(GuestMemory& memory, const Image& kernel) {
  auto header = read_record<Elf64_Ehdr>(kernel, 0);
  if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_machine != EM_X86_64 || header.e_phnum > 64) {
    fail("the kernel is not an x86-64 ELF file");
  }
  uint64_t end = kFirmwareEnd;
  for (uint64_t i = 0; i < header.e_phnum; i++) {
    auto segment = read_record<Elf64_Phdr>(kernel, header.e_phoff + i * sizeof(Elf64_Phdr));
    if (segment.p_type != PT_LOAD || segment.p_memsz == 0) continue;
    if (segment.p_paddr < kFirmwareEnd || segment.p_paddr > memory.low_size() ||
        segment.p_memsz > memory.low_size() - segment.p_paddr) {
      fail("the kernel does not fit in %lu MiB of memory", memory.size() / kMiB);
    }
    kernel.read(segment.p_offset, memory.writable(segment.p_paddr, segment.p_filesz).data(),
                segment.p_filesz);
    end = std::max(end, segment.p_paddr + segment.p_memsz);
  }
  return {header.e_entry, end};
}

// Maps the first GiB to itself.
void write_page_tables(GuestMemory& memory) {
  constexpr uint64_t kPresentWritable = 3, kLarge = 0x80;
  memory.store(kPml4, kPdpt | kPresentWritable);
  memory.store(kPdpt, kPageDirectory | kPresentWritable);
  for (uint64_t i = 0; i < 512; i++)
    memory.store(kPageDirectory + i * 8, i << 21 | kLarge | kPresentWritable);
}

void describe_memory(boot_params& params, const GuestMemory& memory) {
  constexpr uint32_t kRam = 1, kReserved = 2;
  auto add = [&](uint64_t start, uint64_t end, uint32_t type) {
    if (end > start) params.e820_table[params.e820_entries++] = {start, end - start, type};
  };
  add(0, kFirmwareStart, kRam);
  add(kFirmwareStart, kFirmwareEnd, kReserved);
  add(kFirmwareEnd, memory.low_size(), kRam);
  add(kHoleEnd, kHoleEnd + memory.size() - memory.low_size(), kRam);
}

}  // namespace

uint64_t load_kernel(GuestMemory& memory, const Image& kernel, const Image& initrd,
                     const std::string& command_line, uint32_t vcpus) {
  if (command_line.size() > kMaxCommandLine)
    fail("the kernel's command line is over %zu bytes", kMaxCommandLine);
  auto [entry, kernel_end] = load_elf(memory, kernel);
  if (initrd.size() + kPageSize > memory.low_size() - kernel_end) {
    fail("the kernel and its initramfs do not fit in %lu MiB of memory", memory.size() / kMiB);
  }
  uint64_t initrd_address = (memory.low_size() - initrd.size()) / kPageSize * kPageSize;
  initrd.read(0, memory.writable(initrd_address, initrd.size()).data(), initrd.size());
  command_line.copy(reinterpret_cast<char*>(memory.writable(kCommandLine, kPageSize).data()),
                    kMaxCommandLine);

  boot_params params{};
  params.hdr.boot_flag = 0xaa55;
  params.hdr.header = 0x53726448;  // "HdrS"
  params.hdr.type_of_loader = 0xff;
  params.hdr.kernel_alignment = 16 * kMiB;
  params.hdr.cmd_line_ptr = kCommandLine;
  params.hdr.ramdisk_image = initrd_address;
  params.hdr.ramdisk_size = initrd.size();
  params.acpi_rsdp_addr = kAcpiTables;
  describe_memory(params, memory);
  memory.store(kBootParams, params);

  memory.store(kGdt + kCodeSelector, uint64_t{0x00af'9b00'0000'ffff});
  memory.store(kGdt + kDataSelector, uint64_t{0x00cf'9300'0000'ffff});
  write_page_tables(memory);
  write_acpi_tables(memory, vcpus);
  return entry;
}

void enter_kernel(Vcpu& vcpu, uint64_t entry) {
  kvm_sregs sregs;
  KVM(vcpu.fd(), KVM_GET_SREGS, &sregs);
  kvm_segment flat{};
  flat.limit = ~0u;
  flat.present = flat.s = flat.g = 1;
  sregs.cs = sregs.ds = flat;
  sregs.cs.selector = kCodeSelector;
  sregs.cs.type = 11;
  sregs.cs.l = 1;
  sregs.ds.selector = kDataSelector;
  sregs.ds.type = 3;
  sregs.ds.db = 1;
  sregs.es = sregs.fs = sregs.gs = sregs.ss = sregs.ds;
  sregs.tr.type = 11;  // VT-x enters long mode only with a busy 64-bit TSS
  sregs.gdt.base = kGdt;
  sregs.gdt.limit = kDataSelector + 7;
  sregs.cr0 = 0x8000'0031;  // paging, x87 errors, protection
  sregs.cr3 = kPml4;
  sregs.cr4 = 0x20;    // PAE
  sregs.efer = 0x500;  // long mode, enabled and active
  KVM(vcpu.fd(), KVM_SET_SREGS, &sregs);

  kvm_regs regs{};
  regs.rip = entry;
  regs.rsi = kBootParams;
  regs.rsp = kStackTop;
  regs.rflags = 2;
  KVM(vcpu.fd(), KVM_SET_REGS, &regs);
}

}  // namespace forkd
