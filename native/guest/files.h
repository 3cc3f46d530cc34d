#pragma once

#include <map>

#include "common/agent_protocol.h"
#include "common/fd.h"
#include "common/wire.h"

namespace forkd {

// With the folders above it. Returns whether it is new.
bool make_directory(const std::string& path, mode_t mode);

// The agent's file requests. Those with a path act as a user; the others name an open file by the
// handle that the runtime gave it, so that it can send many without waiting.
class Files {
 public:
  // Returns the answer's payload, or throws with the errno.
  std::string serve(agent::Message type, Reader& request);
  // A fork has no use for the transfers that its source had under way.
  void close_all() { open_.clear(); }

 private:
  std::string serve_path(agent::Message type, const std::string& path, const std::string& home,
                         Reader& request);
  std::string serve_handle(agent::Message type, uint32_t handle, Reader& request);

  std::map<uint32_t, Fd> open_;
};

}  // namespace forkd
