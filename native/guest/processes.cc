#include "guest/processes.h"

#include <dirent.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include <algorithm>

#include "common/agent_protocol.h"
#include "common/wire.h"

namespace forkd {
namespace {

using agent::Message;

constexpr char kEnded[] = "the process has ended";
constexpr uint32_t kControlOutput = 2;
constexpr size_t kReadSize = 64 << 10;
// Enough to empty a terminal, or a pipe grown to 1 MiB. The bound keeps a busy writer from holding us.
constexpr int kMaxDrainReads = 32;

// A shell with job control, or a program such as `timeout`, puts its children in groups of their own.
void signal_session(pid_t session, int number) {
  kill(-session, number);
  DIR* processes = opendir("/proc");
  if (!processes) return;
  while (dirent* entry = readdir(processes)) {
    pid_t pid = atoi(entry->d_name);
    if (pid > 1 && getsid(pid) == session && getpgid(pid) != session) kill(pid, number);
  }
  closedir(processes);
}

}  // namespace

bool Processes::is_running(uint32_t handle) const {
  auto found = all_.find(handle);
  return found != all_.end() && !found->second.has_exited;
}

Processes::Process& Processes::find(uint32_t handle) {
  if (!is_running(handle)) throw Failure(kEnded, ESRCH);
  return all_.at(handle);
}

pid_t Processes::start(uint32_t handle, const SpawnRequest& request) {
  if (is_running(handle)) throw Failure("the handle is in use", EEXIST);
  return all_.insert_or_assign(handle, Process{spawn(request), {}}).first->second.pid;
}

void Processes::send_input(uint32_t handle, uint32_t request, std::string_view bytes) {
  // Every fork is asked about interpreters that it may not have, and unwinding would touch many pages.
  if (!is_running(handle)) return host_.queue(Message::kError, request, encode(ESRCH).append(kEnded));
  Process& process = find(handle);
  if (!process.input || process.closes_input) throw Failure("the process's input is closed", EPIPE);
  process.inputs.push_back({request, std::string(bytes)});
  write_input(process);
}

void Processes::close_input(uint32_t handle) {
  Process& process = find(handle);
  process.closes_input = true;
  write_input(process);
}

void Processes::write_input(Process& process) {
  for (; !process.inputs.empty(); process.inputs.pop_front()) {
    auto& [request, bytes] = process.inputs.front();
    ssize_t count = write(process.input.get(), bytes.data(), bytes.size());
    if (count < 0 && errno == EAGAIN) return;
    if (count >= 0 && !bytes.erase(0, count).empty()) return;
    if (request == 0) continue;
    if (count < 0) {
      host_.queue(Message::kError, request, encode(EPIPE).append("the process's input is closed"));
    } else {
      host_.queue(Message::kDone, request);
    }
  }
  if (process.closes_input) process.input = {};
}

void Processes::send_signal(uint32_t handle, int number, bool to_session) {
  pid_t pid = find(handle).pid;
  if (to_session) return signal_session(pid, number);
  check(kill(pid, number), "kill");
}

void Processes::resize(uint32_t handle, uint16_t columns, uint16_t rows) {
  winsize size{rows, columns, 0, 0};
  check(ioctl(find(handle).outputs[0].get(), TIOCSWINSZ, &size), "resize the terminal");
}

void Processes::throttle(uint32_t handle, bool throttled) { find(handle).is_throttled = throttled; }

void Processes::forget_requests() {
  for (auto& [handle, process] : all_) {
    process.is_throttled = false;
    for (Input& input : process.inputs) input.request = 0;
  }
}

void Processes::add_waits(std::vector<pollfd>& waits) const {
  for (const auto& [handle, process] : all_) {
    waits.push_back({process.inputs.empty() ? -1 : process.input.get(), POLLOUT, 0});
    for (const Fd& output : process.outputs)
      waits.push_back({process.is_throttled ? -1 : output.get(), POLLIN, 0});
  }
}

void Processes::serve(const pollfd* waits) {
  for (auto& [handle, process] : all_) {
    if (waits++->revents) write_input(process);
    for (uint32_t output = 0; output < process.outputs.size(); output++) {
      if (!waits++->revents) continue;
      // What an interpreter printed comes before its answer.
      if (output == kControlOutput) drain(handle, process, 0), drain(handle, process, 1);
      forward(handle, process, output);
    }
  }
  std::erase_if(all_, [](const auto& entry) {
    return entry.second.has_exited && std::ranges::none_of(entry.second.outputs, &Fd::operator bool);
  });
}

// Returns whether there may be more to read.
bool Processes::forward(uint32_t handle, Process& process, uint32_t output) {
  Fd& fd = process.outputs[output];
  if (!fd) return false;
  char buffer[kReadSize];
  ssize_t count = read(fd.get(), buffer, sizeof buffer);
  if (count == 0 || (count < 0 && errno != EAGAIN)) fd = {};
  if (count <= 0) return false;
  // What the program left running may go on writing. That is read, so that it lives, and dropped.
  if (!process.has_exited) host_.queue(Message::kOutput, handle, encode(output + 1).append(buffer, count));
  return true;
}

void Processes::drain(uint32_t handle, Process& process, uint32_t output) {
  for (int reads = 0; reads < kMaxDrainReads && forward(handle, process, output); reads++) continue;
}

void Processes::reap() {
  int status;
  for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
    for (auto& [handle, process] : all_) {
      if (process.pid != pid || process.has_exited) continue;
      for (uint32_t output = 0; output < process.outputs.size(); output++) drain(handle, process, output);
      process.has_exited = process.closes_input = true;
      process.is_throttled = false;
      process.input = {};
      write_input(process);
      host_.queue(Message::kExit, handle,
                  encode(WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status)));
    }
  }
}

}  // namespace forkd
