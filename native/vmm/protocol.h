#pragma once

#include <cstdint>
#include <string>
#include <vector>

// What the runtime and the supervisor say to each other; zygotes and children speak a part of it.
// runtime/monitor/protocol.ts is the other side.
namespace forkd {

constexpr uint32_t kProtocolVersion = 1;
// A zygote's description lists the runs of its overlays, so it can be long.
constexpr size_t kMaxRuntimePayload = 256 << 20;
constexpr size_t kMaxChildPayload = 256 << 10;

// A frame's id names a zygote or a child, and is chosen by the runtime. The comments give payloads, encoded
// as in wire.h: numbers have 32 bits unless marked, "..." takes the rest, and "->" leads to the answer.
enum class Message : uint32_t {
  // Version, the folder for overlays, entropy... -> kReady: state version, device layout, CpuDescription,
  // whether the TSC scales. The supervisor speaks first, with kStarted.
  kHello = 1,
  // File names, ZygoteSpec -> kReady: CpuDescription, vCPUs.
  kStartZygote = 2,
  // The zygote's id, Limits, the agent's first input... -> kStarted: process id.
  kFork = 3,
  // -> kEnded.
  kKill = 4,
  // timespec. Only the emulated host heeds it.
  kSetClock = 5,
  // -> the same type: /proc/meminfo.
  kMemoryUse = 6,
  // File name... -> kCaptureBegun: the pause in microseconds (64), then kCaptured: the trailer's offset and
  // size (64). Or kCaptureFailed: reason...
  kCapture = 7,
  // Whether it was kept.
  kEndCapture = 8,
  // -> the same type: the console's end.
  kConsole = 9,
  // Bytes..., in both directions, as for kPacket.
  kAgentBytes = 10,
  kPacket = 11,
  // Whether it is up.
  kSetNetworkUp = 12,
  // The most pages to list -> the same type: a list of page numbers, empty if there are more.
  kListWorkingSet = 13,
  // A list of page numbers.
  kPrefault = 14,
  // Whether it begins a pass -> the same type: TrimOutcome.
  kTrim = 15,
  // A child's id, in a frame with an id of its own -> the same type: its /proc/PID/stat, then its status.
  kUsage = 20,
  // -> the same type. No guest of the emulated host then runs until the next message.
  kHoldGuests = 21,
  // From a child: a volume's id (64), a FUSE request... It sends no other until the same type answers.
  kVolume = 22,

  kReady = 64,
  kStarted = 65,
  kCaptureBegun = 66,
  kCaptured = 67,
  kCaptureFailed = 68,
  // Reason, console. Comes before kEnded if the zygote or child knew why it was ending.
  kFailed = 69,
  // How its process ended... The last message of every zygote and child.
  kEnded = 70,
  // Reason... In place of kFailed, when KVM cannot load the saved state.
  kStateRefused = 71,
};

// The answer to kTrim.
enum class TrimOutcome : uint32_t { kDone = 0, kMore = 1, kBusy = 2 };

struct PageRun {
  uint32_t first;
  uint32_t count;
};

// A flat file, under the changed pages that a second file holds back to back from `patch_offset` on.
// A zygote gets a descriptor for the first if `size` is not 0, and for the second if there are `runs`.
struct ImageSpec {
  uint64_t size = 0;
  uint64_t patch_offset = 0;
  std::vector<PageRun> runs;
  std::vector<PageRun> zero_runs;
  void fields(auto& io) { io(size, patch_offset, runs, zero_runs); }
};

// The pages of memory that a child is expected to touch first, and those of them that it writes.
struct WorkingSet {
  std::vector<PageRun> touched;
  std::vector<PageRun> written;
  void fields(auto& io) { io(touched, written); }
};

// A zygote resumes `state` over `memory`, or boots `kernel` if there is one.
struct ZygoteSpec {
  ImageSpec disk, memory, kernel, initrd;
  std::string state;
  uint64_t boot_memory_size = 0;
  uint32_t boot_vcpus = 0;
  uint32_t boot_with_host_cpu = 0;
  std::string boot_command_line;
  // Reading `memory` may fetch it.
  uint32_t is_lazy = 0;
  WorkingSet working_set;
  void fields(auto& io) {
    io(disk, memory, kernel, initrd, state, boot_memory_size, boot_vcpus, boot_with_host_cpu,
       boot_command_line, is_lazy, working_set);
  }
};

// For one child; 0 means none. The first two need `cgroup`, a folder in which the child gets its own.
struct Limits {
  std::string cgroup;
  uint64_t memory_bytes = 0;
  uint32_t cpu_thousandths = 0;
  uint64_t disk_bytes = 0;
  void fields(auto& io) { io(cgroup, memory_bytes, cpu_thousandths, disk_bytes); }
};

// Of a host, what it offers; of a zygote, what its guest relies on.
struct CpuDescription {
  std::string vendor;
  std::vector<std::string> features;
  uint32_t tsc_khz = 0;
  void fields(auto& io) { io(vendor, features, tsc_khz); }
};

}  // namespace forkd
