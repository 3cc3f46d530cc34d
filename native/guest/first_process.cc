#include "guest/first_process.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/linux_init.h"
#include "guest/modules.h"
#include "guest/spare_mounts.h"

namespace forkd {
namespace {

constexpr char kThisProgram[] = "/init";

pid_t start_agent() {
  check(unshare(CLONE_NEWPID), "make a PID namespace");
  if (pid_t agent = check(fork(), "fork")) return agent;
  check(unshare(CLONE_NEWNS), "make a mount namespace");
  // A plain fork would share its pages with us, and every child of a snapshot would have to copy them.
  execl(kThisProgram, kAgentName, nullptr);
  fail_errno("start the agent");
}

}  // namespace

void run_first_process() {
  mount_fs("devtmpfs", "/dev", MS_NOSUID, "mode=755");
  // With no console, the kernel opens none of the standard descriptors.
  int null = open("/dev/null", O_RDWR);
  while (null >= 0 && null <= STDERR_FILENO) null = dup(null);
  close(null);
  load_modules();
  // The kernel looks for its helpers under our root, which stays the initramfs.
  mkdir("/sbin", 0755);
  check(symlink(kThisProgram, kModprobe), kModprobe);

  make_spare_mounts();
  pid_t agent = start_agent();
  close_spare_mounts();
  int status = 0;
  while (wait(&status) != agent) continue;
  // In a PID namespace, reboot(2) ends its first process with one of these two signals.
  int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  if (signal == SIGINT) reboot(RB_POWER_OFF);
  if (signal == SIGHUP) reboot(RB_AUTOBOOT);
  fail("the agent ended with %s %d", signal ? "signal" : "status", signal ? signal : WEXITSTATUS(status));
}

}  // namespace forkd
