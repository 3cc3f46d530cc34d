#include "vmm/capture.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include <chrono>

#include "common/wire.h"
#include "vmm/sandbox.h"

namespace forkd {

using layout::kPageSize;

// In memory that the writer shares with the child.
struct Capture::Outcome {
  Trailer trailer;
  char error[512];
};

namespace {

class PageWriter {
 public:
  explicit PageWriter(int fd) : fd_(fd) {}

  // Room for one more page, which commit() keeps.
  uint8_t* next() { return buffer_.get() + filled_; }
  void commit() {
    filled_ += kPageSize;
    if (filled_ == kBufferSize) flush();
  }
  void flush() {
    write_at(fd_, buffer_.get(), filled_, flushed_);
    flushed_ += std::exchange(filled_, 0);
  }
  uint64_t size() const { return flushed_ + filled_; }

 private:
  static constexpr size_t kBufferSize = 1 << 20;

  int fd_;
  std::unique_ptr<uint8_t, void (*)(void*)> buffer_{
      static_cast<uint8_t*>(aligned_alloc(kPageSize, kBufferSize)), free};
  size_t filled_ = 0;
  uint64_t flushed_ = 0;
};

struct Changes {
  std::vector<PageRun> stored, zeros;
  void fields(auto& io) { io(stored, zeros); }
};

bool is_zero(const uint8_t* page) {
  const auto* words = reinterpret_cast<const uint64_t*>(page);
  for (size_t i = 0; i < kPageSize / 8; i += 8) {
    uint64_t any = 0;
    for (size_t j = 0; j < 8; j++) any |= words[i + j];
    if (any != 0) return false;
  }
  return true;
}

// `load(page, room)` returns the page's bytes, and may use `room` for them.
Changes write_changes(PageWriter& out, const Bitmap& changed, auto load) {
  Changes changes;
  changed.for_each([&](uint32_t page) {
    const uint8_t* bytes = load(page, out.next());
    bool is_stored = !is_zero(bytes);
    if (is_stored) {
      if (bytes != out.next()) memcpy(out.next(), bytes, kPageSize);
      out.commit();
    }
    std::vector<PageRun>& runs = is_stored ? changes.stored : changes.zeros;
    if (runs.empty() || runs.back().first + runs.back().count != page) runs.push_back({page, 0});
    runs.back().count++;
  });
  return changes;
}

Capture::Trailer write_capture(const Machine& machine, const MachineState& state, int fd) {
  PageWriter out(fd);
  Changes memory = write_changes(out, machine.memory.changes.sealed, [&](uint64_t page, uint8_t*) {
    return machine.memory.base() + page * kPageSize;
  });
  Changes disk = write_changes(out, machine.disk.changes.sealed, [&](uint64_t page, uint8_t* room) {
    machine.disk.read(page * kPageSize, {room, kPageSize});
    return room;
  });
  std::string bytes = encode(encode_state(state), memory, disk);
  Capture::Trailer trailer{out.size(), bytes.size()};
  for (size_t at = 0; at < bytes.size(); at += kPageSize) {
    memset(out.next(), 0, kPageSize);
    bytes.copy(reinterpret_cast<char*>(out.next()), kPageSize, at);
    out.commit();
  }
  out.flush();
  return trailer;
}

}  // namespace

Capture::Capture(Machine& machine, Fd file, int private_fd) {
  outcome_ = static_cast<Outcome*>(
      mmap(nullptr, sizeof(Outcome), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  if (outcome_ == MAP_FAILED) fail_errno("mmap");
  pid_t child = getpid();
  auto paused_at = std::chrono::steady_clock::now();
  machine.pause();
  MachineState state;
  try {
    state = machine.seal();
    writer_ = check(fork(), "fork the capture's writer");
  } catch (const Failure&) {
    machine.unseal(false);
    machine.resume();
    munmap(outcome_, sizeof(Outcome));
    throw;
  }
  if (writer_ > 0) {
    machine.resume();
    pause_us_ = (std::chrono::steady_clock::now() - paused_at) / std::chrono::microseconds(1);
    return;
  }

  try {
    die_with_parent(child);
    close(private_fd);
    outcome_->trailer = write_capture(machine, state, file.get());
    _exit(0);
  } catch (const std::exception& error) {
    snprintf(outcome_->error, sizeof outcome_->error, "%s", error.what());
    _exit(1);
  }
}

Capture::~Capture() { munmap(outcome_, sizeof(Outcome)); }

std::optional<Capture::Trailer> Capture::poll() {
  int status;
  if (check(waitpid(writer_, &status, WNOHANG), "waitpid") == 0) return std::nullopt;
  if (WIFSIGNALED(status)) fail("the capture's writer was ended by signal %d", WTERMSIG(status));
  if (WEXITSTATUS(status) != 0) fail("%s", outcome_->error);
  return outcome_->trailer;
}

}  // namespace forkd
