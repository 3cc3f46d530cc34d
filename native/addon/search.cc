#include "search.h"

#include <cstring>

namespace forkd {
namespace {

constexpr size_t kStep = 8;

// Reads four bytes. The multiplier's low zero byte drops the fourth, which is the highest on our CPUs.
uint32_t HashOfThree(const void* at) {
  uint32_t word;
  memcpy(&word, at, sizeof(word));
  return word * 0x9e377900u >> 18;
}

}  // namespace

Searcher::Searcher(std::vector<std::string> markers) : markers_(std::move(markers)) {
  for (const std::string& marker : markers_) filter_[HashOfThree(marker.c_str())] = 1;
}

bool Searcher::StartsWithMarker(const uint8_t* at, size_t room) const {
  for (const std::string& marker : markers_) {
    if (static_cast<uint8_t>(marker[0]) == *at && marker.size() <= room &&
        memcmp(at, marker.data(), marker.size()) == 0) {
      return true;
    }
  }
  return false;
}

std::vector<uint32_t> Searcher::Search(Bytes pages) const {
  std::vector<uint32_t> found;
  const auto check = [&](size_t at) {
    if (StartsWithMarker(pages.data + at, kPageBytes - at % kPageBytes)) found.push_back(at);
  };
  size_t at = 0;
  for (; at + 2 * kStep <= pages.size; at += kStep) {
    const uint8_t* step = pages.data + at;
    uint8_t may_match = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < kStep; i++) may_match |= filter_[HashOfThree(step + i)];
    if (!may_match) continue;
    for (size_t i = 0; i < kStep; i++) {
      if (filter_[HashOfThree(step + i)]) check(at + i);
    }
  }
  for (; at < pages.size; at++) check(at);
  return found;
}

}  // namespace forkd
