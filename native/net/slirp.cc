#include "net/slirp.h"

#include <dlfcn.h>

#include "common/failure.h"

namespace forkd::slirp {

Library::Library() {
  void* library = dlopen("libslirp.so.0", RTLD_NOW);
  if (!library) fail("libslirp is not installed (%s)", dlerror());
  auto find = [&]<typename Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (!function) fail("libslirp lacks %s", name);
  };
  find(version, "slirp_version_string");
  // Earlier ones cannot forward from a Unix socket.
  if (strverscmp(version(), "4.7") < 0) fail("libslirp %s is older than 4.7", version());
  find(create, "slirp_new");
  find(input, "slirp_input");
  find(list_waits, "slirp_pollfds_fill");
  find(serve_waits, "slirp_pollfds_poll");
  find(forward_in, "slirp_add_hostxfwd");
  find(forward_out, "slirp_add_unix");
}

}  // namespace forkd::slirp
