// A hostile child: the input is what it sends the supervisor, agent's replies and all, in pieces of any size.
#include <fuzzer/FuzzedDataProvider.h>
#include <sys/socket.h>

#include "common/connection.h"
#include "common/wire.h"
#include "vmm/protocol.h"

namespace forkd::fuzz {
namespace {

constexpr size_t kMaxPayload = 1024;

// Whatever decodes must encode to the same bytes.
template <typename T>
void check_round_trip(std::string_view payload) {
  if (encode(decode<T>(payload)) != payload) abort();
}

void relay(FuzzedDataProvider& input) {
  auto [child, ours] = socket_pair();
  Connection connection(std::move(ours), Connection::Kind::kSocket, kMaxPayload);
  std::string sent, relayed;
  while (input.remaining_bytes() > 0) {
    std::string piece = input.ConsumeRandomLengthString();
    check(send(child.get(), piece.data(), piece.size(), 0), "send");
    sent += piece;
    while (connection.receive()) continue;
    while (std::optional<Frame> frame = connection.next()) {
      relayed +=
          encode(static_cast<uint32_t>(frame->payload.size()), frame->type, frame->id).append(frame->payload);
      if (!sent.starts_with(relayed)) abort();
      if (frame->type == 1) check_round_trip<pid_t>(frame->payload);
      if (frame->type == 2) check_round_trip<CpuDescription>(frame->payload);
      if (frame->type == 3) check_round_trip<ZygoteSpec>(frame->payload);
    }
    if (sent.size() - relayed.size() >= sizeof(FrameHeader) + kMaxPayload) abort();
  }
}

}  // namespace
}  // namespace forkd::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, size);
  try {
    forkd::fuzz::relay(input);
  } catch (const forkd::Failure&) {
    // The child is stopped, as it should be.
  }
  return 0;
}
