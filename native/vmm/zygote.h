#pragma once

namespace forkd {

// The descriptor on which a zygote finds its supervisor. It has no other, and no environment.
constexpr int kZygoteSocket = 3;

// Loads one snapshot, then forks a child of it for each request, until the supervisor goes.
int run_zygote();

}  // namespace forkd
