#include "vmm/machine/image.h"

#include <algorithm>

#include "common/layout.h"

namespace forkd {

using layout::kPageSize;

void read_location(Location from, uint8_t* to, size_t size) {
  if (from.fd < 0) {
    memset(to, 0, size);
  } else {
    read_at(from.fd, to, size, from.offset);
  }
}

Image::Image(const ImageSpec& spec, Fd base, Fd patch)
    : size_(spec.size), base_(std::move(base)), patch_(std::move(patch)) {
  Location next{patch_.get(), spec.patch_offset};
  for (PageRun run : spec.runs) {
    extents_.push_back({run, next});
    next = next.advanced(run.count * kPageSize);
  }
  for (PageRun run : spec.zero_runs) extents_.push_back({run, {}});
  std::ranges::sort(extents_, {}, [](const Extent& extent) { return extent.pages.first; });

  uint64_t end = 0;
  for (const auto& [pages, location] : extents_) {
    if (pages.first < end) fail("an overlay lists page %u twice", pages.first);
    end = uint64_t{pages.first} + pages.count;
  }
  if (end > (size_ + kPageSize - 1) / kPageSize) fail("an overlay reaches past its file, to page %lu", end);
}

Location Image::locate(uint64_t page) const {
  auto after = std::ranges::upper_bound(extents_, page, {}, [](const Extent& e) { return e.pages.first; });
  if (after != extents_.begin()) {
    const auto& [pages, location] = after[-1];
    if (page - pages.first < pages.count) return location.advanced((page - pages.first) * kPageSize);
  }
  return {base_.get(), page * kPageSize};
}

void Image::read(uint64_t offset, uint8_t* to, size_t size) const {
  if (offset > size_ || size > size_ - offset) fail("a file of %lu bytes is read past its end", size_);
  for_each_stretch(
      offset, size, [&](uint64_t page) { return locate(page); },
      [&](Location from, size_t done, size_t length) { read_location(from, to + done, length); });
}

}  // namespace forkd
