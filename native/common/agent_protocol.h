#pragma once

#include <cstdint>

// What the runtime and a guest's agent say to each other. A snapshot freezes its agent, so any change
// needs a new kVersion. docs/monitor.md gives the payloads; runtime/agent/protocol.ts is the other side.
namespace forkd::agent {

constexpr uint32_t kVersion = 1;
constexpr uint32_t kMaxPayload = 1 << 20;

enum class Message : uint32_t {
  // Requests. Each gets one kDone or kError with the same id.
  kResume = 1,
  kQuiesce = 2,
  kContinue = 3,
  kPing = 4,
  kSpawn = 5,
  kInput = 6,
  kCloseInput = 7,
  kSignal = 8,
  kResize = 9,
  kThrottle = 10,
  kOpen = 11,
  kWrite = 12,
  kRead = 13,
  kClose = 14,
  kMakeDirectory = 15,
  kMakeSymlink = 16,
  kStat = 17,
  kList = 18,
  kRemove = 19,
  kRename = 20,
  // Only the probe guest takes this.
  kProbe = 63,

  kDone = 64,
  kError = 65,

  // Events. The id of kOutput and kExit is the process's handle.
  kBooted = 66,
  kOutput = 67,
  kExit = 68,
};

}  // namespace forkd::agent
