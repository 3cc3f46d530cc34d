#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/fd.h"
#include "common/frame.h"

namespace forkd {

struct Frame {
  uint32_t type;
  uint32_t id;
  std::string_view payload;  // valid until the next receive()
};

// Frames over a byte stream. Over a Unix socket, a frame can carry descriptors.
class Connection {
 public:
  // Descriptors are taken only from a trusted peer; the kernel closes those that any other sends.
  enum class Kind { kSocket, kTrustedSocket, kStream };

  // Frames longer than `max_payload` make next() throw. A kStream descriptor must be non-blocking.
  Connection(Fd fd, Kind kind, size_t max_payload)
      : fd_(std::move(fd)), kind_(kind), max_payload_(max_payload) {}

  int fd() const { return fd_.get(); }
  // Whether the peer has gone. Frames that it sent before can still be taken.
  bool closed() const { return closed_; }
  size_t unsent() const { return unsent_; }

  template <typename Type>
  void queue(Type type, uint32_t id, std::string_view payload = {}, std::vector<Fd> fds = {}) {
    queue_frame({static_cast<uint32_t>(payload.size()), static_cast<uint32_t>(type), id}, payload,
                std::move(fds));
  }
  // Writes what the descriptor takes without blocking. Returns whether that was any byte.
  bool flush();
  void flush_blocking();

  // Reads once, without blocking. Returns whether any byte came.
  bool receive();
  void wait_readable() const;
  std::optional<Frame> next();
  // Descriptors arrive no later than their frame, in the order sent.
  Fd take_fd();

 private:
  struct Chunk {
    std::string bytes;
    std::vector<Fd> fds;
    size_t sent = 0;
  };

  void queue_frame(FrameHeader header, std::string_view payload, std::vector<Fd> fds);
  ssize_t send_chunk(Chunk& chunk);
  ssize_t receive_into(char* buffer, size_t size);

  Fd fd_;
  Kind kind_;
  size_t max_payload_;
  bool closed_ = false;
  std::deque<Chunk> outgoing_;
  size_t unsent_ = 0;
  std::string incoming_;
  size_t consumed_ = 0;
  std::vector<Fd> received_fds_;
};

std::pair<Fd, Fd> socket_pair();

}  // namespace forkd
