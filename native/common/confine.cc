#include "common/confine.h"

#include <grp.h>
#include <sys/prctl.h>

#include <csignal>

namespace forkd {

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

}  // namespace forkd
