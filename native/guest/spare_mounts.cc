#include "guest/spare_mounts.h"

#include <linux/mount.h>
#include <sys/syscall.h>

#include "common/connection.h"
#include "guest/files.h"
#include "volume/relay.h"

namespace forkd {
namespace {

constexpr int kSpares = 4;
// Each has two descriptors from here on, where the agent finds them after its exec.
constexpr int kFirstDescriptor = 40;
int mount_of(int spare) { return kFirstDescriptor + 2 * spare; }
int socket_of(int spare) { return mount_of(spare) + 1; }

Fd make_mount(const Fd& fuse) {
  Fd context(check(syscall(SYS_fsopen, "fuse", FSOPEN_CLOEXEC), "fsopen"));
  const std::pair<const char*, std::string> options[] = {
      {"source", "forkd"},  {"subtype", "forkd"}, {"fd", std::to_string(fuse.get())},
      {"user_id", "0"},     {"group_id", "0"},    {"max_read", std::to_string(FORKD_VOLUME_MAX_DATA)},
      {"rootmode", "40000"}};
  for (const auto& [name, value] : options)
    check(syscall(SYS_fsconfig, context.get(), FSCONFIG_SET_STRING, name, value.c_str(), 0), name);
  check(syscall(SYS_fsconfig, context.get(), FSCONFIG_SET_FLAG, "allow_other", nullptr, 0), "allow_other");
  check(syscall(SYS_fsconfig, context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0), "fsconfig");
  constexpr unsigned kPlain = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
  return Fd(check(syscall(SYS_fsmount, context.get(), FSMOUNT_CLOEXEC, kPlain), "fsmount"));
}

void make_spare(int spare) {
  Fd fuse = open_file("/dev/fuse", O_RDWR);
  check(dup2(make_mount(fuse).get(), mount_of(spare)), "dup2");
  auto [agents, relays] = socket_pair();
  check(dup2(agents.get(), socket_of(spare)), "dup2");
  if (check(fork(), "fork") > 0) return;
  // Else a volume would outlast its unmounting.
  close_spare_mounts();
  volume::open_mailbox();
  volume::relay_spare(fuse.get(), relays.get());
}

}  // namespace

void make_spare_mounts() try {
  for (int spare = 0; spare < kSpares; spare++) make_spare(spare);
} catch (const Failure&) {
  close_spare_mounts();
}

void close_spare_mounts() {
  for (int fd = mount_of(0); fd < mount_of(kSpares); fd++) close(fd);
}

SpareMounts::SpareMounts() {
  for (int fd = mount_of(0); fd < mount_of(kSpares); fd++) {
    if (fcntl(fd, F_SETFD, FD_CLOEXEC) < 0) next_ = kSpares;
  }
}

void SpareMounts::attach(const std::string& path, bool is_read_only, uint64_t volume) {
  if (next_ == kSpares) throw Failure("no spare mount is left", ENOSPC);
  const int mount = mount_of(next_), socket = socket_of(next_);
  mount_attr access{};
  (is_read_only ? access.attr_set : access.attr_clr) = MOUNT_ATTR_RDONLY;
  check(syscall(SYS_mount_setattr, mount, "", AT_EMPTY_PATH, &access, sizeof access), "mount_setattr");
  make_directory(path, 0755);
  constexpr unsigned kFlags = MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS;
  check(syscall(SYS_move_mount, mount, "", AT_FDCWD, path.c_str(), kFlags), "move_mount");
  next_++;
  close(mount);
  check(write(Fd(socket).get(), &volume, sizeof volume), "name the volume");
}

}  // namespace forkd
