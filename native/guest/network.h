#pragma once

#include "common/fd.h"

namespace forkd {

// Gives the guest its address, its name and its resolver. The root file system must be mounted.
void set_up_network();

// A fork has a new network, which knows none of the connections that its memory holds.
class ConnectionResetter {
 public:
  // Makes each TCP connection to the outside fail soon with ECONNRESET, even one that only waits to read.
  void reset_all() const;

 private:
  bool has_tcp_sockets() const;

  Fd counts_ = open_file("/proc/net/sockstat", O_RDONLY);
};

}  // namespace forkd
