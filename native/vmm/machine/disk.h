#pragma once

#include <span>

#include "vmm/machine/bitmap.h"
#include "vmm/machine/image.h"

namespace forkd {

// A child's copy-on-write disk: the snapshot's image under a sparse file of its own.
//
// That file has two places for each page. While a capture reads a sealed page from one, the guest
// writes to the other, so sealing takes no time and the file never passes twice the disk's size.
class Disk {
 public:
  explicit Disk(Image image);
  // A write fails if the overlay would then hold over `limit` bytes. 0 means no limit but the disk's size.
  void attach_overlay(Fd overlay, uint64_t limit);

  uint64_t size() const { return image_.size(); }
  // These throw for a range outside the disk, and if the host's file system fails.
  void read(uint64_t offset, std::span<uint8_t> to) const;
  void write(uint64_t offset, std::span<const uint8_t> from);
  // The whole pages in the range read as zeros from now on, and take no space.
  void discard(uint64_t offset, uint64_t length);

  ChangeLog changes;

 private:
  void check_range(uint64_t offset, uint64_t length) const;
  bool is_sealed(uint64_t page) const;
  bool is_held(uint64_t page) const { return written_.test(page) && !discarded_.test(page); }
  Location locate(uint64_t page) const;
  Location place(uint64_t page, bool second) const;
  Location place_to_write(uint64_t page) const;
  void write_pages(uint64_t offset, std::span<const uint8_t> from);

  Image image_;
  Fd overlay_;
  uint64_t pages_left_ = 0;
  Bitmap written_;
  Bitmap discarded_;
  Bitmap in_second_place_;
};

}  // namespace forkd
