#include "vmm/supervisor/process.h"

#include <sys/resource.h>
#include <sys/wait.h>

#include "common/child_exits.h"
#include "vmm/zygote.h"

namespace forkd {

pid_t spawn_zygote(const Fd& socket) {
  pid_t pid = check(fork(), "fork a zygote");
  if (pid > 0) return pid;
  unblock_signals();
  dup2(socket.get(), kZygoteSocket);
  fcntl(kZygoteSocket, F_SETFD, 0);
  for (int fd = 0; fd < kZygoteSocket; fd++) close(fd);
  closefrom(kZygoteSocket + 1);
  const char* no_environment[] = {nullptr};
  execle("/proc/self/exe", "forkd-vmm", "zygote", nullptr, no_environment);
  _exit(127);
}

bool is_unreaped_child(pid_t pid) {
  siginfo_t info;
  return pid > 0 && waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

pid_t find_ended_child() {
  siginfo_t info{};
  return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0 ? info.si_pid : 0;
}

std::optional<std::string> try_reap(pid_t pid) {
  int status = 0;
  if (waitpid(pid, &status, WNOHANG) == 0) return std::nullopt;
  if (!WIFSIGNALED(status)) return "exited with status " + std::to_string(WEXITSTATUS(status));
  if (WTERMSIG(status) == SIGSYS) return "made a system call that its sandbox forbids";
  if (WTERMSIG(status) == SIGKILL) return "was killed, perhaps for lack of memory";
  return std::string("was ended by a signal: ") + strsignal(WTERMSIG(status));
}

void raise_file_limit() {
  rlimit limit;
  check(getrlimit(RLIMIT_NOFILE, &limit), "getrlimit");
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace forkd
