#include "guest/spawn.h"

#include <pty.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <csignal>
#include <tuple>

#include "common/child_exits.h"
#include "common/connection.h"
#include "common/wire.h"
#include "guest/oom_score.h"

namespace forkd {
namespace {

// The end to read, and the end to write.
std::pair<Fd, Fd> make_pipe() {
  int ends[2];
  check(pipe2(ends, O_CLOEXEC), "pipe");
  return {Fd(ends[0]), Fd(ends[1])};
}

// Returns the program's descriptors 0 to 3, and puts our ends in `ours`.
std::array<Fd, 4> make_streams(const SpawnRequest& request, Spawned& ours) {
  std::array<Fd, 4> theirs;
  if (request.flags & SpawnRequest::kTerminal) {
    int master, slave;
    winsize size{request.rows, request.columns, 0, 0};
    check(openpty(&master, &slave, nullptr, nullptr, &size), "openpty");
    ours.input = Fd(master).duplicate();
    ours.outputs[0] = ours.input.duplicate();
    Fd terminal(slave);
    for (int fd = 0; fd < 3; fd++) theirs[fd] = terminal.duplicate();
    return theirs;
  }
  std::tie(ours.outputs[0], theirs[1]) = make_pipe();
  std::tie(ours.outputs[1], theirs[2]) = make_pipe();
  if (request.flags & SpawnRequest::kStdin) {
    std::tie(theirs[0], ours.input) = make_pipe();
  } else {
    theirs[0] = open_file("/dev/null", O_RDONLY);
  }
  if (request.flags & SpawnRequest::kControl) {
    std::tie(ours.input, theirs[3]) = socket_pair();
    ours.outputs[2] = ours.input.duplicate();
  }
  return theirs;
}

// Undoes what is the agent's own, and gives the new process its streams.
void leave_agent(const SpawnRequest& request, const Account& account, const std::array<Fd, 4>& streams) {
  unblock_signals();
  signal(SIGPIPE, SIG_DFL);
  umask(022);
  setsid();
  set_spared_by_oom_killer(false);
  // The agent's own descriptors fill 0 to 3, so none of these is overwritten before its turn.
  for (int fd = 0; fd < 4; fd++) {
    if (!streams[fd]) continue;
    check(dup2(streams[fd].get(), fd), "dup2");
    // Else the user could not open /dev/stdout. /dev/null stays root's.
    struct stat info;
    if (fstat(fd, &info) == 0 && (S_ISFIFO(info.st_mode) || isatty(fd)))
      check(fchown(fd, account.uid, -1), "chown");
  }
  if (request.flags & SpawnRequest::kTerminal) check(ioctl(STDIN_FILENO, TIOCSCTTY, 0), "TIOCSCTTY");
}

}  // namespace

Spawned spawn(const SpawnRequest& request) {
  if (request.program.arguments.empty()) throw Failure("the command is empty", EINVAL);
  Account account = find_account(request.program.user);
  Spawned spawned;
  std::array<Fd, 4> streams = make_streams(request, spawned);
  auto [errors, errors_end] = make_pipe();

  spawned.pid = check(fork(), "fork");
  if (spawned.pid == 0) {
    try {
      leave_agent(request, account, streams);
      become(request.program, account);
    } catch (const Failure& failure) {
      std::string report = encode(failure.code).append(failure.what());
      _exit(write(errors_end.get(), report.data(), report.size()) < 0 ? 126 : 127);
    }
  }

  // A successful exec closes the pipe.
  errors_end = {};
  char report[1024];
  if (ssize_t size = read(errors.get(), report, sizeof report); size > 0) {
    Reader reader({report, static_cast<size_t>(size)});
    int code = reader.next<int>();
    throw Failure(std::string(reader.rest()), code);
  }
  for (const Fd* fd : {&spawned.input, &spawned.outputs[0], &spawned.outputs[1], &spawned.outputs[2]}) {
    if (*fd) check(fcntl(fd->get(), F_SETFL, O_NONBLOCK), "O_NONBLOCK");
  }
  return spawned;
}

}  // namespace forkd
