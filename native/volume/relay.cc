#include "volume/relay.h"

#include <asm/errno.h>
#include <asm/fcntl.h>
#include <linux/fuse.h>
#include <linux/mman.h>
#include <linux/time.h>
#include <linux/uio.h>

#include "common/mailbox.h"
#include "volume/system.h"

namespace forkd::volume {
namespace {

constexpr uint32_t kMaxData = FORKD_VOLUME_MAX_DATA;
constexpr int64_t kReadAheadLifetimeNs = 1'000'000'000;

// What goes into the mailbox.
struct {
  uint64_t volume;
  fuse_in_header header;
  union {
    fuse_read_in read;
    uint8_t bytes[kMaxData + 4096];
  };
} request;
static_assert(sizeof request <= kMailboxCapacity);

struct {
  fuse_out_header header;
  uint8_t bytes[kMailboxCapacity];
} answer;

// The file that was read last. While `left` is above 0, `answer` holds what follows in it, from `at` on.
struct {
  uint64_t handle, next_offset;
  uint32_t size, at, left;
  bool reaches_end;
  int64_t time_ns;
} reading;

int memory;
volatile MailboxHeader* mailbox;
volatile uint32_t* bell;

int64_t now_ns() {
  __kernel_timespec now{};
  call(__NR_clock_gettime, CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

void wait_for_answer() {
  for (bool has_rung = false; mailbox->state != MailboxHeader::kDone; has_rung = true) {
    // The vCPU was woken for something else, which should get its turn.
    if (has_rung) call(__NR_sched_yield);
    *bell = 0;
    if (mailbox->state == MailboxHeader::kAsked) check(-ENODEV, "ring the host");
  }
  asm volatile("" ::: "memory");
}

// Returns how many bytes `answer` then has after its header.
uint32_t ask_host() {
  auto* bytes = const_cast<MailboxHeader*>(mailbox) + 1;
  // Each volume has a process of its own, and one may have been killed in the middle of a request.
  while (call(__NR_flock, memory, LOCK_EX) == -EINTR) continue;
  wait_for_answer();
  mailbox->length = sizeof request.volume + request.header.len;
  copy_words(bytes, &request, mailbox->length);
  asm volatile("" ::: "memory");
  mailbox->state = MailboxHeader::kAsked;
  wait_for_answer();
  uint32_t length = mailbox->length;
  // The kernel cannot take it from the mailbox, which is no ordinary memory to it.
  copy_words(&answer, bytes, length);
  call(__NR_flock, memory, LOCK_UN);
  if (length >= sizeof answer.header) return length - sizeof answer.header;
  // The runtime does not know the volume.
  answer.header.error = -ENOTCONN;
  return 0;
}

void reply(int fuse, int32_t error, const void* bytes, uint32_t size) {
  fuse_out_header header{static_cast<uint32_t>(sizeof header + size), error, request.header.unique};
  const iovec parts[] = {{&header, sizeof header}, {const_cast<void*>(bytes), size}};
  // This fails if the caller has been killed meanwhile.
  call(__NR_writev, fuse, parts, 2);
}

// The guest's kernel caches no file, so that children share the host's cache. A program that reads one in
// small pieces would then wait for the host at each.
void serve_read(int fuse) {
  const uint32_t size = request.read.size;
  const bool goes_on = request.read.fh == reading.handle && request.read.offset == reading.next_offset;
  const bool is_held = goes_on && reading.left > 0 && (size <= reading.left || reading.reaches_end) &&
                       now_ns() - reading.time_ns < kReadAheadLifetimeNs;
  if (!is_held) {
    // Only after a piece of the same size: the short last piece of a large read says nothing of the next.
    if (goes_on && size > 0 && size == reading.size) request.read.size = kMaxData / size * size;
    uint32_t got = ask_host();
    reading = {request.read.fh, request.read.offset, size, 0, got, got < request.read.size, now_ns()};
  }
  const uint32_t count = size < reading.left ? size : reading.left;
  reply(fuse, answer.header.error, answer.bytes + reading.at, count);
  reading.next_offset += count;
  reading.at += count;
  reading.left -= count;
}

// Spelled out, because the headers of older systems lack its later fields and flags.
void serve_init(int fuse) {
  constexpr uint32_t kHasMoreFlags = 1 << 30, kMapsUncachedFiles = 1 << 4;
  static constexpr struct {
    uint32_t major = 7, minor = 39, max_readahead = kMaxData;
    uint32_t flags =
        FUSE_ASYNC_READ | FUSE_BIG_WRITES | FUSE_HANDLE_KILLPRIV | FUSE_MAX_PAGES | kHasMoreFlags;
    uint16_t max_background = 0, congestion_threshold = 0;
    uint32_t max_write = kMaxData, time_granularity = 1;
    // One more, for a buffer that does not start at a page.
    uint16_t max_pages = kMaxData / layout::kPageSize + 1, map_alignment = 0;
    uint32_t more_flags = kMapsUncachedFiles, unused[7] = {};
  } init;
  reply(fuse, 0, &init, sizeof init);
}

void* map(int file, uint64_t address, uint64_t size) {
  long mapped = call(__NR_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, address);
  return reinterpret_cast<void*>(check(mapped, "map the mailbox"));
}

}  // namespace

void open_mailbox() {
  memory = check(call(__NR_open, "/dev/mem", O_RDWR), "open /dev/mem");
  mailbox = static_cast<MailboxHeader*>(map(memory, layout::kMailbox, layout::kMailboxSize));
  int uncached = check(call(__NR_open, "/dev/mem", O_RDWR | O_SYNC), "open /dev/mem");
  constexpr uint64_t kOffset = layout::kMailboxBell % layout::kPageSize;
  bell =
      static_cast<uint32_t*>(map(uncached, layout::kMailboxBell - kOffset, layout::kPageSize)) + kOffset / 4;
  // The bell lets only the first vCPU sleep.
  const uint64_t first_cpu = 1;
  call(__NR_sched_setaffinity, 0, sizeof first_cpu, &first_cpu);
}

void relay(int fuse, const volatile uint64_t& volume) {
  for (;;) {
    long size = call(__NR_read, fuse, &request.header, sizeof request - sizeof request.volume);
    if (size == -ENODEV) end(0);
    if (size == -EINTR || size == -ENOENT) continue;
    check(size, "read /dev/fuse");
    request.volume = volume;
    switch (request.header.opcode) {
      // The runtime forgets by itself, and a request that it has begun is not called off.
      case FUSE_FORGET:
      case FUSE_BATCH_FORGET:
      case FUSE_INTERRUPT:
        break;
      case FUSE_INIT:
        serve_init(fuse);
        break;
      // Most programs ask whether each file that they open is a terminal.
      case FUSE_IOCTL:
        reply(fuse, -ENOTTY, nullptr, 0);
        break;
      case FUSE_READ:
        serve_read(fuse);
        break;
      default:
        reading.left = 0;
        uint32_t got = ask_host();
        reply(fuse, answer.header.error, answer.bytes, got);
    }
  }
}

}  // namespace forkd::volume
