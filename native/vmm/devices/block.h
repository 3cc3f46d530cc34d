#pragma once

#include "vmm/devices/virtio_mmio.h"
#include "vmm/machine/disk.h"

namespace forkd {

// virtio-blk (virtio 1.2, section 5.2). It has no cache to flush: a child's disk ends with the child.
class BlockDevice : public VirtioDevice {
 public:
  BlockDevice(Wiring wiring, Disk& disk);

 private:
  std::string config() const override;
  void on_notify(uint32_t queue) override;
  uint8_t execute(Chain& request);

  Disk& disk_;
};

}  // namespace forkd
