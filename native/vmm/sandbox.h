#pragma once

#include "common/confine.h"

// What keeps a monitor that a guest or a snapshot has taken over from doing harm.
namespace forkd {

// From here on the process works only with the descriptors that it has or is sent. It cannot open,
// connect, execute, trace or signal anything: a call outside the list kills it.
void confine_zygote();

// On top of the zygote's filter: no further VM or child, and only the KVM calls of a running guest.
void confine_child();

}  // namespace forkd
