// The floor under any fork: for each child a process, a VM over a private mapping of one image, and a guest
// that writes to one page and says so on a port. It has no devices, disk, saved state or sandbox.
// Usage: floor CHILDREN MEMORY_MIB. Prints JSON.
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <chrono>
#include <csignal>
#include <fstream>
#include <vector>

#include "vmm/machine/kvm.h"

namespace {

using namespace forkd;

constexpr uint64_t kTopTable = 0x1000, kMiddleTable = 0x2000, kDirectory = 0x3000, kProgram = 0x10000;
constexpr uint64_t kLargePage = 2 << 20;
constexpr uint32_t kMaxLeaves = 256;

void* map(int fd, size_t size, int flags) {
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, fd, 0);
  if (start == MAP_FAILED) fail_errno("mmap");
  return start;
}

int create_image(size_t size) {
  int image = check(memfd_create("floor", 0), "memfd_create");
  check(ftruncate(image, size), "ftruncate");
  auto put = [&](uint64_t address, const auto& value) {
    check(pwrite(image, &value, sizeof value, address), "pwrite");
  };
  // Present, writable, for ring 3 and accessed; the two large pages are dirty already.
  constexpr uint64_t kTableBits = 0x27, kLargeBits = kTableBits | 0xc0;
  put(kTopTable, kMiddleTable | kTableBits);
  put(kMiddleTable, kDirectory | kTableBits);
  put(kDirectory, std::array{kLargeBits, kLargePage | kLargeBits});
  // Stores a byte at the start of the second large page, and writes to port 16.
  put(kProgram, std::to_array<uint8_t>({0xc6, 0x04, 0x25, 0x00, 0x00, 0x20, 0x00, 0x01, 0xe6, 0x10}));
  return image;
}

kvm_segment user_segment(uint16_t selector, bool is_code) {
  kvm_segment segment{};
  segment.limit = UINT32_MAX;
  segment.selector = selector;
  segment.type = is_code ? 11 : 3;
  segment.dpl = 3;
  segment.present = segment.s = segment.g = 1;
  (is_code ? segment.l : segment.db) = 1;
  return segment;
}

// Returns whether the guest answered.
bool run_guest(int kvm, int image, size_t size, const kvm_cpuid2* cpuid) {
  int vm = KVM(kvm, KVM_CREATE_VM, 0);
  kvm_enable_cap split{};
  split.cap = KVM_CAP_SPLIT_IRQCHIP;
  split.args[0] = 24;
  KVM(vm, KVM_ENABLE_CAP, &split);
  auto memory = reinterpret_cast<uintptr_t>(map(image, size, MAP_PRIVATE | MAP_NORESERVE));
  const kvm_userspace_memory_region region{0, 0, 0, size, memory};
  KVM(vm, KVM_SET_USER_MEMORY_REGION, &region);

  int vcpu = KVM(vm, KVM_CREATE_VCPU, 0);
  auto* exit = static_cast<kvm_run*>(map(vcpu, sizeof(kvm_run), MAP_SHARED));
  KVM(vcpu, KVM_SET_CPUID2, cpuid);
  kvm_sregs special;
  KVM(vcpu, KVM_GET_SREGS, &special);
  // 64-bit mode, with paging.
  special.cr0 = 0x80050033;
  special.cr3 = kTopTable;
  special.cr4 = 0x620;
  special.efer = 0xd01;
  special.cs = user_segment(0x2b, true);
  special.ss = special.ds = special.es = user_segment(0x23, false);
  KVM(vcpu, KVM_SET_SREGS, &special);
  kvm_regs general{};
  general.rip = kProgram;
  general.rflags = 0x3002;  // Ring 3 may use ports.
  KVM(vcpu, KVM_SET_REGS, &general);
  KVM(vcpu, KVM_RUN, 0);
  return exit->exit_reason == KVM_EXIT_IO;
}

long available_kib() {
  std::ifstream meminfo("/proc/meminfo");
  for (std::string word; meminfo >> word && word != "MemAvailable:";) continue;
  long kib = 0;
  meminfo >> kib;
  return kib;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) fail("usage: floor CHILDREN MEMORY_MIB");
  std::vector<pid_t> children(std::stoul(argv[1]));
  const size_t size = std::stoul(argv[2]) << 20;
  const int kvm = check(open("/dev/kvm", O_RDWR), "/dev/kvm"), image = create_image(size);
  std::vector<char> leaves(sizeof(kvm_cpuid2) + kMaxLeaves * sizeof(kvm_cpuid_entry2));
  auto* cpuid = reinterpret_cast<kvm_cpuid2*>(leaves.data());
  cpuid->nent = kMaxLeaves;
  KVM(kvm, KVM_GET_SUPPORTED_CPUID, cpuid);
  int answers[2];
  check(pipe(answers), "pipe");

  const long before = available_kib();
  const auto start = std::chrono::steady_clock::now();
  for (pid_t& child : children) {
    child = check(fork(), "fork");
    if (child > 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const bool did_answer = run_guest(kvm, image, size, cpuid);
    check(write(answers[1], &did_answer, 1), "write");
    close(answers[1]);
    for (;;) pause();
  }
  close(answers[1]);
  size_t heard = 0, answered = 0;
  for (bool did_answer; heard < children.size() && read(answers[0], &did_answer, 1) == 1; heard++)
    answered += did_answer;
  const std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - start;
  printf("{\"answered\": %zu, \"all_answered_ms\": %.1f, \"host_kib_each\": %ld}\n", answered, took.count(),
         (before - available_kib()) / static_cast<long>(children.size()));

  for (pid_t child : children) kill(child, SIGKILL);
  while (wait(nullptr) > 0) continue;
} catch (const std::exception& error) {
  fprintf(stderr, "floor: %s\n", error.what());
  return 1;
}
