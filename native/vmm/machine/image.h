#pragma once

#include <vector>

#include "common/fd.h"
#include "vmm/protocol.h"

namespace forkd {

// Where some bytes lie. With no descriptor, they are zeros.
struct Location {
  int fd = -1;
  uint64_t offset = 0;
  bool operator==(const Location&) const = default;
  Location advanced(uint64_t bytes) const { return fd < 0 ? *this : Location{fd, offset + bytes}; }
};

void read_location(Location from, uint8_t* to, size_t size);

// A read-only file of a snapshot: a flat base under a patch of changed pages.
class Image {
 public:
  struct Extent {
    PageRun pages;
    Location location;
  };

  // Throws if the patch overlaps itself or lies outside the file.
  Image(const ImageSpec& spec, Fd base, Fd patch);

  uint64_t size() const { return size_; }
  // Afterwards only the patch can be read.
  Fd take_base() { return std::move(base_); }
  const std::vector<Extent>& patch() const { return extents_; }
  Location locate(uint64_t page) const;
  void read(uint64_t offset, uint8_t* to, size_t size) const;

 private:
  uint64_t size_;
  Fd base_;
  Fd patch_;
  std::vector<Extent> extents_;
};

// Calls `visit(location, done, length)` for each stretch of a byte range whose pages lie side by side.
void for_each_stretch(uint64_t offset, size_t size, auto locate_page, auto visit) {
  constexpr uint64_t kPage = 4096;
  for (size_t done = 0; done < size;) {
    uint64_t at = offset + done;
    Location start = locate_page(at / kPage).advanced(at % kPage);
    size_t length = kPage - at % kPage;
    while (done + length < size && locate_page((at + length) / kPage) == start.advanced(length))
      length += kPage;
    length = std::min(length, size - done);
    visit(start, done, length);
    done += length;
  }
}

}  // namespace forkd
