#include "vmm/devices/ioapic.h"

#include "common/layout.h"

namespace forkd {
namespace {

constexpr uint64_t kSelect = 0x00, kWindow = 0x10;
constexpr uint32_t kId = 0, kVersion = 1, kFirstRoute = 0x10;
// Delivery status and remote IRR.
constexpr uint64_t kReadOnlyBits = 1 << 12 | 1 << 14;

}  // namespace

uint32_t Ioapic::read(uint64_t offset) const {
  if (offset == kSelect) return state.selected;
  if (offset != kWindow) return 0;
  if (state.selected == kId) return state.id;
  if (state.selected == kVersion) return (IoapicState::kPins - 1) << 16 | 0x11;
  uint32_t pin = (state.selected - kFirstRoute) / 2;
  return pin < IoapicState::kPins ? state.routes[pin] >> state.selected % 2 * 32 : 0;
}

void Ioapic::write(uint64_t offset, uint32_t value) {
  if (offset == kSelect) state.selected = value & 0xff;
  if (offset != kWindow) return;
  if (state.selected == kId) state.id = value & 0x0f00'0000;
  uint32_t pin = (state.selected - kFirstRoute) / 2, shift = state.selected % 2 * 32;
  if (pin >= IoapicState::kPins) return;
  uint64_t& route = state.routes[pin];
  route = ((route & ~(0xffff'ffffull << shift)) | uint64_t{value} << shift) & ~kReadOnlyBits;
  if (state.pending >> pin & 1) raise(pin);
}

void Ioapic::raise(uint32_t pin) {
  uint64_t route = state.routes[pin];
  if (route & IoapicState::kMasked) {
    state.pending |= 1u << pin;
    return;
  }
  state.pending &= ~(1u << pin);
  uint32_t destination = route >> 56, is_logical = route >> 11 & 1, vector_and_mode = route & 0x7ff;
  send_(layout::kLocalApic | destination << 12 | is_logical << 2, vector_and_mode);
}

}  // namespace forkd
