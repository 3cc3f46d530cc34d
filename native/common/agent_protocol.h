#pragma once

#include <cstdint>

// What the runtime and a guest's agent say to each other. A snapshot freezes its agent, so any change
// needs a new kVersion. runtime/agent/protocol.ts is the other side.
namespace forkd::agent {

constexpr uint32_t kVersion = 1;
constexpr uint32_t kMaxPayload = 1 << 20;

enum class Message : uint32_t {
  // Requests. Each gets one kDone or kError (errno, message...) with the same id. The comments give
  // payloads, encoded as in wire.h: numbers have 32 bits unless marked, "..." takes the rest, and "->" leads
  // to what kDone has. Handles 1 and 2 are the warm Python and Node.js, which take one JSON object a line on
  // descriptor 3.

  // Entropy... -> the highest process handle in use.
  kResume = 1,
  // Whether to sync the disk.
  kQuiesce = 2,
  kContinue = 3,
  kPing = 4,
  // Handle, SpawnRequest -> process id.
  kSpawn = 5,
  // Handle, bytes...
  kInput = 6,
  // Handle.
  kCloseInput = 7,
  // Handle, signal, whether to the whole session.
  kSignal = 8,
  // Handle, columns, rows.
  kResize = 9,
  // Handle, on or off.
  kThrottle = 10,
  // User, path, handle, whether to write, mode.
  kOpen = 11,
  // Handle, bytes...
  kWrite = 12,
  // Handle, count -> bytes...
  kRead = 13,
  // Handle, and optionally a mode and a timespec.
  kClose = 14,
  // User, path, mode -> whether it is new.
  kMakeDirectory = 15,
  // User, path, target.
  kMakeSymlink = 16,
  // User, path -> an entry.
  kStat = 17,
  // User, path, position (64) -> entries, the next position.
  kList = 18,
  // User, path.
  kRemove = 19,
  // User, path, new path.
  kRename = 20,
  // Path, whether read-only, the volume's id (64). A short cut with no version of its own: where an agent
  // refuses it, the runtime copies forkd-volume in.
  kAttachVolume = 21,
  // Only the probe guest takes this.
  kProbe = 63,

  kDone = 64,
  kError = 65,

  // Events. The id of kOutput and kExit is the process's handle.
  kBooted = 66,
  // Descriptor, bytes...
  kOutput = 67,
  // Exit code.
  kExit = 68,
};

}  // namespace forkd::agent
