#pragma once

namespace forkd {

// Loads the drivers, makes the disk the root, and sets up what programs expect of a Linux system.
void set_up_system();

}  // namespace forkd
