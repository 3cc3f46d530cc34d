#include "vmm/devices/virtio_queue.h"

#include <atomic>

namespace forkd {
namespace {

struct Descriptor {
  uint64_t address;
  uint32_t length;
  uint16_t flags;
  uint16_t next;
};

struct UsedElement {
  uint32_t head;
  uint32_t written;
};

constexpr uint16_t kNext = 1, kDeviceWrites = 2, kIndirect = 4;
// In the first field of either ring: its owner's peer need not notify it.
constexpr uint16_t kQuiet = 1;
constexpr uint64_t kIndexAt = 2, kRingAt = 4;
// Bounds the work of one request. Linux sends at most a few MiB.
constexpr uint64_t kMaxChainBytes = 64 << 20;

}  // namespace

void Chain::read(void* to, size_t length) {
  auto* next = static_cast<uint8_t*>(to);
  from_guest.consume(length, [&](auto piece) { next = std::copy(piece.begin(), piece.end(), next); });
}

size_t Chain::write(std::string_view bytes) {
  size_t length = std::min(bytes.size(), to_guest.size());
  to_guest.consume(length, [&](auto piece) {
    std::copy_n(bytes.begin(), piece.size(), piece.begin());
    bytes.remove_prefix(piece.size());
  });
  return length;
}

void Queue::validate() const {
  if (!std::has_single_bit(state_.size) || state_.size > kMaxQueueSize)
    fail("a virtqueue has size %u", state_.size);
  if (state_.descriptors % 16 || state_.available % 2 || state_.used % 4) fail("a virtqueue is misaligned");
  memory_.readable(state_.descriptors, state_.size * sizeof(Descriptor));
  memory_.readable(state_.available, used_event_address() + 2 - state_.available);
  memory_.readable(state_.used, available_event_address() + 2 - state_.used);
}

// Each ring ends with its owner's wish about the other ring.
uint64_t Queue::used_event_address() const {
  return state_.available + kRingAt + state_.size * sizeof(uint16_t);
}
uint64_t Queue::available_event_address() const {
  return state_.used + kRingAt + state_.size * sizeof(UsedElement);
}

std::optional<Chain> Queue::pop() {
  if (!state_.ready) return std::nullopt;
  uint16_t waiting = memory_.load<uint16_t>(state_.available + kIndexAt) - state_.next_available;
  if (waiting == 0) return std::nullopt;
  if (waiting > state_.size) fail("a virtqueue of size %u offers %u chains", state_.size, waiting);
  std::atomic_thread_fence(std::memory_order_acquire);

  Chain chain;
  chain.head = memory_.load<uint16_t>(state_.available + kRingAt + state_.next_available++ % state_.size * 2);
  uint16_t index = chain.head;
  for (uint16_t walked = 0; walked < state_.size; walked++) {
    if (index >= state_.size) fail("a virtqueue of size %u names descriptor %u", state_.size, index);
    auto descriptor = memory_.load<Descriptor>(state_.descriptors + index * sizeof(Descriptor));
    if (descriptor.flags & kIndirect) fail("a virtqueue has an indirect descriptor, which was not offered");
    if (chain.from_guest.size() + chain.to_guest.size() + descriptor.length > kMaxChainBytes) {
      fail("a descriptor chain is over %lu bytes", kMaxChainBytes);
    }
    if (descriptor.flags & kDeviceWrites) {
      chain.to_guest.add(memory_.writable(descriptor.address, descriptor.length));
    } else {
      chain.from_guest.add(memory_.readable(descriptor.address, descriptor.length));
    }
    if (!(descriptor.flags & kNext)) return chain;
    index = descriptor.next;
  }
  fail("a descriptor chain loops");
}

void Queue::complete(const Chain& chain, uint32_t written) {
  uint64_t slot = state_.next_used++ % state_.size;
  memory_.store(state_.used + kRingAt + slot * sizeof(UsedElement), UsedElement{chain.head, written});
}

bool Queue::publish() {
  if (!state_.ready) return false;
  uint16_t added = state_.next_used - memory_.load<uint16_t>(state_.used + kIndexAt);
  if (added == 0) return false;
  std::atomic_thread_fence(std::memory_order_release);
  memory_.store(state_.used + kIndexAt, state_.next_used);
  // The index must be visible before the driver's wish is read, or each could wait for the other (2.7.7).
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (!has_event_index_) return !(memory_.load<uint16_t>(state_.available) & kQuiet);
  return static_cast<uint16_t>(state_.next_used - memory_.load<uint16_t>(used_event_address()) - 1) < added;
}

void Queue::notify_after(uint16_t count) {
  if (!state_.ready) return;
  if (!has_event_index_) {
    memory_.store<uint16_t>(state_.used, count == 0 ? kQuiet : 0);
    return std::atomic_thread_fence(std::memory_order_seq_cst);
  }
  // A driver that adds a chain meanwhile may have read the old wish. It can add a ring's worth at most.
  for (uint16_t tries = 0; tries <= state_.size; tries++) {
    uint16_t index = memory_.load<uint16_t>(state_.available + kIndexAt);
    memory_.store<uint16_t>(available_event_address(), count == 0 ? index - 0x8000 : index + count - 1);
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (memory_.load<uint16_t>(state_.available + kIndexAt) == index) return;
  }
}

}  // namespace forkd
