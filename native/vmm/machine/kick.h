#pragma once

#include <csignal>
#include <cstdint>
#include <ctime>

#include "vmm/machine/kvm_abi.h"

// A signal gets a thread out of KVM_RUN. The first vCPU's thread is the process's main one, and also
// serves the supervisor between runs, which spares each child a thread.
namespace forkd {

// What the supervisor sends a child after writing to it.
constexpr int kNewsSignal = SIGIO;

void install_kick_handlers();

// From now on a kick makes this thread's next or current KVM_RUN return EINTR.
void receive_kicks_on(kvm_run& run);

// Leaves the supervisor's and a capture's signals to the main thread.
void block_main_thread_signals(bool blocked);

// Kicks the thread that made it, from any thread. It is a timer, because a timer can signal only its
// own process: the sandbox then needs no call that sends signals.
class Kicker {
 public:
  Kicker();
  void kick() const;

 private:
  timer_t timer_;
};

}  // namespace forkd
