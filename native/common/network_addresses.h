#pragma once

// Each guest has a network to itself, so all have the same addresses. They are frozen into every
// snapshot; runtime/network/addresses.ts is their twin.
namespace forkd::network {

constexpr char kSubnet[] = "10.42.0.0", kNetmask[] = "255.255.255.0";
constexpr char kGateway[] = "10.42.0.1", kGuest[] = "10.42.0.2", kResolver[] = "10.42.0.3";
constexpr unsigned char kGuestMac[6] = {0xaa, 0xfc, 0, 0, 0, 1};

// Large frames do the work of segmentation offload: few exits, and nothing to compute.
constexpr unsigned short kMtu = 65520;

}  // namespace forkd::network
