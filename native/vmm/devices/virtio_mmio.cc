#include "vmm/devices/virtio_mmio.h"

#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>

namespace forkd {
namespace {

void set_half(uint64_t& target, bool high, uint32_t value) {
  target = high ? (target & 0xffff'ffff) | uint64_t{value} << 32 : (target >> 32 << 32) | value;
}

}  // namespace

uint64_t VirtioDevice::offered_features() const { return identity_.features | 1ull << VIRTIO_F_VERSION_1; }

bool VirtioDevice::is_running() const { return state_.status & VIRTIO_CONFIG_S_DRIVER_OK; }

Queue VirtioDevice::queue(uint32_t index) {
  return {state_.queues[index], wiring_.memory,
          (state_.driver_features & identity_.features & kEventIndex) != 0};
}

QueueState* VirtioDevice::selected_queue() {
  return state_.selected_queue < identity_.queue_count ? &state_.queues[state_.selected_queue] : nullptr;
}

uint32_t VirtioDevice::read_register(uint64_t offset) const {
  bool has_queue = state_.selected_queue < identity_.queue_count;
  switch (offset) {
    case VIRTIO_MMIO_MAGIC_VALUE:
      return 0x74726976;  // "virt"
    case VIRTIO_MMIO_VERSION:
      return 2;
    case VIRTIO_MMIO_DEVICE_ID:
      return identity_.type;
    case VIRTIO_MMIO_DEVICE_FEATURES:
      return state_.device_features_word < 2 ? offered_features() >> state_.device_features_word * 32 : 0;
    case VIRTIO_MMIO_QUEUE_NUM_MAX:
      return has_queue ? kMaxQueueSize : 0;
    case VIRTIO_MMIO_QUEUE_READY:
      return has_queue && state_.queues[state_.selected_queue].ready;
    case VIRTIO_MMIO_INTERRUPT_STATUS:
      return state_.interrupt_status;
    case VIRTIO_MMIO_STATUS:
      return state_.status;
    case VIRTIO_MMIO_CONFIG_GENERATION:
      return state_.config_generation;
    case VIRTIO_MMIO_SHM_LEN_LOW:
    case VIRTIO_MMIO_SHM_LEN_HIGH:
      return ~0u;  // no shared memory regions
    default:
      return 0;
  }
}

void VirtioDevice::read(uint64_t offset, std::span<uint8_t> data) {
  if (offset >= VIRTIO_MMIO_CONFIG) {
    std::string bytes = config();
    offset -= VIRTIO_MMIO_CONFIG;
    if (offset < bytes.size()) bytes.copy(reinterpret_cast<char*>(data.data()), data.size(), offset);
  } else if (data.size() == sizeof(uint32_t)) {
    uint32_t value = read_register(offset);
    memcpy(data.data(), &value, sizeof value);
  }
}

void VirtioDevice::write(uint64_t offset, uint32_t value) {
  switch (offset) {
    case VIRTIO_MMIO_DEVICE_FEATURES_SEL:
      state_.device_features_word = value;
      break;
    case VIRTIO_MMIO_DRIVER_FEATURES_SEL:
      state_.driver_features_word = value;
      break;
    case VIRTIO_MMIO_DRIVER_FEATURES:
      if (state_.driver_features_word < 2)
        set_half(state_.driver_features, state_.driver_features_word, value);
      break;
    case VIRTIO_MMIO_QUEUE_SEL:
      state_.selected_queue = value;
      break;
    case VIRTIO_MMIO_QUEUE_NOTIFY:
      if (value < identity_.queue_count && is_running()) on_notify(value);
      break;
    case VIRTIO_MMIO_INTERRUPT_ACK:
      state_.interrupt_status &= ~value;
      break;
    case VIRTIO_MMIO_STATUS:
      if (value == 0) state_ = {};
      if (state_.driver_features & ~offered_features()) value &= ~VIRTIO_CONFIG_S_FEATURES_OK;
      state_.status = value;
      break;
    default:
      write_queue_register(offset, value);
  }
}

void VirtioDevice::write_queue_register(uint64_t offset, uint32_t value) {
  QueueState* selected = selected_queue();
  if (!selected) return;
  if (offset == VIRTIO_MMIO_QUEUE_READY) {
    if (value) queue(state_.selected_queue).validate();
    selected->ready = value != 0;
  }
  // A queue in use keeps the shape that was checked.
  if (selected->ready) return;
  bool high = offset & 4;
  if (offset == VIRTIO_MMIO_QUEUE_NUM) selected->size = value;
  offset &= ~4ull;
  if (offset == VIRTIO_MMIO_QUEUE_DESC_LOW) set_half(selected->descriptors, high, value);
  if (offset == VIRTIO_MMIO_QUEUE_AVAIL_LOW) set_half(selected->available, high, value);
  if (offset == VIRTIO_MMIO_QUEUE_USED_LOW) set_half(selected->used, high, value);
}

void VirtioDevice::restore(const VirtioState& state) {
  state_ = state;
  for (uint32_t index = 0; index < state_.queues.size(); index++) {
    if (state_.queues[index].ready) queue(index).validate();
  }
}

void VirtioDevice::publish(Queue& queue) {
  if (!queue.publish()) return;
  state_.interrupt_status |= VIRTIO_MMIO_INT_VRING;
  wiring_.interrupt();
}

void VirtioDevice::drain(uint32_t index, const std::function<uint32_t(Chain&)>& serve) {
  Queue requests = queue(index);
  requests.notify_after(1);
  // A driver notifies again for what it adds meanwhile, so one that never stops cannot keep us here.
  for (uint32_t served = 0; served < kMaxQueueSize; served++) {
    std::optional<Chain> chain = requests.pop();
    if (!chain) break;
    requests.complete(*chain, serve(*chain));
  }
  publish(requests);
}

void VirtioDevice::fill(uint32_t index, const std::function<bool(Queue&)>& deliver) {
  if (!is_running()) return;
  Queue buffers = queue(index);
  bool is_done = deliver(buffers);
  buffers.notify_after(is_done ? 0 : (buffers.size() + 1) / 2);
  // The driver may have added a buffer just before it saw that we want to know.
  if (!is_done) deliver(buffers);
  publish(buffers);
}

void VirtioDevice::announce_config_change() {
  state_.config_generation++;
  if (!is_running()) return;
  state_.interrupt_status |= VIRTIO_MMIO_INT_CONFIG;
  wiring_.interrupt();
}

}  // namespace forkd
