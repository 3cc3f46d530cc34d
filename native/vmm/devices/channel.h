#pragma once

#include "vmm/devices/virtio_mmio.h"

namespace forkd {

// The byte stream to the agent: a virtio console (virtio 1.2, section 5.3) with one port. It is a
// multiport device, because only those give Linux a plain character device rather than a terminal.
class ChannelDevice : public VirtioDevice {
 public:
  using Sink = std::function<void(std::string_view)>;
  ChannelDevice(Wiring wiring, Sink from_guest);

  // What the guest has no room for waits here, and is not saved: the agent is quiet at a capture.
  void send(std::string_view bytes);

 private:
  std::string config() const override;
  void on_notify(uint32_t queue) override;
  void deliver();
  void answer_control(Chain& message);

  Sink from_guest_;
  std::string waiting_;
};

}  // namespace forkd
