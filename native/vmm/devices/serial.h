#pragma once

#include <cstdint>
#include <string>

namespace forkd {

// As much of an 8250 as the kernel's early console needs. It keeps the end of what was printed, for
// error messages, and has no state to save: the divisor is set only while booting.
class Serial {
 public:
  uint8_t read(uint16_t offset) const {
    constexpr uint8_t kTransmitterEmpty = 0x60;
    return offset == kLineStatus ? kTransmitterEmpty : 0;
  }

  void write(uint16_t offset, uint8_t value) {
    if (offset == kLineControl) sets_divisor_ = value & 0x80;
    if (offset != kData || sets_divisor_ || value == '\r') return;
    if (text_.size() == 2 * kKept) text_.erase(0, kKept);
    text_ += static_cast<char>(value);
  }

  const std::string& tail() const { return text_; }

 private:
  static constexpr uint16_t kData = 0, kLineControl = 3, kLineStatus = 5;
  static constexpr size_t kKept = 16 << 10;

  bool sets_divisor_ = false;
  std::string text_;
};

}  // namespace forkd
