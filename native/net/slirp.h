#pragma once

#include <netinet/in.h>
#include <sys/types.h>

#include <cstdint>

// The part of libslirp's binary interface that we use, which is fixed for libslirp.so.0. The library is
// loaded at run time, so that forkd builds without it and finds it once it is installed.
namespace forkd::slirp {

enum Event { kIn = 1, kOut = 2, kUrgent = 4, kError = 8, kHangUp = 16 };

struct Callbacks {
  ssize_t (*send_frame)(const void* frame, size_t size, void* owner);
  void (*on_guest_error)(const char* message, void* owner);
  int64_t (*now_ns)(void* owner);
  void* timers[3];  // used only for IPv6
  void (*on_open)(int fd, void* owner);
  void (*on_close)(int fd, void* owner);
  void (*wake)(void* owner);
  void* optional[2];
};

struct Config {
  uint32_t version = 4;
  int is_restricted = 0;
  bool has_ipv4 = true;
  in_addr subnet{}, netmask{}, gateway{};
  bool has_ipv6 = false;
  in6_addr prefix6{};
  uint8_t prefix6_bits = 0;
  in6_addr gateway6{};
  const char* boot_names[4] = {};
  in_addr first_lease{}, resolver{};
  in6_addr resolver6{};
  const void* domains[2] = {};
  size_t mtu = 0, mru = 0;
  bool hides_loopback = false, emulates_protocols = false;
  const void* source_addresses[2] = {};
  bool has_no_dns = true, has_no_dhcp = true;
};

struct Instance;

struct Library {
  // Throws unless libslirp 4.7 or later is installed.
  Library();

  const char* (*version)();
  Instance* (*create)(const Config*, const Callbacks*, void* owner);
  void (*input)(Instance*, const void* frame, int size);
  void (*list_waits)(Instance*, uint32_t* timeout_ms, int (*add)(int fd, int events, void*), void* owner);
  void (*serve_waits)(Instance*, int has_failed, int (*events_of)(int index, void*), void* owner);
  int (*forward_in)(Instance*, const void* host, socklen_t, const void* guest, socklen_t, int flags);
  int (*forward_out)(Instance*, const char* socket_path, in_addr* address, int port);
};

}  // namespace forkd::slirp
