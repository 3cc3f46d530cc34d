#pragma once

#include "common/fd.h"

namespace forkd {

// Opens a file that the runtime named: a path or, in the emulated host, `scsi:TARGET:LUN` for a file
// that it has just plugged in as a disk.
Fd open_for_reading(const std::string& name);
Fd open_for_capture(const std::string& name);

// A file in `folder` with no name, so that it ends with its last user, however that dies.
Fd create_overlay(const std::string& folder);

}  // namespace forkd
