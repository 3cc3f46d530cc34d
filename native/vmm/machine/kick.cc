#include "vmm/machine/kick.h"

#include <unistd.h>

#include "common/failure.h"

namespace forkd {
namespace {

constexpr int kVcpuSignal = SIGUSR1;

thread_local volatile uint8_t* exit_flag = nullptr;

void on_kick(int) {
  if (exit_flag) *exit_flag = 1;
}

}  // namespace

void install_kick_handlers() {
  struct sigaction action {};
  action.sa_handler = on_kick;
  action.sa_flags = SA_RESTART;
  for (int number : {kNewsSignal, SIGCHLD, kVcpuSignal})
    check(sigaction(number, &action, nullptr), "sigaction");
}

void receive_kicks_on(kvm_run& run) { exit_flag = &run.immediate_exit; }

void block_main_thread_signals(bool blocked) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, kNewsSignal);
  sigaddset(&signals, SIGCHLD);
  pthread_sigmask(blocked ? SIG_BLOCK : SIG_UNBLOCK, &signals, nullptr);
}

Kicker::Kicker() {
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = kVcpuSignal;
  event._sigev_un._tid = gettid();
  check(timer_create(CLOCK_MONOTONIC, &event, &timer_), "timer_create");
}

void Kicker::kick() const {
  const itimerspec at_once{{0, 0}, {0, 1}};
  check(timer_settime(timer_, 0, &at_once, nullptr), "timer_settime");
}

}  // namespace forkd
