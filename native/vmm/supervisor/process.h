#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "common/fd.h"

namespace forkd {

// Runs this program again as a zygote, with nothing but `socket`.
pid_t spawn_zygote(const Fd& socket);

// A child's id stays taken until it is reaped, so a signal to one that passed this cannot go astray.
bool is_unreaped_child(pid_t pid);

// A child that has ended and waits to be reaped, or 0 if there is none.
pid_t find_ended_child();

// How the process ended, or nothing while it has not.
std::optional<std::string> try_reap(pid_t pid);

// Each guest takes a descriptor here.
void raise_file_limit();

}  // namespace forkd
