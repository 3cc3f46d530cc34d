#pragma once

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "common/failure.h"

// What processes that face a guest use to give up their rights.
namespace forkd {

constexpr uid_t kNobody = 65534;
constexpr uint32_t kSeccompAllow = SECCOMP_RET_ALLOW, kSeccompKill = SECCOMP_RET_KILL_PROCESS;

// Gives up root, if we have it, and lets no process of the same user trace us.
void drop_privileges();

// Exits at once if `parent` is already gone.
void die_with_parent(pid_t parent);

// A classic BPF program. Between rules, the accumulator holds the call's number.
class SeccompFilter {
 public:
  using Values = std::initializer_list<uint32_t>;

  // These kill unless the value is as given, and leave it in the accumulator.
  void require_native_calls() { require(offsetof(seccomp_data, arch), AUDIT_ARCH_X86_64); }
  void require_call(uint32_t call) { require(offsetof(seccomp_data, nr), call); }
  void require_argument(int argument, uint32_t value) { require(offset_of_argument(argument), value); }

  void load_call() { load(offsetof(seccomp_data, nr)); }

  // Ends with `action` if the accumulator is one of `values`.
  void on(Values values, uint32_t action) {
    uint8_t left = values.size();
    for (uint32_t value : values) {
      left--;
      program_.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, left, left == 0));
    }
    finish(action);
  }

  // Allows `call` only if the low half of an argument, under `mask`, is one of `values`.
  void restrict(uint32_t call, int argument, uint32_t mask, Values values) {
    program_.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, static_cast<uint8_t>(values.size() + 4)));
    load(offset_of_argument(argument));
    program_.push_back(BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask));
    on(values, kSeccompAllow);
    finish(kSeccompKill);
  }

  void finish(uint32_t action) { program_.push_back(BPF_STMT(BPF_RET | BPF_K, action)); }

  void install() {
    sock_fprog program{static_cast<uint16_t>(program_.size()), program_.data()};
    check(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program), "seccomp");
  }

 private:
  static uint32_t offset_of_argument(int index) {
    return offsetof(seccomp_data, args) + index * sizeof(uint64_t);
  }
  void require(uint32_t offset, uint32_t value) {
    load(offset);
    program_.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 1, 0));
    finish(kSeccompKill);
  }
  void load(uint32_t offset) { program_.push_back(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)); }

  std::vector<sock_filter> program_;
};

}  // namespace forkd
