#pragma once

#include <optional>

#include "vmm/machine/guest_memory.h"

// Split virtqueues (virtio 1.2, section 2.7). All that the guest wrote is checked where it is used, and
// a guest that breaks the rules is stopped: every function here throws for it.
namespace forkd {

constexpr uint16_t kMaxQueueSize = 256;

struct QueueState {
  uint64_t descriptors = 0;
  uint64_t available = 0;
  uint64_t used = 0;
  uint16_t size = kMaxQueueSize;
  uint16_t ready = 0;
  uint16_t next_available = 0;
  uint16_t next_used = 0;
};

// One direction of a descriptor chain, as a run of bytes that is used up from the front.
template <typename Byte>
class Buffers {
 public:
  void add(std::span<Byte> part) {
    parts_.push_back(part);
    size_ += part.size();
  }
  uint64_t size() const { return size_; }

  // Calls `use(span)` on the next `length` bytes, piece by piece.
  void consume(uint64_t length, auto use) {
    if (length > size_) fail("a virtio request lacks %lu bytes", length - size_);
    while (length > 0) {
      std::span<Byte>& part = parts_[next_];
      std::span<Byte> piece = part.first(std::min(length, part.size()));
      part = part.subspan(piece.size());
      if (part.empty()) next_++;
      length -= piece.size();
      size_ -= piece.size();
      use(piece);
    }
  }

 private:
  std::vector<std::span<Byte>> parts_;
  size_t next_ = 0;
  uint64_t size_ = 0;
};

struct Chain {
  uint16_t head = 0;
  Buffers<const uint8_t> from_guest;
  Buffers<uint8_t> to_guest;

  void read(void* to, size_t length);
  template <typename T>
  T read() {
    T value;
    read(&value, sizeof value);
    return value;
  }
  // Writes as much as fits, and returns how much that was.
  size_t write(std::string_view bytes);
};

// A view of a queue in guest memory.
class Queue {
 public:
  Queue(QueueState& state, GuestMemory& memory, bool has_event_index)
      : state_(state), memory_(memory), has_event_index_(has_event_index) {}

  // Checks a queue that the driver enables, or that comes from a snapshot.
  void validate() const;
  uint16_t size() const { return state_.size; }

  std::optional<Chain> pop();
  // Puts back the last `count` chains that were popped.
  void unpop(uint16_t count) { state_.next_available -= count; }
  // The guest sees completed chains at publish(), which says whether it wants an interrupt for them.
  void complete(const Chain& chain, uint32_t written);
  bool publish();
  // Asks to be notified once the driver has added `count` more chains, or with 0 not at all. Each
  // notification costs the guest an exit. Without event indexes, any count but 0 means 1.
  void notify_after(uint16_t count);

 private:
  uint64_t used_event_address() const;
  uint64_t available_event_address() const;

  QueueState& state_;
  GuestMemory& memory_;
  bool has_event_index_;
};

}  // namespace forkd
