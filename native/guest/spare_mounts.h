#pragma once

#include <cstdint>
#include <string>

// File systems for volumes that are made at boot, each with its relay running, and mounted nowhere. A fork
// then starts no program for a volume. The relays lie outside the agent's PID namespace, where the guest's
// programs neither see nor signal them.
namespace forkd {

// In the first process, before it starts the agent. A kernel that cannot gets none.
void make_spare_mounts();
// In the first process, once the agent has inherited them.
void close_spare_mounts();

// The agent's end.
class SpareMounts {
 public:
  SpareMounts();

  // Mounts the next at `path`, which is made if need be. Throws if none is left.
  void attach(const std::string& path, bool is_read_only, uint64_t volume);

 private:
  // Shared with the relays.
  uint64_t* ids_ = nullptr;
  int next_ = 0;
};

}  // namespace forkd
