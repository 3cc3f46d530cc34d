#pragma once

#include "vmm/machine/machine.h"

namespace forkd {

// Writes a machine's state and its changed pages to a file while the machine runs on: a fork(2) of
// the monitor holds the copy-on-write view of memory, and does the writing.
//
// The file has the memory's pages, then the disk's, then a trailer: the state, and for each of the two
// its runs of stored pages and its runs of zeros. Every write is aligned, as O_DIRECT needs.
class Capture {
 public:
  struct Trailer {
    uint64_t offset;
    uint64_t size;
  };

  // Pauses the machine for a moment, and leaves its changes sealed unless it throws. The writer closes
  // `private_fd`, so that it cannot keep the child's socket open.
  Capture(Machine& machine, Fd file, int private_fd);
  Capture(const Capture&) = delete;
  ~Capture();

  uint64_t pause_us() const { return pause_us_; }
  // Nothing while the writer works; its end kicks the main thread. Throws if it failed.
  std::optional<Trailer> poll();

 private:
  struct Outcome;

  Outcome* outcome_;
  pid_t writer_;
  uint64_t pause_us_;
};

}  // namespace forkd
