#include "vmm/machine/disk.h"

#include "common/layout.h"

namespace forkd {

using layout::kPageSize;

namespace {

constexpr uint64_t kMaxDisk = 1ull << 42;

uint64_t checked_pages(uint64_t size) {
  if (size % kPageSize != 0 || size > kMaxDisk)
    fail("a disk of %lu bytes is not whole 4 KiB pages up to 4 TiB", size);
  return size / kPageSize;
}

}  // namespace

Disk::Disk(Image image)
    : changes(checked_pages(image.size())),
      image_(std::move(image)),
      written_(size() / kPageSize),
      discarded_(size() / kPageSize),
      in_second_place_(size() / kPageSize) {}

void Disk::attach_overlay(Fd overlay, uint64_t limit) {
  overlay_ = std::move(overlay);
  pages_left_ = (limit > 0 ? limit : size()) / kPageSize;
}

void Disk::check_range(uint64_t offset, uint64_t length) const {
  if (offset > size() || length > size() - offset)
    fail("%lu bytes at %lu lie outside the disk", length, offset);
}

// Whether a capture may still read the place where the page now lies.
bool Disk::is_sealed(uint64_t page) const { return changes.sealed.test(page) && !changes.fresh.test(page); }

Location Disk::place(uint64_t page, bool second) const {
  return {overlay_.get(), page * kPageSize + (second ? size() : 0)};
}

Location Disk::place_to_write(uint64_t page) const {
  return place(page, in_second_place_.test(page) != is_sealed(page));
}

Location Disk::locate(uint64_t page) const {
  if (discarded_.test(page)) return {};
  return written_.test(page) ? place(page, in_second_place_.test(page)) : image_.locate(page);
}

void Disk::read(uint64_t offset, std::span<uint8_t> to) const {
  check_range(offset, to.size());
  for_each_stretch(
      offset, to.size(), [&](uint64_t page) { return locate(page); },
      [&](Location from, size_t done, size_t length) { read_location(from, to.data() + done, length); });
}

void Disk::write(uint64_t offset, std::span<const uint8_t> from) {
  check_range(offset, from.size());
  while (!from.empty()) {
    uint64_t within = offset % kPageSize;
    size_t length = from.size() / kPageSize * kPageSize;
    if (within == 0 && length > 0) {
      write_pages(offset, from.first(length));
    } else {
      uint8_t page[kPageSize];
      length = std::min(from.size(), kPageSize - within);
      read(offset - within, page);
      memcpy(page + within, from.data(), length);
      write_pages(offset - within, page);
    }
    offset += length;
    from = from.subspan(length);
  }
}

void Disk::write_pages(uint64_t offset, std::span<const uint8_t> from) {
  uint64_t new_pages = 0;
  for (uint64_t at = 0; at < from.size(); at += kPageSize) new_pages += !is_held((offset + at) / kPageSize);
  if (new_pages > pages_left_) fail("the disk's limit is reached");

  auto write_stretch = [&](Location to, size_t done, size_t length) {
    write_at(to.fd, from.data() + done, length, to.offset);
    // Only now, so that a failed write leaves the pages where they were.
    for (uint64_t page = (offset + done) / kPageSize; page < (offset + done + length) / kPageSize; page++) {
      in_second_place_.set(page, place_to_write(page).offset >= size());
      pages_left_ -= !is_held(page);
      written_.set(page);
      discarded_.set(page, false);
      changes.fresh.set(page);
    }
  };
  for_each_stretch(
      offset, from.size(), [&](uint64_t page) { return place_to_write(page); }, write_stretch);
}

void Disk::discard(uint64_t offset, uint64_t length) {
  check_range(offset, length);
  uint64_t first = (offset + kPageSize - 1) / kPageSize, end = (offset + length) / kPageSize;
  if (first >= end) return;
  for (uint64_t page = first; page < end; page++) {
    in_second_place_.set(page, place_to_write(page).offset >= size());
    pages_left_ += is_held(page);
    discarded_.set(page);
    changes.fresh.set(page);
  }
  for_each_stretch(
      first * kPageSize, (end - first) * kPageSize, [&](uint64_t page) { return place_to_write(page); },
      [](Location at, size_t, size_t bytes) {
        // Giving the space back is a courtesy; not every file system can.
        fallocate(at.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, at.offset, bytes);
      });
}

}  // namespace forkd
