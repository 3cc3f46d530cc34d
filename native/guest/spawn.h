#pragma once

#include <array>

#include "common/fd.h"
#include "guest/become.h"

namespace forkd {

struct SpawnRequest {
  enum Flags : uint32_t {
    kStdin = 1,     // a pipe, where it would be /dev/null
    kTerminal = 2,  // in place of all three standard streams
    kControl = 4,   // a socket as descriptor 3, over which an interpreter takes code
  };

  Program program;
  uint32_t flags = 0;
  uint16_t columns = 0;
  uint16_t rows = 0;
  void fields(auto& io) { io(program, flags, columns, rows); }
};

struct Spawned {
  // Also the id of its session and process group.
  pid_t pid;
  // Non-blocking: where input goes, and where descriptors 1, 2 and 3 come out. Any may be empty.
  Fd input;
  std::array<Fd, 3> outputs;
};

// Throws, with the errno, if the program could not be started.
Spawned spawn(const SpawnRequest& request);

}  // namespace forkd
