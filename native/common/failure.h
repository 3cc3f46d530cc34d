#pragma once

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <string>

namespace forkd {

// What went wrong, in words that can be shown to the user. `code` is an errno, or 0.
struct Failure : std::runtime_error {
  explicit Failure(const std::string& message, int code = 0) : std::runtime_error(message), code(code) {}
  int code;
};

[[noreturn, gnu::format(printf, 1, 2)]] inline void fail(const char* format, ...) {
  char message[512];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  throw Failure(message);
}

[[noreturn]] inline void fail_errno(std::string_view call) {
  int code = errno;
  throw Failure(std::string(call) + ": " + strerror(code), code);
}

// Passes a system call's result through, or throws with the call's name and errno.
template <typename Result>
Result check(Result result, std::string_view call) {
  if (result < 0) fail_errno(call);
  return result;
}

template <typename Call>
auto retry_on_signal(Call call) {
  for (;;) {
    auto result = call();
    if (result >= 0 || errno != EINTR) return result;
  }
}

}  // namespace forkd
