#include "vmm/supervisor/supervisor.h"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <map>
#include <memory>
#include <unordered_set>

#include "common/child_exits.h"
#include "common/linux_init.h"
#include "common/wire.h"
#include "vmm/machine/kick.h"
#include "vmm/machine/state.h"
#include "vmm/supervisor/cgroup.h"
#include "vmm/supervisor/emulated_host.h"
#include "vmm/supervisor/files.h"
#include "vmm/supervisor/process.h"
#include "vmm/supervisor/worker.h"

namespace forkd {
namespace {

// Keys in epoll, beside the 32-bit ids of peers.
constexpr uint64_t kRuntimeKey = 1ull << 32, kExitsKey = kRuntimeKey + 1, kWorkerKey = kRuntimeKey + 2;
// Bytes that may wait for a child before its packets are dropped.
constexpr size_t kMaxUnsentPackets = 4 << 20;

// A zygote or a child.
struct Peer {
  Connection connection;
  // A child tells us its own; until then it is 0.
  pid_t pid = 0;
  bool awaits_room = false;
  bool is_doomed = false;
  bool has_unsignalled_news = false;
  std::shared_ptr<Cgroup> cgroup = nullptr;
};

// A peer that has been killed, and not yet reaped.
struct Dying {
  uint32_t id;
  std::shared_ptr<Cgroup> cgroup;
};

class Supervisor {
 public:
  Supervisor(Connection runtime, Place place) : runtime_(std::move(runtime)), place_(place) {
    watch(EPOLL_CTL_ADD, runtime_.fd(), kRuntimeKey, EPOLLIN);
    watch(EPOLL_CTL_ADD, exits_.get(), kExitsKey, EPOLLIN);
    watch(EPOLL_CTL_ADD, worker_.fd(), kWorkerKey, EPOLLIN);
  }

  // So that nothing of ours is left once the runtime sees us exit.
  ~Supervisor() {
    while (!peers_.empty()) end(peers_.begin()->first);
    worker_.finish();
    while (retry_on_signal([] { return wait(nullptr); }) > 0) continue;
  }

  void run() {
    runtime_.queue(Message::kStarted, 0);
    runtime_.flush_blocking();
    while (!runtime_.closed()) {
      epoll_event events[64];
      int count =
          check(retry_on_signal([&] { return epoll_wait(epoll_.get(), events, 64, -1); }), "epoll_wait");
      for (const epoll_event& event : std::span(events, count)) {
        if (event.data.u64 == kRuntimeKey) {
          serve_runtime();
        } else if (event.data.u64 == kExitsKey) {
          reap();
        } else if (event.data.u64 == kWorkerKey) {
          worker_.report();
        } else if (auto peer = peers_.find(event.data.u64); peer != peers_.end()) {
          serve_peer(peer->first, peer->second);
        }
      }
      // Blocking holds back guests that send faster than the runtime reads.
      runtime_.flush_blocking();
      if (may_have_strays_) may_have_strays_ = !reap_strays();
    }
  }

 private:
  void watch(int operation, int fd, uint64_t key, uint32_t events) {
    epoll_event event{events, {.u64 = key}};
    check(epoll_ctl(epoll_.get(), operation, fd, &event), "epoll_ctl");
  }

  void serve_runtime() {
    // The emulated host's port gives a page a read.
    const int most_reads = place_ == Place::kEmulatedHost ? 64 : 1;
    for (int reads = 0; reads < most_reads && runtime_.receive(); reads++) continue;
    while (std::optional<Frame> frame = runtime_.next()) {
      try {
        serve_request(*frame);
      } catch (const Failure& failure) {
        if (static_cast<Message>(frame->type) == Message::kCapture) {
          runtime_.queue(Message::kCaptureFailed, frame->id, failure.what());
        } else {
          report_and_end(frame->id, failure);
        }
      }
    }
  }

  void serve_request(const Frame& frame) {
    Reader payload(frame.payload);
    auto type = static_cast<Message>(frame.type);
    if (type == Message::kHello) return greet(frame.id, payload);
    if (type == Message::kStartZygote) return start_zygote(frame.id, payload);
    if (type == Message::kFork) return fork_child(frame.id, payload);
    if (type == Message::kSetClock) return set_clock(payload.next<timespec>());
    if (type == Message::kHoldGuests) return hold_guests(runtime_, frame.id);
    if (type == Message::kMemoryUse) return runtime_.queue(type, frame.id, read_text("/proc/meminfo"));
    if (type == Message::kUsage) return runtime_.queue(type, frame.id, usage_of(payload.next<uint32_t>()));

    // A peer that is gone has been reported, or soon will be.
    auto found = peers_.find(frame.id);
    if (found == peers_.end()) return;
    Peer& peer = found->second;
    if (type == Message::kKill) {
      peer.is_doomed = true;
      if (peer.pid > 0) end(frame.id);
      return;
    }
    if (type == Message::kPacket && peer.connection.unsent() > kMaxUnsentPackets) return;
    std::vector<Fd> fds;
    if (type == Message::kCapture) fds.push_back(open_for_capture(std::string(frame.payload)));
    if (peer.cgroup && (type == Message::kCapture || type == Message::kEndCapture)) {
      peer.cgroup->allow_capture(type == Message::kCapture);
    }
    peer.connection.queue(type, 0, frame.payload, std::move(fds));
    peer.has_unsignalled_news = peer.pid == 0;
    flush(frame.id, peer);
  }

