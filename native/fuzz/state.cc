// A hostile snapshot: the input edits a sound vmstate, which is then loaded, and its devices used.
#include "vmm/machine/state.h"

#include <fuzzer/FuzzedDataProvider.h>

#include "common/wire.h"
#include "fuzz/rig.h"

namespace forkd::fuzz {
namespace {

Host make_host() {
  Host host;
  for (uint32_t leaf : {0u, 1u, 4u, 7u, 0xdu, 0x8000'0001u})
    host.cpuid.push_back({leaf, 0, 0, ~0u, ~0u, ~0u, ~0u, {}});
  host.msrs = {{0x10, 0, 0}, {0x277, 0, 0}};
  host.xsave_size = 4096;
  return host;
}

std::string sound_state(const Host& host) {
  MachineState state;
  state.cpuid = guest_cpuid(host.cpuid, false, 1, layout::kMinMemory);
  state.vcpus.emplace_back().msrs = host.msrs;
  for (VirtioState& device : state.board.virtio) {
    device.status = 0xf;
    // Where load() puts the input, so that it is the rings' content too.
    device.queues.fill({0x40, 0, 0x1000, 4, 1, 0, 0});
  }
  return encode_state(state);
}

void load(FuzzedDataProvider& input) {
  static const Host host = make_host();
  static const std::string sound = sound_state(host);
  std::string bytes = sound;
  while (input.ConsumeBool()) {
    size_t at = input.ConsumeIntegralInRange<size_t>(0, bytes.size());
    std::string patch = input.ConsumeRandomLengthString(16);
    bytes.replace(at, input.ConsumeBool() ? patch.size() : input.ConsumeIntegral<uint8_t>(), patch);
  }
  MachineState state = decode_state(bytes, host);
  cpu_features(cpuid_for_vcpu(state.cpuid, 0));
  Rig rig;
  input.ConsumeData(rig.memory.base(), input.ConsumeIntegral<uint8_t>());
  rig.board.restore(state.board);
  rig.board.start_generation();
  rig.board.channel.send("resume");
  rig.notify_every_queue();

  // The rest describes an overlay, as the runtime passes it on from a link's index.
  ImageSpec spec = Reader(input.ConsumeRemainingBytesAsString()).next<ImageSpec>();
  spec.size = layout::kMinMemory;
  GuestMemory patched(Image(spec, empty_file(spec.size), empty_file(1 << 16)));
}

}  // namespace
}  // namespace forkd::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, size);
  try {
    forkd::fuzz::load(input);
  } catch (const forkd::Failure&) {
    // The snapshot is refused, as it should be.
  }
  return 0;
}
