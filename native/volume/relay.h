#pragma once

#include <cstdint>

namespace forkd::volume {

// The most that one request reads or writes. MAX_DATA in runtime/volume/fuse.ts is its twin.
#define FORKD_VOLUME_MAX_DATA 245760

// Call it before the mount, so that a guest with no mailbox is left with no dead mount.
void open_mailbox();
// Carries the kernel's requests from `fuse` to the runtime, until the file system is gone.
[[noreturn]] void relay(int fuse, uint64_t volume);
// The same for a file system that is no volume yet. It reads the volume's id from `socket` when it needs it.
[[noreturn]] void relay_spare(int fuse, int socket);

}  // namespace forkd::volume
