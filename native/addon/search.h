// Finds many short strings at once. Nothing here touches JavaScript, so any thread may call it.
#pragma once

#include <array>
#include <string>

#include "pages.h"

namespace forkd {

class Searcher {
 public:
  static constexpr size_t kMinBytes = 3;

  // Each marker has at least kMinBytes.
  explicit Searcher(std::vector<std::string> markers);

  // The offset of each marker that lies wholly within one page, ascending.
  std::vector<uint32_t> Search(Bytes pages) const;

 private:
  bool StartsWithMarker(const uint8_t* at, size_t room) const;

  std::vector<std::string> markers_;
  // Set at the hash of each marker's first three bytes. Small enough to stay in the first-level cache.
  std::array<uint8_t, 1 << 14> filter_{};
};

}  // namespace forkd
