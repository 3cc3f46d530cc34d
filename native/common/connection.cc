#include "common/connection.h"

#include <poll.h>
#include <sys/socket.h>

namespace forkd {
namespace {

constexpr size_t kMaxFds = 8;
constexpr size_t kChunkSize = 64 << 10;

union FdControl {
  cmsghdr header;
  char space[CMSG_SPACE(kMaxFds * sizeof(int))];
};

void wait_for(int fd, short event) {
  pollfd wanted{fd, event, 0};
  // A signal ends the wait too, and the caller looks again.
  if (poll(&wanted, 1, -1) < 0 && errno != EINTR) fail_errno("poll");
}

}  // namespace

void Connection::queue_frame(FrameHeader header, std::string_view payload, std::vector<Fd> fds) {
  if (fds.size() > kMaxFds) fail("a frame carries %zu descriptors; the limit is %zu", fds.size(), kMaxFds);
  if (outgoing_.empty() || !fds.empty() || outgoing_.back().bytes.size() >= kChunkSize) {
    outgoing_.push_back({{}, std::move(fds)});
  }
  outgoing_.back().bytes.append(reinterpret_cast<const char*>(&header), sizeof header).append(payload);
  unsent_ += sizeof header + payload.size();
}

ssize_t Connection::send_chunk(Chunk& chunk) {
  iovec data{chunk.bytes.data() + chunk.sent, chunk.bytes.size() - chunk.sent};
  if (kind_ == Kind::kStream) return write(fd(), data.iov_base, data.iov_len);
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  FdControl control{};
  if (size_t size = chunk.fds.size() * sizeof(int)) {
    control.header.cmsg_len = CMSG_LEN(size);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    for (size_t i = 0; i < chunk.fds.size(); i++) {
      int passed = chunk.fds[i].get();
      memcpy(control.space + CMSG_LEN(i * sizeof passed), &passed, sizeof passed);
    }
    message.msg_control = &control;
    message.msg_controllen = CMSG_SPACE(size);
  }
  return sendmsg(fd(), &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool Connection::flush() {
  size_t before = unsent_;
  while (!outgoing_.empty()) {
    Chunk& chunk = outgoing_.front();
    ssize_t count = retry_on_signal([&] { return send_chunk(chunk); });
    if (count < 0 && errno == EAGAIN) break;
    if (count < 0 && (errno == EPIPE || errno == ECONNRESET)) {
      // The reading side reports the end, after the peer's last words.
      outgoing_.clear();
      unsent_ = 0;
      break;
    }
    chunk.sent += check(count, "send");
    unsent_ -= count;
    chunk.fds.clear();
    if (chunk.sent == chunk.bytes.size()) outgoing_.pop_front();
  }
  return unsent_ != before;
}

void Connection::flush_blocking() {
  for (flush(); unsent_ > 0; flush()) wait_for(fd(), POLLOUT);
}

ssize_t Connection::receive_into(char* buffer, size_t size) {
  if (kind_ == Kind::kStream) return read(fd(), buffer, size);
  iovec data{buffer, size};
  FdControl control{};
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  if (kind_ == Kind::kTrustedSocket) {
    message.msg_control = &control;
    message.msg_controllen = sizeof control;
  }
  ssize_t count = recvmsg(fd(), &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (count <= 0 || message.msg_controllen == 0) return count;
  for (size_t at = CMSG_LEN(0); at < control.header.cmsg_len; at += sizeof(int)) {
    int passed;
    memcpy(&passed, control.space + at, sizeof passed);
    received_fds_.emplace_back(passed);
  }
  return count;
}

bool Connection::receive() {
  incoming_.erase(0, std::exchange(consumed_, 0));
  // Left uninitialised, so that a short message touches only one page of it.
  char buffer[kChunkSize];
  ssize_t count = retry_on_signal([&] { return receive_into(buffer, sizeof buffer); });
  if (count < 0 && errno == EAGAIN) return false;
  if (count == 0 || (count < 0 && errno == ECONNRESET)) {
    closed_ = true;
    return false;
  }
  incoming_.append(buffer, check(count, "receive"));
  return true;
}

void Connection::wait_readable() const { wait_for(fd(), POLLIN); }

std::optional<Frame> Connection::next() {
  std::string_view rest = std::string_view(incoming_).substr(consumed_);
  FrameHeader header;
  if (rest.size() < sizeof header) return std::nullopt;
  memcpy(&header, rest.data(), sizeof header);
  if (header.length > max_payload_)
    fail("a message has %u bytes; the limit is %zu", header.length, max_payload_);
  if (rest.size() - sizeof header < header.length) return std::nullopt;
  consumed_ += sizeof header + header.length;
  return Frame{header.type, header.id, rest.substr(sizeof header, header.length)};
}

Fd Connection::take_fd() {
  if (received_fds_.empty()) fail("a descriptor did not arrive; the limit on open files may be too low");
  Fd first = std::move(received_fds_.front());
  received_fds_.erase(received_fds_.begin());
  return first;
}

std::pair<Fd, Fd> socket_pair() {
  int ends[2];
  check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), "socketpair");
  return {Fd(ends[0]), Fd(ends[1])};
}

}  // namespace forkd
