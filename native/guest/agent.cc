#include "guest/agent.h"

#include <sys/stat.h>

#include <csignal>

#include "common/child_exits.h"
#include "common/linux_init.h"
#include "guest/files.h"
#include "guest/network.h"
#include "guest/processes.h"
#include "guest/renew.h"
#include "guest/spare_mounts.h"

namespace forkd {
namespace {

using agent::Message;

class Agent {
 public:
  [[noreturn]] void run() {
    host_.queue(Message::kBooted, 0, encode(agent::kVersion));
    std::vector<pollfd> waits;
    for (;;) {
      host_.flush_blocking();
      waits = {{host_.fd(), POLLIN, 0}};
      if (!is_quiet_) {
        waits.push_back({exits_.get(), POLLIN, 0});
        processes_.add_waits(waits);
      }
      if (poll(waits.data(), waits.size(), -1) < 0) continue;
      if (!is_quiet_) {
        processes_.serve(waits.data() + 2);
        if (waits[1].revents) reap();
      }
      if (waits[0].revents) serve_host();
    }
  }

 private:
  void reap() {
    drain_child_exits(exits_);
    processes_.reap();
  }

  void serve_host() {
    // The port gives a page a read. The bound lets programs' output through during a long upload.
    for (int reads = 0; reads < 64 && host_.receive(); reads++) continue;
    while (std::optional<Frame> frame = host_.next()) {
      try {
        Reader request(frame->payload);
        auto answer = serve(static_cast<Message>(frame->type), frame->id, request);
        if (answer) host_.queue(Message::kDone, frame->id, *answer);
      } catch (const Failure& failure) {
        host_.queue(Message::kError, frame->id, encode(failure.code).append(failure.what()));
      }
    }
  }

  // Returns the answer, unless it comes later.
  std::optional<std::string> serve(Message type, uint32_t id, Reader& request) {
    switch (type) {
      case Message::kResume:
        is_quiet_ = false;
        renewer_.renew(request.rest());
        connections_.reset_all();
        processes_.forget_requests();
        files_.close_all();
        return encode(processes_.highest_handle());
      case Message::kQuiesce:
        if (request.next<uint32_t>()) sync();
        is_quiet_ = true;
        return "";
      case Message::kContinue:
        is_quiet_ = false;
        return "";
      case Message::kPing:
        return "";
      case Message::kAttachVolume: {
        auto path = request.next<std::string>();
        auto is_read_only = request.next<uint32_t>();
        spare_mounts_.attach(path, is_read_only, request.next<uint64_t>());
        return "";
      }
      case Message::kSpawn:
      case Message::kInput:
      case Message::kCloseInput:
      case Message::kSignal:
      case Message::kResize:
      case Message::kThrottle:
        return serve_process(type, id, request.next<uint32_t>(), request);
      default:
        return files_.serve(type, request);
    }
  }

  std::optional<std::string> serve_process(Message type, uint32_t id, uint32_t handle, Reader& request) {
    if (type == Message::kSpawn) return encode(processes_.start(handle, request.next<SpawnRequest>()));
    if (type == Message::kInput) {
      processes_.send_input(handle, id, request.rest());
      return std::nullopt;
    }
    if (type == Message::kCloseInput) processes_.close_input(handle);
    if (type == Message::kThrottle) processes_.throttle(handle, request.next<uint32_t>());
    if (type == Message::kSignal || type == Message::kResize) {
      uint32_t first, second;
      request(first, second);
      type == Message::kSignal ? processes_.send_signal(handle, first, second)
                               : processes_.resize(handle, first, second);
    }
    return "";
  }

  Connection host_{open_channel_port(), Connection::Kind::kStream, agent::kMaxPayload};
  Fd exits_ = watch_child_exits();
  Renewer renewer_;
  ConnectionResetter connections_;
  Processes processes_{host_};
  Files files_;
  SpareMounts spare_mounts_;
  // From kQuiesce until kResume or kContinue nothing is sent, so a capture never cuts a message in two.
  bool is_quiet_ = false;
};

}  // namespace

void run_agent() {
  signal(SIGPIPE, SIG_IGN);
  umask(0);
  Agent().run();
}

}  // namespace forkd
