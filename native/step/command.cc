#include "step/command.h"

#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>

#include "guest/become.h"
#include "step/archive.h"
#include "step/channel.h"
#include "step/secrets.h"

namespace forkd::step {
namespace {

// Holds the files of secrets until they are bound to their targets. A new procfs then takes its place.
constexpr char kSecretFolder[] = "/proc";

struct Mount {
  enum Kind : uint32_t { kBind, kTmpfs, kSecret } kind;
  // Of a bind; for a secret, the name of its variable, if any.
  std::string source;
  std::string target;
  uint32_t is_read_only, mode, uid, gid;
  void fields(auto& io) { io(kind, source, target, is_read_only, mode, uid, gid); }
};

struct Command {
  Program program;
  uint32_t is_offline, has_secrets;
  // Outer ones first.
  std::vector<Mount> mounts;
  void fields(auto& io) { io(program, is_offline, has_secrets, mounts); }
};

[[noreturn]] void hand_over(const Program& program, const Account& account) {
  close(kChannel);
  for (int fd : {STDOUT_FILENO, STDERR_FILENO}) check(fchown(fd, account.uid, -1), "chown the output");
  become(program, account);
}

// Returns the paths that it had to make, outer ones first.
std::vector<std::string> make_mount_point(const Mount& mount) {
  if (mount.target.empty() || access(mount.target.c_str(), F_OK) == 0) return {};
  const bool is_folder = mount.kind == Mount::kTmpfs ||
                         (mount.kind == Mount::kBind && access((mount.source + "/").c_str(), F_OK) == 0);
  if (is_folder) return make_folders(mount.target);
  auto made = make_folders(mount.target.substr(0, mount.target.rfind('/')));
  open_file(mount.target, O_CREAT | O_WRONLY, 0644);
  made.push_back(mount.target);
  return made;
}

void mount_at(const std::string& target, const char* source, const char* type, unsigned long flags) {
  check(::mount(source, target.c_str(), type, flags, nullptr), "mount " + target);
}

void set_up_mounts(Command& command, const std::vector<std::string>& secrets) {
  check(unshare(CLONE_NEWNS), "make a mount namespace");
  mount_at("/", nullptr, nullptr, MS_REC | MS_PRIVATE);
  mount_at(kSecretFolder, "tmpfs", "tmpfs", 0);
  size_t next_secret = 0;
  for (const Mount& mount : command.mounts) {
    // Again, for one that lies in another.
    make_mount_point(mount);
    if (mount.kind == Mount::kTmpfs) mount_at(mount.target, "tmpfs", "tmpfs", MS_NOSUID | MS_NODEV);
    if (mount.kind == Mount::kBind) mount_at(mount.target, mount.source.c_str(), nullptr, MS_BIND);
    if (mount.kind != Mount::kSecret) continue;
    const std::string& secret = secrets.at(next_secret++);
    if (!mount.source.empty()) command.program.environment.push_back(mount.source + "=" + secret);
    if (mount.target.empty()) continue;
    const std::string path = kSecretFolder + ("/" + std::to_string(next_secret));
    Fd file = open_file(path, O_CREAT | O_WRONLY);
    write_all(file.get(), secret);
    check(fchown(file.get(), mount.uid, mount.gid), "chown a secret");
    check(fchmod(file.get(), mount.mode), "chmod a secret");
    mount_at(mount.target, path.c_str(), nullptr, MS_BIND);
  }
  for (const Mount& mount : command.mounts) {
    if (mount.is_read_only && !mount.target.empty())
      mount_at(mount.target, nullptr, nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY);
  }
  check(umount2(kSecretFolder, MNT_DETACH), "unmount the secrets");
  mount_at("/proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC);
}

void leave_network() {
  check(unshare(CLONE_NEWNET), "make a network namespace");
  ifreq loopback{};
  strcpy(loopback.ifr_name, "lo");
  loopback.ifr_flags = IFF_UP;
  Fd control(check(socket(AF_INET, SOCK_DGRAM, 0), "socket"));
  check(ioctl(control.get(), SIOCSIFFLAGS, &loopback), "raise the loopback");
}

void send_output_to(int fd) {
  for (int output : {STDOUT_FILENO, STDERR_FILENO}) check(dup2(fd, output), "dup2");
}

}  // namespace

int run_contained() {
  auto command = decode<Command>(receive());
  const Account account = find_account(command.program.user);
  const Secrets secrets = command.has_secrets ? receive_secrets() : Secrets{};
  const bool is_masked = !secrets.of_mounts.empty();
  std::ranges::copy(secrets.variables, back_inserter(command.program.environment));
  std::vector<std::string> made;
  for (const Mount& mount : command.mounts) std::ranges::copy(make_mount_point(mount), back_inserter(made));

  int output[2];
  check(pipe2(output, O_CLOEXEC), "pipe");
  check(unshare(CLONE_NEWPID), "make a PID namespace");
  const pid_t child = check(fork(), "fork");
  if (child == 0) {
    set_up_mounts(command, secrets.of_mounts);
    if (command.is_offline) leave_network();
    if (is_masked) send_output_to(output[1]);
    hand_over(command.program, account);
  }
  close(output[1]);
  if (is_masked) copy_masked(output[0], STDERR_FILENO, secrets.of_mounts);
  int status;
  check(waitpid(child, &status, 0), "waitpid");
  // A folder in which the command has left something stays.
  for (; !made.empty(); made.pop_back()) remove(made.back().c_str());
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void become_service(const std::string& log) {
  auto command = decode<Command>(receive());
  const Account account = find_account(command.program.user);
  send_output_to(open_file(log, O_WRONLY | O_CREAT | O_EXCL | O_APPEND, 0600).get());
  hand_over(command.program, account);
}

}  // namespace forkd::step
