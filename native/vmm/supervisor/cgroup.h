#pragma once

#include <sys/types.h>

#include <string>

#include "vmm/protocol.h"

namespace forkd {

// The cgroup v2 of one child that has limits. It is removed once its processes are gone.
class Cgroup {
 public:
  // Throws if a limit cannot be set.
  Cgroup(const Limits& limits, uint32_t child);
  Cgroup(const Cgroup&) = delete;
  ~Cgroup();

  void add(pid_t pid) const;
  // While a capture's writer holds its view of memory, each page that the guest writes exists twice.
  void allow_capture(bool allowed) const;
  bool ran_out_of_memory() const;

 private:
  void set(const char* file, const std::string& value) const;

  std::string path_;
  uint64_t memory_bytes_;
};

}  // namespace forkd
