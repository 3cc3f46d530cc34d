#include "vmm/devices/channel.h"

#include <linux/virtio_console.h>
#include <linux/virtio_ids.h>

#include "common/wire.h"

namespace forkd {
namespace {

enum : uint32_t { kReceive, kTransmit, kControlReceive, kControlTransmit, kQueueCount };
// Linux gives the port a page a buffer, and without event indexes would exit for each one that it reads.
constexpr uint64_t kFeatures = 1 << VIRTIO_CONSOLE_F_MULTIPORT | kEventIndex;

}  // namespace

ChannelDevice::ChannelDevice(Wiring wiring, Sink from_guest)
    : VirtioDevice(std::move(wiring), {VIRTIO_ID_CONSOLE, kFeatures, kQueueCount}),
      from_guest_(std::move(from_guest)) {}

std::string ChannelDevice::config() const { return encode(virtio_console_config{0, 0, 1, 0}); }

void ChannelDevice::send(std::string_view bytes) {
  waiting_.append(bytes);
  deliver();
}

void ChannelDevice::deliver() {
  fill(kReceive, [&](Queue& buffers) {
    std::string_view rest = waiting_;
    for (uint32_t filled = 0; filled < kMaxQueueSize && !rest.empty(); filled++) {
      std::optional<Chain> buffer = buffers.pop();
      if (!buffer) break;
      size_t written = buffer->write(rest);
      buffers.complete(*buffer, written);
      rest.remove_prefix(written);
    }
    waiting_.erase(0, waiting_.size() - rest.size());
    return waiting_.empty();
  });
}

// The driver fills its control queue before it says that it is ready, so an answer never has to wait.
void ChannelDevice::answer_control(Chain& message) {
  uint16_t event = message.read<virtio_console_control>().event;
  if (event != VIRTIO_CONSOLE_DEVICE_READY && event != VIRTIO_CONSOLE_PORT_READY) return;
  uint16_t answer = event == VIRTIO_CONSOLE_DEVICE_READY ? VIRTIO_CONSOLE_PORT_ADD : VIRTIO_CONSOLE_PORT_OPEN;
  fill(kControlReceive, [&](Queue& buffers) {
    if (auto buffer = buffers.pop())
      buffers.complete(*buffer, buffer->write(encode(virtio_console_control{0, answer, 1})));
    return true;
  });
}

void ChannelDevice::on_notify(uint32_t queue) {
  if (queue == kReceive) deliver();
  if (queue != kTransmit && queue != kControlTransmit) return;
  drain(queue, [&](Chain& chain) {
    if (queue == kControlTransmit) {
      answer_control(chain);
    } else {
      chain.from_guest.consume(chain.from_guest.size(), [&](auto piece) {
        from_guest_({reinterpret_cast<const char*>(piece.data()), piece.size()});
      });
    }
    return 0;
  });
}

}  // namespace forkd
