#pragma once

#include <sys/signalfd.h>

#include <csignal>

#include "common/fd.h"

namespace forkd {

// Readable whenever a child process has ended. It blocks SIGCHLD, which a new program has to undo.
inline Fd watch_child_exits() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  return Fd(check(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC), "signalfd"));
}

inline void drain_child_exits(const Fd& watcher) {
  signalfd_siginfo info;
  while (read(watcher.get(), &info, sizeof info) > 0) continue;
}

inline void unblock_signals() {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

}  // namespace forkd
