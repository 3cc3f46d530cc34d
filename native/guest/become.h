#pragma once

#include <grp.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "common/failure.h"
#include "guest/account.h"

namespace forkd {

struct Program {
  std::vector<std::string> arguments;
  // NAME=VALUE. HOME and USER are added if absent.
  std::vector<std::string> environment;
  // Empty means the user's home, or / if that is missing.
  std::string directory;
  std::string user;
  void fields(auto& io) { io(arguments, environment, directory, user); }
};

// Replaces this process, which is root's, with `program`. `account` is that of its user.
[[noreturn]] inline void become(const Program& program, const Account& account) {
  // As in runc, the user need not have the right to enter the folder. One on FUSE may admit only the user.
  bool has_entered = !program.directory.empty() && chdir(program.directory.c_str()) == 0;
  check(setgroups(account.groups.size(), account.groups.data()), "setgroups");
  check(setgid(account.gid), "setgid");
  check(setuid(account.uid), "setuid");
  if (!program.directory.empty()) {
    if (!has_entered) check(chdir(program.directory.c_str()), "change to " + program.directory);
  } else if (chdir(account.home.c_str()) < 0) {
    check(chdir("/"), "change to /");
  }

  clearenv();
  setenv("HOME", account.home.c_str(), 1);
  setenv("USER", account.name.c_str(), 1);
  for (const std::string& entry : program.environment) putenv(const_cast<char*>(entry.c_str()));
  std::vector<char*> arguments;
  for (const std::string& argument : program.arguments)
    arguments.push_back(const_cast<char*>(argument.c_str()));
  arguments.push_back(nullptr);
  execvp(program.arguments.at(0).c_str(), arguments.data());
  fail_errno(program.arguments[0]);
}

}  // namespace forkd
