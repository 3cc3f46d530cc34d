#include "guest/spare_mounts.h"

#include <linux/mount.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "common/fd.h"
#include "guest/files.h"
#include "volume/relay.h"

namespace forkd {
namespace {

constexpr int kSpares = 4;
// Where the agent finds them after its exec: the memory that holds their volumes' ids, and then the mounts.
constexpr int kIds = 40, kFirstMount = 41;
constexpr size_t kIdsSize = kSpares * sizeof(uint64_t);

uint64_t* map_ids() {
  void* ids = mmap(nullptr, kIdsSize, PROT_READ | PROT_WRITE, MAP_SHARED, kIds, 0);
  if (ids == MAP_FAILED) fail_errno("map the volumes' ids");
  return static_cast<uint64_t*>(ids);
}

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

void make_spare(int spare, const uint64_t& id) {
  Fd fuse = open_file("/dev/fuse", O_RDWR);
  check(dup2(make_mount(fuse).get(), kFirstMount + spare), "dup2");
  if (check(fork(), "fork") > 0) return;
  // Else a volume would outlast its unmounting.
  close_spare_mounts();
  volume::open_mailbox();
  volume::relay(fuse.get(), id);
}

}  // namespace

void make_spare_mounts() try {
  check(dup2(Fd(check(memfd_create("forkd-volumes", 0), "memfd_create")).get(), kIds), "dup2");
  check(ftruncate(kIds, kIdsSize), "ftruncate");
  const uint64_t* ids = map_ids();
  for (int spare = 0; spare < kSpares; spare++) make_spare(spare, ids[spare]);
} catch (const Failure&) {
  close_spare_mounts();
}

void close_spare_mounts() {
  for (int fd = kIds; fd < kFirstMount + kSpares; fd++) close(fd);
}

SpareMounts::SpareMounts() {
  if (fcntl(kIds, F_GETFD) < 0) return;
  ids_ = map_ids();
  close(kIds);
  // Here, so that no fork has the page fault.
  ids_[0] = 0;
  for (int spare = 0; spare < kSpares; spare++) fcntl(kFirstMount + spare, F_SETFD, FD_CLOEXEC);
}

void SpareMounts::attach(const std::string& path, bool is_read_only, uint64_t volume) {
  if (!ids_ || next_ == kSpares) throw Failure("no spare mount is left", ENOSPC);
  const int spare = next_++;
  const Fd mount(kFirstMount + spare);
  ids_[spare] = volume;
  if (is_read_only) {
    mount_attr access{};
    access.attr_set = MOUNT_ATTR_RDONLY;
    check(syscall(SYS_mount_setattr, mount.get(), "", AT_EMPTY_PATH, &access, sizeof access),
          "mount_setattr");
  }
  make_directory(path, 0755);
  constexpr unsigned kFlags = MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS;
  check(syscall(SYS_move_mount, mount.get(), "", AT_FDCWD, path.c_str(), kFlags), "move_mount");
}

}  // namespace forkd
