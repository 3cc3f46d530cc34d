#pragma once

#include <array>
#include <functional>

#include "common/layout.h"
#include "vmm/devices/virtio_queue.h"

namespace forkd {

// All that a virtio device has to save: requests are served before the notifying vCPU goes on, so
// none is ever in flight.
struct VirtioState {
  uint64_t driver_features = 0;
  uint32_t status = 0;
  uint32_t interrupt_status = 0;
  uint32_t device_features_word = 0;
  uint32_t driver_features_word = 0;
  uint32_t selected_queue = 0;
  uint32_t config_generation = 0;
  std::array<QueueState, 4> queues{};
};
static_assert(std::has_unique_object_representations_v<VirtioState>, "saved as bytes, so without padding");

constexpr uint64_t kEventIndex = 1 << 29;

// The memory-mapped transport (virtio 1.2, section 4.2). A device derives from it.
class VirtioDevice {
 public:
  struct Wiring {
    GuestMemory& memory;
    std::function<void()> interrupt;
  };

  virtual ~VirtioDevice() = default;

  void read(uint64_t offset, std::span<uint8_t> data);
  void write(uint64_t offset, uint32_t value);

  const VirtioState& state() const { return state_; }
  // Repeats the checks that the driver's writes went through.
  void restore(const VirtioState& state);

 protected:
  struct Identity {
    uint32_t type;
    uint64_t features;
    uint32_t queue_count;
  };

  VirtioDevice(Wiring wiring, Identity identity) : wiring_(std::move(wiring)), identity_(identity) {}

  virtual std::string config() const = 0;
  // The driver has added buffers to this queue.
  virtual void on_notify(uint32_t queue) = 0;

  bool is_running() const;
  Queue queue(uint32_t index);
  // Serves the chains that wait in a queue. `serve` returns how many bytes it wrote to one.
  void drain(uint32_t index, const std::function<uint32_t(Chain&)>& serve);
  // Lets `deliver` fill a receive queue's buffers. It returns whether it has nothing left. If it has,
  // a driver with event indexes is asked to notify only when it has given back half of its ring.
  void fill(uint32_t index, const std::function<bool(Queue&)>& deliver);
  void announce_config_change();

 private:
  uint32_t read_register(uint64_t offset) const;
  void write_queue_register(uint64_t offset, uint32_t value);
  QueueState* selected_queue();
  uint64_t offered_features() const;
  void publish(Queue& queue);

  Wiring wiring_;
  Identity identity_;
  VirtioState state_;
};

}  // namespace forkd
