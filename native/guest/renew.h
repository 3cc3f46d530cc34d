#pragma once

#include <cstdint>
#include <string_view>

#include "common/fd.h"

namespace forkd {

// Gives a fresh fork what must differ from its snapshot: the time of day, and the kernel's entropy.
class Renewer {
 public:
  Renewer();
  void renew(std::string_view entropy) const;

 private:
  Fd random_;
  const volatile uint64_t* host_clock_;
};

}  // namespace forkd
