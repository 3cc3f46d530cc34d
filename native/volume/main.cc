// Mounts a volume inside a guest, and relays its requests. The runtime copies it in for all that the agent's
// spare mounts cannot do, so it works with every agent. It uses no C library, and is a few pages long.
// runtime/volume/mounter.ts is the other side.
//
//   serve PATH ro|rw ID folder|file    prints a dot once it is mounted, and stays
//   image PATH ro|rw FILE              mounts the ext4 image that `serve` has put at FILE
//   freeze PATH                        leaves that image whole, and lets nothing more be written
//   unmount PATH
#include <asm/errno.h>
#include <asm/fcntl.h>
#include <linux/fs.h>
#include <linux/loop.h>
#include <linux/mount.h>
#include <linux/prctl.h>

#include "volume/relay.h"
#include "volume/system.h"

#define QUOTE(text) #text
#define FUSE_OPTIONS(mode, max) \
  "fd=9,user_id=0,group_id=0,allow_other,rootmode=" #mode ",max_read=" QUOTE(max)

namespace forkd::volume {
namespace {

constexpr int kFuse = 9, kDetach = 2;

void make_folders(char* path) {
  for (char* at = path + 1; *at != '\0'; at++) {
    if (*at != '/') continue;
    *at = '\0';
    call(__NR_mkdir, path, 0755);
    *at = '/';
  }
  if (long made = call(__NR_mkdir, path, 0755); made != -EEXIST) check(made, "make the folder");
}

uint64_t number_in(const char* digits) {
  uint64_t number = 0;
  for (; *digits != '\0'; digits++) number = number * 10 + (*digits - '0');
  return number;
}

[[noreturn]] void serve(char* path, long flags, uint64_t volume, bool is_file) {
  open_mailbox();
  call(__NR_dup2, check(call(__NR_open, "/dev/fuse", O_RDWR), "open /dev/fuse"), kFuse);
  if (is_file) {
    call(__NR_close, check(call(__NR_open, path, O_CREAT, 0600), "make a file in /dev"));
    // A guest that is short of memory writes to the image through this process, which must not wait for that.
    call(__NR_prctl, PR_SET_IO_FLUSHER, 1);
  } else {
    make_folders(path);
  }
  const char* options =
      is_file ? FUSE_OPTIONS(100000, FORKD_VOLUME_MAX_DATA) : FUSE_OPTIONS(40000, FORKD_VOLUME_MAX_DATA);
  check(call(__NR_mount, "forkd", path, "fuse.forkd", flags | MS_NOSUID | MS_NODEV, options), "mount");
  call(__NR_write, 1, ".", 1);
  relay(kFuse, volume);
}

void mount_image(char* path, long flags, const char* file) {
  const int access = flags & MS_RDONLY ? O_RDONLY : O_RDWR;
  static loop_config config;
  config.fd = check(call(__NR_open, file, access), "open the image");
  // The loop device takes the size that the kernel knows, and that has not asked yet.
  check(call(__NR_lseek, config.fd, 0, SEEK_END), "measure the image");
  // Without direct I/O, each page would be a request of its own.
  config.info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO;
  // The open file keeps its file system, which thus ends with the loop device.
  call(__NR_umount2, file, kDetach);
  call(__NR_unlink, file);

  int control = check(call(__NR_open, "/dev/loop-control", O_RDWR), "open /dev/loop-control");
  static char device[20] = "/dev/loop";
  long number = check(call(__NR_ioctl, control, LOOP_CTL_GET_FREE), "find a loop device");
  char* last = device + length_of(device);
  for (long rest = number; rest > 9; rest /= 10) last++;
  do *last-- = '0' + number % 10;
  while (number /= 10);
  int loop = check(call(__NR_open, device, access), "open a loop device");
  check(call(__NR_ioctl, loop, LOOP_CONFIGURE, &config), "set up a loop device");
  make_folders(path);
  check(call(__NR_mount, device, path, "ext4", flags | MS_NOATIME), "mount the image as ext4");
}

}  // namespace

// The kernel has put the count of the arguments on the stack, and then the arguments.
extern "C" [[noreturn, gnu::used]] void volume_main(long* stack) {
  const long count = stack[0] - 1;
  char** words = reinterpret_cast<char**>(stack + 2);
  const long flags = count > 2 && equal(words[2], "ro") ? MS_RDONLY : 0;
  if (count == 5 && equal(words[0], "serve")) {
    serve(words[1], flags, number_in(words[3]), equal(words[4], "file"));
  } else if (count == 4 && equal(words[0], "image")) {
    mount_image(words[1], flags, words[3]);
  } else if (count == 2 && equal(words[0], "freeze")) {
    check(call(__NR_ioctl, check(call(__NR_open, words[1], O_RDONLY), "open"), FIFREEZE), "freeze");
  } else if (count == 2 && equal(words[0], "unmount")) {
    check(call(__NR_umount2, words[1], kDetach), "unmount");
  } else {
    check(-EINVAL, "forkd-volume mounts volumes in a forkd guest, and is of no use elsewhere.\n");
  }
  end(0);
}

asm(".pushsection .text\n.globl _start\n_start: mov %rsp, %rdi\ncall volume_main\n.popsection");

}  // namespace forkd::volume
