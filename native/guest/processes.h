#pragma once

#include <poll.h>

#include <list>
#include <map>

#include "common/connection.h"
#include "guest/spawn.h"

namespace forkd {

// The programs that the runtime started, by the handles that it gave them. They outlast snapshots.
// Methods throw ESRCH for a handle that is not in use.
class Processes {
 public:
  explicit Processes(Connection& host) : host_(host) {}

  uint32_t highest_handle() const { return all_.empty() ? 0 : all_.rbegin()->first; }
  pid_t start(uint32_t handle, const SpawnRequest& request);
  // Answers `request` itself, once the program has room for all of `bytes`.
  void send_input(uint32_t handle, uint32_t request, std::string_view bytes);
  void close_input(uint32_t handle);
  void send_signal(uint32_t handle, int number, bool to_session);
  void resize(uint32_t handle, uint16_t columns, uint16_t rows);
  // A throttled program's output is left in its pipes, which in the end stops it.
  void throttle(uint32_t handle, bool throttled);
  // In a fork, nobody waits for answers to the source's requests, and nobody would lift its throttles.
  void forget_requests();

  // Appends what to wait for; serve() takes the same entries back, before any other call.
  void add_waits(std::vector<pollfd>& waits) const;
  void serve(const pollfd* waits);
  // Reaps all that have ended, orphans too.
  void reap();

 private:
  struct Input {
    // 0 if nobody waits for the answer.
    uint32_t request;
    std::string bytes;
  };
  struct Process : Spawned {
    std::list<Input> inputs;
    bool closes_input = false;
    bool is_throttled = false;
    bool has_exited = false;
  };

  bool is_running(uint32_t handle) const;
  Process& find(uint32_t handle);
  void write_input(Process& process);
  bool forward(uint32_t handle, Process& process, uint32_t output);
  void drain(uint32_t handle, Process& process, uint32_t output);

  Connection& host_;
  std::map<uint32_t, Process> all_;
};

}  // namespace forkd
