#include "vmm/machine/guest_memory.h"

#include <sys/mman.h>

#include "common/layout.h"

namespace forkd {

using namespace layout;

namespace {

constexpr uint64_t kHugePage = 2 * kMiB;

uint64_t checked_pages(uint64_t size) {
  if (size < kMinMemory || size > kMaxMemory || size % kMiB != 0) {
    fail("guest memory of %lu bytes is not a whole number of MiB from %lu to %lu", size, kMinMemory / kMiB,
         kMaxMemory / kMiB);
  }
  return size / kPageSize;
}

// KVM uses a huge page only where the guest's and the host's addresses are aligned alike.
uint8_t* map_aligned(uint64_t size, int fd) {
  constexpr int kFlags = MAP_PRIVATE | MAP_NORESERVE;
  auto* room =
      static_cast<uint8_t*>(mmap(nullptr, size + 2 * kHugePage, PROT_NONE, kFlags | MAP_ANONYMOUS, -1, 0));
  if (room == MAP_FAILED) fail_errno("mmap guest memory");
  uint8_t* start = room + kHugePage - reinterpret_cast<uintptr_t>(room) % kHugePage;
  // A page on either side stays inaccessible, so that a slip past the guest's memory is a crash.
  munmap(room, start - kPageSize - room);
  munmap(start + size + kPageSize, room + 2 * kHugePage - start - kPageSize);
  int flags = kFlags | MAP_FIXED | (fd < 0 ? MAP_ANONYMOUS : 0);
  if (mmap(start, size, PROT_READ | PROT_WRITE, flags, fd, 0) == MAP_FAILED) fail_errno("mmap guest memory");
  return start;
}

}  // namespace

GuestMemory::GuestMemory(uint64_t size, int fd)
    : changes(checked_pages(size)), size_(size), base_(map_aligned(size, fd)) {}

GuestMemory::GuestMemory(uint64_t size) : GuestMemory(size, -1) {
  // A booting kernel clears every page.
  madvise(base_, size_, MADV_HUGEPAGE);
}

GuestMemory::GuestMemory(const Image& image) : GuestMemory(image.size(), image.base_fd()) {
  for (const auto& [pages, location] : image.patch()) {
    read_location(location, base_ + pages.first * kPageSize, pages.count * kPageSize);
  }
}

GuestMemory::~GuestMemory() { munmap(base_ - kPageSize, size_ + 2 * kPageSize); }

uint64_t GuestMemory::low_size() const { return std::min(size_, kHoleStart); }

uint64_t GuestMemory::offset_of(uint64_t address, uint64_t length) const {
  bool high = address >= kHoleEnd;
  uint64_t offset = high ? address - (kHoleEnd - kHoleStart) : address;
  uint64_t end = high ? size_ : low_size();
  if (offset > end || length > end - offset)
    fail("%lu bytes at 0x%lx lie outside guest memory", length, address);
  return offset;
}

std::span<const uint8_t> GuestMemory::readable(uint64_t address, uint64_t length) const {
  return {base_ + offset_of(address, length), length};
}

std::span<uint8_t> GuestMemory::writable(uint64_t address, uint64_t length) {
  uint64_t offset = offset_of(address, length);
  for (uint64_t page = offset / kPageSize; page * kPageSize < offset + length; page++)
    changes.fresh.set(page);
  return {base_ + offset, length};
}

}  // namespace forkd
