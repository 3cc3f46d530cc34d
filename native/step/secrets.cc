#include "step/secrets.h"

#include <sched.h>
#include <sys/mman.h>

#include "common/mailbox.h"
#include "step/channel.h"

namespace forkd::step {
namespace {

// Masking a shorter one would garble ordinary output.
constexpr size_t kMinMasked = 4;
constexpr int kRcuGraceMicroseconds = 100'000;

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

void* map_physical(uint64_t address, uint64_t size, int flags) {
  Fd memory = open_file("/dev/mem", O_RDWR | flags);
  const uint64_t offset = address % layout::kPageSize;
  void* start =
      mmap(nullptr, offset + size, PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), address - offset);
  if (start == MAP_FAILED) fail_errno("map the mailbox");
  return static_cast<char*>(start) + offset;
}

}  // namespace

Secrets receive_secrets() {
  auto* mailbox =
      static_cast<volatile MailboxHeader*>(map_physical(layout::kMailbox, layout::kMailboxSize, 0));
  auto* bell = static_cast<volatile uint32_t*>(map_physical(layout::kMailboxBell, sizeof(uint32_t), O_SYNC));
  auto* piece = reinterpret_cast<volatile char*>(mailbox + 1);
  std::string bytes;
  for (;;) {
    mailbox->length = 0;
    mailbox->state = MailboxHeader::kAsked;
    for (; mailbox->state != MailboxHeader::kDone; sched_yield()) *bell = 0;
    const uint32_t length = mailbox->length;
    if (length == 0) return decode<Secrets>(bytes);
    for (uint32_t at = 0; at < length; at++) {
      bytes += piece[at];
      piece[at] = 0;
    }
  }
}

void copy_masked(int from, int to, const std::vector<std::string>& secrets) {
  std::string held;
  for (char chunk[4096]; ssize_t count = check(read(from, chunk, sizeof chunk), "read the output");) {
    held.append(chunk, count);
    // What may be the start of a secret waits for the next piece.
    size_t waiting = 0;
    for (const std::string& whole : secrets) {
      const std::string_view secret = trimmed(whole);
      if (secret.size() < kMinMasked) continue;
      for (size_t at = 0; (at = held.find(secret, at)) != held.npos; at += 3)
        held.replace(at, secret.size(), "***");
      size_t length = std::min(held.size(), secret.size() - 1);
      while (length > waiting && !held.ends_with(secret.substr(0, length))) length--;
      waiting = std::max(waiting, length);
    }
    const size_t ready = held.size() - std::min(waiting, held.size());
    write_all(to, std::string_view(held).substr(0, ready));
    held.erase(0, ready);
  }
  write_all(to, held);
}

void release_pages() {
  usleep(kRcuGraceMicroseconds);
  // Each CPU keeps a batch of pages that it has yet to list, and MADV_COLD empties that of its caller.
  void* page = mmap(nullptr, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  cpu_set_t all;
  check(sched_getaffinity(0, sizeof all, &all), "sched_getaffinity");
  for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
    if (!CPU_ISSET(cpu, &all)) continue;
    cpu_set_t one{};
    CPU_SET(cpu, &one);
    check(sched_setaffinity(0, sizeof one, &one), "sched_setaffinity");
    check(madvise(page, 1, MADV_COLD), "madvise");
  }
}

}  // namespace forkd::step
