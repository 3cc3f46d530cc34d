#pragma once

#include <string>
#include <vector>

// All that the runtime sends through the agent stays in the agent's buffers and the kernel's, which a
// snapshot stores. So secrets come through the mailbox, from where they go only to this process. The kernel
// zeroes a process's memory when it ends.
namespace forkd::step {

struct Secrets {
  // NAME=VALUE
  std::vector<std::string> variables;
  // In the order of the command's mounts.
  std::vector<std::string> of_mounts;
  void fields(auto& io) { io(variables, of_mounts); }
};

// Asks for piece after piece, until an empty one. runtime/build/secrets.ts answers.
Secrets receive_secrets();

// Copies `from` to `to` until it ends, with `***` in place of each secret.
void copy_masked(int from, int to, const std::vector<std::string>& secrets);

// Makes the kernel free, and so zero, what it still holds of processes that have ended.
void release_pages();

}  // namespace forkd::step
