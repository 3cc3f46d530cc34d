#pragma once

#include <condition_variable>
#include <list>
#include <mutex>

#include "vmm/machine/kick.h"
#include "vmm/machine/vcpu.h"

namespace forkd {

// A zygote's files, in the order of ZygoteSpec.
struct MachineImages {
  Image disk, memory, kernel, initrd;
};

// A whole virtual machine. A zygote builds it once, as far as that goes without KVM, and each child
// starts its own copy.
class Machine {
 public:
  // Called with `devices` held, on any vCPU's thread.
  struct Listener {
    virtual void on_agent_bytes(std::string_view bytes) = 0;
    virtual void on_packet(std::string_view frame) = 0;
    virtual void on_volume_request(std::string_view bytes) = 0;
    // Called without `devices`, when a further vCPU cannot go on. It must end the process.
    virtual void on_failure(const char* reason) = 0;
  };

  enum class Stop { kKicked, kIdle };

  Machine(const Host& host, const ZygoteSpec& spec, MachineImages images);
  CpuDescription cpu() const;
  uint32_t vcpu_count() const { return initial_.vcpus.size(); }
  // Whether the saved guest's kernel has turned AVX on.
  bool uses_avx() const;

  // Makes the VM and its vCPUs. The calling thread is the first vCPU's.
  void create(int kvm, Listener& listener);
  // Starts the threads of the further vCPUs.
  void start();
  // Runs the first vCPU until it has to stop. After kKicked, no I/O of it is pending. Throws if the guest
  // died.
  Stop run() { return run(vcpus_.front()); }
  // Makes the next run() return kKicked as soon as pending I/O is complete.
  void kick() { vcpus_.front().shared().immediate_exit = 1; }

  // Only after kKicked. Stops the further vCPUs too.
  void pause();
  void resume();
  // Only while paused: returns the state, and seals the changes of memory and disk that go with it.
  MachineState seal();
  void unseal(bool kept);

  // Only after kKicked. docs/internals/monitor.md tells what these are for.
  // The pages written since the fork or the last capture, or none if there are more than `most`.
  std::vector<uint32_t> list_working_set(size_t most);
  // Pages that the guest does not have are skipped, since a stranger may have listed them.
  void prefault(const WorkingSet& pages);
  void forbid_prefault() { may_prefault_ = false; }
  // Does one slice of a pass. `is_idle` says that the first vCPU last stopped with kIdle.
  TrimOutcome trim(bool begins_pass, bool is_idle);

 private:
  Machine(const Host& host, const ZygoteSpec& spec, MachineImages& images, MachineState state);
  void add_memory();
  void add_vcpus();
  void boot();
  void restore();
  void collect_dirty_log();
  Stop run(Vcpu& vcpu);
  void serve_exit(kvm_run& exit);
  void run_further_vcpu(Vcpu& vcpu);

  const Host& host_;
  // With blank vCPUs, if the machine boots.
  MachineState initial_;
  std::optional<uint64_t> boot_entry_;
  Listener* listener_ = nullptr;
  bool may_prefault_ = true;
  Fd vm_;
  std::list<Vcpu> vcpus_;

  std::mutex pausing_;
  std::condition_variable pause_changed_;
  bool is_paused_ = true;
  std::vector<Kicker> kickers_;
  size_t parked_ = 0;

 public:
  GuestMemory memory;
  Disk disk;
  // Guards `board`, and the change logs of `memory` and `disk`, while vCPUs run.
  std::mutex devices;
  Board board;
};

}  // namespace forkd