  // Both files cost the same however much memory the child has. Empty for a child that is gone.
  std::string usage_of(uint32_t id) const {
    auto found = peers_.find(id);
    if (found == peers_.end() || found->second.pid <= 0) return "";
    std::string folder = "/proc/" + std::to_string(found->second.pid);
    return read_text(folder + "/stat") + read_text(folder + "/status");
  }

  void greet(uint32_t id, Reader& payload) {
    if (auto version = payload.next<uint32_t>(); version != kProtocolVersion) {
      fail("the runtime speaks protocol %u, and the monitor %u", version, kProtocolVersion);
    }
    payload(overlay_folder_);
    // Every emulated host resumes from the same saved state.
    if (place_ == Place::kEmulatedHost) reseed_kernel(open_file("/dev/urandom", O_WRONLY), payload.rest());
    kvm_ = open_file("/dev/kvm", O_RDWR);
    host_ = inspect_host(kvm_.get());
    CpuDescription cpu{cpu_vendor(host_.cpuid), cpu_features(host_.cpuid), host_.tsc_khz};
    runtime_.queue(Message::kReady, id, encode(kStateVersion, layout::kDeviceLayout, cpu, host_.scales_tsc));
  }

  void set_clock(timespec now) {
    if (place_ == Place::kEmulatedHost) check(clock_settime(CLOCK_REALTIME, &now), "clock_settime");
  }

  Peer& add_peer(uint32_t id, Fd socket) {
    watch(EPOLL_CTL_ADD, socket.get(), id, EPOLLIN);
    return peers_.emplace(id, Connection(std::move(socket), Connection::Kind::kSocket, kMaxChildPayload))
        .first->second;
  }

  void start_zygote(uint32_t id, Reader& payload) {
    std::vector<Fd> fds;
    fds.push_back(kvm_.duplicate());
    for (const auto& name : payload.next<std::vector<std::string>>()) fds.push_back(open_for_reading(name));
    auto [ours, theirs] = socket_pair();
    Peer& zygote = add_peer(id, std::move(ours));
    zygote.pid = spawn_zygote(theirs);
    pids_.insert(zygote.pid);
    zygotes_.insert(id);
    zygote.connection.queue(Message::kStartZygote, 0, encode(host_).append(payload.rest()), std::move(fds));
    flush(id, zygote);
  }

