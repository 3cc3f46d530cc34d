#pragma once

#include <cstdint>

namespace forkd {

// Starts every message of the supervisor's and the agent's protocols. Numbers are little-endian.
struct FrameHeader {
  uint32_t length;  // of the payload that follows
  uint32_t type;
  uint32_t id;
};

}  // namespace forkd
