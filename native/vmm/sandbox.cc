#include "vmm/sandbox.h"

#include <grp.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstddef>
#include <vector>

#include "common/failure.h"
#include "vmm/machine/kvm_abi.h"

namespace forkd {
namespace {

constexpr uid_t kNobody = 65534;
constexpr uint32_t kAllow = SECCOMP_RET_ALLOW, kKill = SECCOMP_RET_KILL_PROCESS;

// As glibc makes them, for fork() and for a thread.
constexpr uint32_t kForkFlags = CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | SIGCHLD;
constexpr uint32_t kThreadFlags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
                                  CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID;

using Values = std::initializer_list<uint32_t>;

// A classic BPF program. Between rules, the accumulator holds the call's number.
class Filter {
 public:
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
    on(values, kAllow);
    finish(kKill);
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
    finish(kKill);
  }
  void load(uint32_t offset) { program_.push_back(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)); }

  std::vector<sock_filter> program_;
};

}  // namespace

void drop_privileges() {
  if (geteuid() == 0) {
    bool dropped = setgroups(0, nullptr) == 0 && setgid(kNobody) == 0 && setuid(kNobody) == 0;
    // A user namespace may map no other user; its root is not the host's.
    if (!dropped && errno != EINVAL && errno != EPERM) fail_errno("give up root");
  }
  check(prctl(PR_SET_DUMPABLE, 0), "PR_SET_DUMPABLE");
}

void die_with_parent(pid_t parent) {
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent) _exit(1);
}

void confine_zygote() {
  check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "PR_SET_NO_NEW_PRIVS");
  Filter filter;
  filter.require_native_calls();
  filter.load_call();
  filter.restrict(SYS_ioctl, 1, 0xff00, {KVMIO << 8});
  filter.on({SYS_recvmsg,
             SYS_sendmsg,
             SYS_poll,
             SYS_pread64,
             SYS_pwrite64,
             SYS_fallocate,
             SYS_close,
             SYS_brk,
             SYS_munmap,
             SYS_mremap,
             SYS_madvise,
             SYS_futex,
             SYS_set_robust_list,
             SYS_rseq,
             SYS_rt_sigreturn,
             SYS_rt_sigprocmask,
             SYS_rt_sigaction,
             SYS_restart_syscall,
             SYS_timer_create,
             SYS_timer_settime,
             SYS_clock_gettime,
             SYS_getrandom,
             SYS_getpid,
             SYS_getppid,
             SYS_gettid,
             SYS_wait4,
             SYS_seccomp,
             SYS_exit,
             SYS_exit_group},
            kAllow);
  filter.restrict(SYS_mmap, 2, PROT_EXEC, {0});
  filter.restrict(SYS_mprotect, 2, PROT_EXEC, {0});
  filter.restrict(SYS_clone, 0, ~0u, {CLONE_PARENT | SIGCHLD, kForkFlags, kThreadFlags});
  // A filter cannot see clone3's flags. glibc falls back to clone.
  filter.on({SYS_clone3}, SECCOMP_RET_ERRNO | ENOSYS);
  // All that is left is prctl(PR_SET_PDEATHSIG, SIGKILL).
  filter.require_call(SYS_prctl);
  filter.require_argument(0, PR_SET_PDEATHSIG);
  filter.require_argument(1, SIGKILL);
  filter.finish(kAllow);
  filter.install();
}

void confine_child() {
  // Each child pays for compiling this, so it lists only what it takes away from the zygote's.
  Filter filter;
  filter.load_call();
  filter.restrict(SYS_ioctl, 1, ~0u,
                  {KVM_RUN, KVM_SIGNAL_MSI, KVM_GET_DIRTY_LOG, KVM_GET_CLOCK, KVM_GET_MP_STATE, KVM_GET_REGS,
                   KVM_GET_SREGS, KVM_GET_XCRS, KVM_GET_DEBUGREGS, KVM_GET_XSAVE, KVM_GET_XSAVE2,
                   KVM_GET_MSRS, KVM_GET_LAPIC, KVM_GET_VCPU_EVENTS});
  filter.restrict(SYS_clone, 0, CLONE_PARENT, {0});
  filter.on({SYS_seccomp}, kKill);
  filter.finish(kAllow);
  filter.install();
}

}  // namespace forkd
