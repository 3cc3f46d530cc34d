#include "guest/boot.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <net/route.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "common/linux_init.h"

namespace forkd {
namespace {

// Each guest has a network to itself, so all have the same addresses. runtime/network knows them too.
constexpr char kAddress[] = "10.42.0.2", kNetmask[] = "255.255.255.0", kGateway[] = "10.42.0.1";
constexpr std::string_view kHostname = "forkd";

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

sockaddr ipv4(const char* text) {
  sockaddr_in address{AF_INET, 0, {inet_addr(text)}, {}};
  sockaddr generic;
  memcpy(&generic, &address, sizeof generic);
  return generic;
}

// The link stays down until the host raises it. Without IPv6 the guest sends nothing unasked.
void set_up_network() {
  Fd control(check(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "socket"));
  auto configure = [&](const char* interface, unsigned long call, auto fill) {
    ifreq request{};
    strcpy(request.ifr_name, interface);
    fill(request);
    check(ioctl(control.get(), call, &request), std::string("set up ") + interface);
  };
  if (const char* setting = "/proc/sys/net/ipv6/conf/eth0/disable_ipv6"; access(setting, F_OK) == 0) {
    write_text(setting, "1");
  }
  configure("eth0", SIOCSIFADDR, [](ifreq& request) { request.ifr_addr = ipv4(kAddress); });
  configure("eth0", SIOCSIFNETMASK, [](ifreq& request) { request.ifr_netmask = ipv4(kNetmask); });
  for (const char* interface : {"lo", "eth0"}) {
    configure(interface, SIOCSIFFLAGS, [](ifreq& request) { request.ifr_flags = IFF_UP | IFF_MULTICAST; });
  }
  rtentry route{};
  route.rt_dst = route.rt_genmask = ipv4("0.0.0.0");
  route.rt_gateway = ipv4(kGateway);
  route.rt_flags = RTF_UP | RTF_GATEWAY;
  check(ioctl(control.get(), SIOCADDRT, &route), "add the default route");
  check(sethostname(kHostname.data(), kHostname.size()), "sethostname");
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
