#pragma once

#include <array>
#include <cstdint>
#include <functional>

namespace forkd {

struct IoapicState {
  static constexpr uint32_t kPins = 24;
  static constexpr uint64_t kMasked = 1 << 16;

  IoapicState() { routes.fill(kMasked); }
  std::array<uint64_t, kPins> routes;
  uint32_t selected = 0;
  uint32_t id = 0;
  // Pins that were raised while masked.
  uint32_t pending = 0;
  void fields(auto& io) { io(routes, selected, id, pending); }
};

// An 82093AA I/O APIC for edge-triggered pins, which is all that the ACPI tables declare. Any state is safe.
class Ioapic {
 public:
  using SendMsi = std::function<void(uint32_t address, uint32_t data)>;
  explicit Ioapic(SendMsi send) : send_(std::move(send)) {}

  uint32_t read(uint64_t offset) const;
  void write(uint64_t offset, uint32_t value);
  void raise(uint32_t pin);

  IoapicState state;

 private:
  SendMsi send_;
};

}  // namespace forkd