  // The rest of the payload is the first input for the agent, which thus needs no signal.
  void fork_child(uint32_t id, Reader& payload) {
    auto zygote_id = payload.next<uint32_t>();
    auto limits = payload.next<Limits>();
    if (!zygotes_.contains(zygote_id)) fail("the snapshot's zygote has ended");
    auto [ours, theirs] = socket_pair();
    // A volume's answer then arrives whole, and wakes the child once.
    const int room = kMaxChildPayload;
    setsockopt(ours.get(), SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
    std::vector<Fd> fds;
    fds.push_back(std::move(theirs));
    fds.push_back(create_overlay(overlay_folder_));
    Peer& child = add_peer(id, std::move(ours));
    if (!limits.cgroup.empty()) child.cgroup = std::make_shared<Cgroup>(limits, id);
    child.connection.queue(Message::kAgentBytes, 0, payload.rest());
    flush(id, child);
    Peer& zygote = peers_.at(zygote_id);
    zygote.connection.queue(Message::kFork, 0, encode(limits), std::move(fds));
    flush(zygote_id, zygote);
  }

  void flush(uint32_t id, Peer& peer) {
    // A child starts at its first message, and must be in its cgroup by then.
    if (peer.cgroup && (peer.pid == 0 || moving_.contains(peer.pid))) return;
    if (peer.connection.flush() && peer.pid > 0 && !zygotes_.contains(id)) kill(peer.pid, kNewsSignal);
    bool awaits_room = peer.connection.unsent() > 0;
    if (std::exchange(peer.awaits_room, awaits_room) != awaits_room) {
      watch(EPOLL_CTL_MOD, peer.connection.fd(), id, awaits_room ? EPOLLIN | EPOLLOUT : EPOLLIN);
    }
  }

  void serve_peer(uint32_t id, Peer& peer) try {
    if (peer.awaits_room) flush(id, peer);
    peer.connection.receive();
    while (std::optional<Frame> frame = peer.connection.next()) {
      auto type = static_cast<Message>(frame->type);
      if (type == Message::kStarted) adopt(id, peer, decode<pid_t>(frame->payload));
      if (type == Message::kEnded || (peer.pid == 0 && type != Message::kFailed)) {
        fail("a monitor sent message %u out of turn", frame->type);
      }
      runtime_.queue(type, id, frame->payload);
    }
    if (peer.connection.closed() || (peer.is_doomed && peer.pid > 0)) end(id);
  } catch (const Failure& failure) {
    report_and_end(id, failure);
  }

  void adopt(uint32_t id, Peer& child, pid_t pid) {
    if (child.pid != 0 || !is_unreaped_child(pid) || !pids_.insert(pid).second) {
      fail("a monitor claimed to be process %d", pid);
    }
    child.pid = pid;
    if (child.cgroup) return move_to_cgroup(id, child);
    // The child reads its socket once before it runs, so only what may have come later needs a signal.
    if (child.has_unsignalled_news) kill(pid, kNewsSignal);
  }

  void move_to_cgroup(uint32_t id, Peer& child) {
    pid_t pid = child.pid;
    // Without a thread for it, the child ends as one that never had a cgroup.
    std::shared_ptr<Cgroup> cgroup = std::move(child.cgroup);
    worker_.post([cgroup, pid] { cgroup->create_with(pid); },
                 [this, id, pid](const std::optional<Failure>& failure) { on_moved(id, pid, failure); });
    child.cgroup = std::move(cgroup);
    moving_.insert(pid);
  }

  void on_moved(uint32_t id, pid_t pid, const std::optional<Failure>& failure) try {
    moving_.erase(pid);
    if (!peers_.contains(id)) return reap();
    if (failure) throw *failure;
    flush(id, peers_.at(id));
  } catch (const Failure& cause) {
    report_and_end(id, cause);
  }

  void report_and_end(uint32_t id, const Failure& failure) {
    runtime_.queue(Message::kFailed, id, encode(std::string_view(failure.what()), std::string_view()));
    end(id);
  }

  // The runtime gets kEnded once the process is gone, with its memory and its files.
  void end(uint32_t id) {
    auto node = peers_.extract(id);
    zygotes_.erase(id);
    if (node) epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, node.mapped().connection.fd(), nullptr);
    has_lost_child_ |= node && node.mapped().pid == 0;
    may_have_strays_ = has_lost_child_;
    if (!node || node.mapped().pid == 0) return runtime_.queue(Message::kEnded, id, "did not start");
    pid_t pid = node.mapped().pid;
    kill(pid, SIGKILL);
    Dying dying{id, std::move(node.mapped().cgroup)};
    if (!report_if_gone(pid, dying)) dying_.emplace(pid, std::move(dying));
  }

  bool report_if_gone(pid_t pid, Dying& dying) {
    if (moving_.contains(pid)) return false;
    std::optional<std::string> how = try_reap(pid);
    if (!how) return false;
    pids_.erase(pid);
    if (dying.cgroup && dying.cgroup->ran_out_of_memory()) how = "was killed for going past its memory limit";
    runtime_.queue(Message::kEnded, dying.id, *how);
    if (dying.cgroup) worker_.post([destroyed_there = std::move(dying.cgroup)] {});
    return true;
  }

  void reap() {
    drain_child_exits(exits_);
    for (auto entry = dying_.begin(); entry != dying_.end();)
      entry = report_if_gone(entry->first, entry->second) ? dying_.erase(entry) : std::next(entry);
    may_have_strays_ = has_lost_child_;
  }

  // Reaps children that ended without telling us their id. Returns false if that has to be tried again.
  bool reap_strays() {
    while (pid_t pid = find_ended_child()) {
      // It may be a peer whose last messages we have yet to read.
      auto is_starting = [](const auto& entry) { return entry.second.pid == 0; };
      if (pids_.contains(pid) || std::ranges::any_of(peers_, is_starting)) return false;
      try_reap(pid);
    }
    return true;
  }

  Connection runtime_;
  Place place_;
  Fd epoll_{check(epoll_create1(EPOLL_CLOEXEC), "epoll_create1")};
  Fd exits_ = watch_child_exits();
  Fd kvm_;
  Host host_;
  std::string overlay_folder_;
  std::map<uint32_t, Peer> peers_;
  std::unordered_set<uint32_t> zygotes_;
  std::unordered_set<pid_t> pids_;
  std::map<pid_t, Dying> dying_;
  // Children that the worker is to move into their cgroups. They are not reaped, so their ids stay theirs.
  std::unordered_set<pid_t> moving_;
  Worker worker_;
  // Looking for strays walks all children, so it is left out until a child has ended before its first
  // message.
  bool has_lost_child_ = false;
  bool may_have_strays_ = false;
};

}  // namespace

void supervise(Connection runtime, Place place) {
  raise_file_limit();
  Supervisor(std::move(runtime), place).run();
}

}  // namespace forkd
