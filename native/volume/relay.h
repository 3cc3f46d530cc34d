#pragma once

#include <cstdint>

namespace forkd::volume {

// The most that one request reads or writes. MAX_DATA in runtime/volume/fuse.ts is its twin.
#define FORKD_VOLUME_MAX_DATA 245760

// Call it before the mount, so that a guest with no mailbox is left with no dead mount.
void open_mailbox();
// Carries the kernel's requests from `fuse` to the runtime, until the file system is gone.
// Another process may set `volume` later, before it mounts that.
[[noreturn]] void relay(int fuse, const volatile uint64_t& volume);

}  // namespace forkd::volume
