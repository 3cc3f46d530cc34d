#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cstdint>
#include <string>
#include <utility>

#include "common/failure.h"

namespace forkd {

// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd() {
    if (fd_ >= 0) close(fd_);
  }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  Fd duplicate() const { return Fd(check(fcntl(fd_, F_DUPFD_CLOEXEC, 0), "dup")); }

 private:
  int fd_ = -1;
};

inline Fd open_file(const std::string& path, int flags, mode_t mode = 0) {
  return Fd(check(open(path.c_str(), flags | O_CLOEXEC, mode), "open " + path));
}

inline void read_at(int fd, void* to, size_t size, uint64_t offset) {
  for (size_t done = 0; done < size;) {
    auto call = [&] { return pread(fd, static_cast<char*>(to) + done, size - done, offset + done); };
    ssize_t count = check(retry_on_signal(call), "pread");
    if (count == 0) fail("a file ends at byte %lu, before its stated size", offset + done);
    done += count;
  }
}

inline void write_at(int fd, const void* from, size_t size, uint64_t offset) {
  for (size_t done = 0; done < size;) {
    auto call = [&] { return pwrite(fd, static_cast<const char*>(from) + done, size - done, offset + done); };
    done += check(retry_on_signal(call), "pwrite");
  }
}

inline std::string read_text(const std::string& path) {
  Fd file = open_file(path, O_RDONLY);
  std::string text;
  char chunk[4096];
  while (ssize_t count = check(read(file.get(), chunk, sizeof chunk), "read " + path))
    text.append(chunk, count);
  return text;
}

inline void write_text(const std::string& path, std::string_view text) {
  check(write(open_file(path, O_WRONLY).get(), text.data(), text.size()), "write " + path);
}

}  // namespace forkd
