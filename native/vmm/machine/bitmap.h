#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

namespace forkd {

// One bit for each page.
class Bitmap {
 public:
  explicit Bitmap(uint64_t pages) : pages_(pages), words_((pages + 63) / 64) {}

  bool test(uint64_t page) const { return words_[page / 64] >> page % 64 & 1; }
  void set(uint64_t page, bool value = true) {
    uint64_t& word = words_[page / 64];
    word = (word & ~(1ull << page % 64)) | uint64_t{value} << page % 64;
  }
  void fill(bool value) { std::ranges::fill(words_, value ? ~0ull : 0); }
  void merge(const Bitmap& other) {
    for (size_t i = 0; i < words_.size(); i++) words_[i] |= other.words_[i];
  }
  // In the layout of KVM's dirty log.
  uint64_t* words() { return words_.data(); }

  // Clears and returns the lowest bits that are set.
  std::vector<uint32_t> take(size_t most) {
    std::vector<uint32_t> taken;
    for (size_t i = 0; i < words_.size() && taken.size() < most; i++) {
      for (uint64_t& word = words_[i]; word != 0 && taken.size() < most; word &= word - 1)
        taken.push_back(i * 64 + std::countr_zero(word));
    }
    return taken;
  }

  void for_each(auto visit) const {
    for (size_t i = 0; i < words_.size(); i++) {
      for (uint64_t word = words_[i]; word != 0; word &= word - 1) {
        if (uint64_t page = i * 64 + std::countr_zero(word); page < pages_) visit(page);
      }
    }
  }

 private:
  uint64_t pages_;
  std::vector<uint64_t> words_;
};

// Pages changed since the last capture that was kept.
class ChangeLog {
 public:
  explicit ChangeLog(uint64_t pages) : fresh(pages), sealed(pages) {}

  // A capture takes what has changed so far. `sealed` must be empty.
  void seal() { std::swap(fresh, sealed); }
  // A capture that was not kept gives its pages back, so that the next one has them.
  void unseal(bool kept) {
    if (!kept) fresh.merge(sealed);
    sealed.fill(false);
  }

  Bitmap fresh;
  Bitmap sealed;
};

}  // namespace forkd
