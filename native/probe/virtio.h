#pragma once

#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>

#include <initializer_list>

#include "common/layout.h"

// The probe's virtio driver: polled, with one request at a time in each queue.
namespace forkd::probe {

template <typename T>
volatile T& at(uint64_t address) {
  return *reinterpret_cast<volatile T*>(address);
}

inline void barrier() { asm volatile("" ::: "memory"); }

inline volatile uint32_t& device_register(uint32_t slot, uint32_t offset) {
  return at<uint32_t>(layout::virtio_address(slot) + offset);
}

struct Descriptor {
  static constexpr uint16_t kNext = 1, kDeviceWrites = 2;
  const volatile void* address;
  uint32_t length;
  uint16_t flags = 0;
  uint16_t next = 0;
};

struct Queue {
  static constexpr uint16_t kSize = 4, kQuiet = 1;

  void attach(uint32_t device, uint32_t queue) {
    slot = device;
    index = queue;
    available.flags = kQuiet;
    device_register(slot, VIRTIO_MMIO_QUEUE_SEL) = index;
    device_register(slot, VIRTIO_MMIO_QUEUE_NUM) = kSize;
    device_register(slot, VIRTIO_MMIO_QUEUE_DESC_LOW) = reinterpret_cast<uintptr_t>(descriptors);
    device_register(slot, VIRTIO_MMIO_QUEUE_AVAIL_LOW) = reinterpret_cast<uintptr_t>(&available);
    device_register(slot, VIRTIO_MMIO_QUEUE_USED_LOW) = reinterpret_cast<uintptr_t>(&used);
    device_register(slot, VIRTIO_MMIO_QUEUE_READY) = 1;
  }

  void offer(std::initializer_list<Descriptor> chain) {
    uint16_t count = 0;
    for (Descriptor part : chain) {
      if (count + 1u < chain.size()) part.flags |= Descriptor::kNext, part.next = count + 1;
      descriptors[count++] = part;
    }
    barrier();
    available.index = available.index + 1;
    asm volatile("lock orl $0, (%%rsp)" ::: "memory");
    if (!(used.flags & kQuiet)) device_register(slot, VIRTIO_MMIO_QUEUE_NOTIFY) = index;
    barrier();
  }

  bool is_done() const { return used.index == available.index; }
  uint32_t written() const { return used.ring[(used.index + kSize - 1) % kSize].written; }

  alignas(16) Descriptor descriptors[kSize];
  // Every chain starts at descriptor 0, so this ring stays zero.
  volatile struct { uint16_t flags, index, ring[kSize + 1]; } available;
  volatile struct {
    uint16_t flags, index;
    struct {
      uint32_t head, written;
    } ring[kSize + 1];
  } used;
  uint32_t slot, index;
};

inline void start_device(uint32_t slot, std::initializer_list<Queue*> queues) {
  constexpr uint32_t kFound = VIRTIO_CONFIG_S_ACKNOWLEDGE | VIRTIO_CONFIG_S_DRIVER;
  device_register(slot, VIRTIO_MMIO_STATUS) = kFound;
  device_register(slot, VIRTIO_MMIO_DRIVER_FEATURES_SEL) = 1;
  device_register(slot, VIRTIO_MMIO_DRIVER_FEATURES) = 1 << (VIRTIO_F_VERSION_1 - 32);
  device_register(slot, VIRTIO_MMIO_STATUS) = kFound | VIRTIO_CONFIG_S_FEATURES_OK;
  uint32_t index = 0;
  for (Queue* queue : queues) queue->attach(slot, index++);
  device_register(slot, VIRTIO_MMIO_STATUS) =
      kFound | VIRTIO_CONFIG_S_FEATURES_OK | VIRTIO_CONFIG_S_DRIVER_OK;
}

}  // namespace forkd::probe
