#pragma once

namespace forkd {

// Serves the runtime for the rest of the guest's life, and of all its forks'.
[[noreturn]] void run_agent();

}  // namespace forkd
