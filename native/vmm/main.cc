// forkd's virtual machine monitor. The runtime starts it; docs/internals/monitor.md describes its processes.
#include <csignal>
#include <cstdlib>

#include "vmm/machine/host.h"
#include "vmm/protocol.h"
#include "vmm/supervisor/emulated_host.h"
#include "vmm/supervisor/supervisor.h"
#include "vmm/zygote.h"

int main(int argc, char** argv) try {
  using namespace forkd;
  constexpr int kRuntimeSocket = 3;
  std::string_view role = argc > 1 ? argv[1] : "";

  if (role == "zygote") return run_zygote();
  if (role == "emulated-host" && getpid() == 1) run_emulated_host();
  if (role == "tether" && argc > 3) exec_tethered(atoi(argv[2]), argv + 3);
  if (role == "tsc-khz") return printf("%lu\n", measure_tsc_khz()) < 0;
  if (role == "create-vm-wait-us")
    return printf("%ld\n", measure_create_vm_wait(open_file("/dev/kvm", O_RDWR).get()).count()) < 0;
  if (role == "supervise") {
    supervise({Fd(kRuntimeSocket), Connection::Kind::kSocket, kMaxRuntimePayload}, Place::kRealHost);
    return 0;
  }
  fputs("forkd-vmm is started by forkd. Run `forkd --help`.\n", stderr);
  return 2;
} catch (const std::exception& error) {
  fprintf(stderr, "%s\n", error.what());
  return 1;
}
