// PID 1 of every Linux guest. It is static and runs from the initramfs, so it works in any root file
// system and is itself no part of the disk.
#include "common/linux_init.h"
#include "guest/agent.h"
#include "guest/boot.h"

int main() try {
  if (getpid() != 1) {
    fputs("forkd-guest is the first process of a forkd guest, and of no use elsewhere.\n", stderr);
    return 2;
  }
  forkd::set_up_system();
  forkd::run_agent();
} catch (const std::exception& error) {
  forkd::stop_machine(error.what());
}
