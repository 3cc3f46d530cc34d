#pragma once

#include "common/connection.h"

namespace forkd {

enum class Place { kRealHost, kEmulatedHost };

// Starts zygotes and children for the runtime, and carries messages between them, until the runtime
// goes. It trusts the runtime, and neither of the others.
void supervise(Connection runtime, Place place);

}  // namespace forkd
