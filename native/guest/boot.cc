#include "guest/boot.h"

#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "common/linux_init.h"
#include "guest/network.h"

namespace forkd {
namespace {

void enter_root() {
  mkdir("/root", 0755);
  // With `discard`, a deleted file's blocks read as zeros, and are not stored.
  check(mount(wait_for_path("/dev/vda").c_str(), "/root", "ext4", MS_NOATIME, "discard,noinit_itable"),
        "mount the disk as ext4");
  mkdir("/root/dev", 0755);
  check(mount("/dev", "/root/dev", nullptr, MS_MOVE, nullptr), "move /dev");
  check(chdir("/root"), "chdir");
  check(mount(".", "/", nullptr, MS_MOVE, nullptr), "move the root");
  check(chroot("."), "chroot");
}

void mount_kernel_file_systems() {
  constexpr unsigned long kPlain = MS_NOSUID | MS_NODEV;
  mount_fs("proc", "/proc", kPlain | MS_NOEXEC);
  mount_fs("sysfs", "/sys", kPlain | MS_NOEXEC);
  mount_fs("cgroup2", "/sys/fs/cgroup", kPlain | MS_NOEXEC);
  mount_fs("devpts", "/dev/pts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666");
  mount_fs("tmpfs", "/dev/shm", kPlain);
  check(symlink("/proc/self/fd", "/dev/fd"), "link /dev/fd");
  int fd = 0;
  for (const char* name : {"/dev/stdin", "/dev/stdout", "/dev/stderr"}) {
    check(symlink(("/proc/self/fd/" + std::to_string(fd++)).c_str(), name), name);
  }
}

// All that the agent starts is then in one cgroup, whose pids.max the runtime can set.
void join_cgroup() {
  write_text("/sys/fs/cgroup/cgroup.subtree_control", "+pids");
  check(mkdir("/sys/fs/cgroup/forkd", 0755), "make a cgroup");
  write_text("/sys/fs/cgroup/forkd/cgroup.procs", "1");
}

}  // namespace

void set_up_system() {
  mount_fs("devtmpfs", "/dev", MS_NOSUID, "mode=755");
  // There is no console, so the kernel has opened none of the standard descriptors.
  for (int fd = open("/dev/null", O_RDWR); fd >= 0 && fd < STDERR_FILENO;) fd = dup(fd);
  load_modules();
  enter_root();
  mount_kernel_file_systems();
  join_cgroup();
  set_up_network();
  const rlimit files{65536, 1 << 20};
  check(setrlimit(RLIMIT_NOFILE, &files), "setrlimit");
}

}  // namespace forkd
