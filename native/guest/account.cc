#include "guest/account.h"

#include <grp.h>
#include <pwd.h>

#include <memory>
#include <optional>

#include "common/failure.h"

namespace forkd {
namespace {

// An image need not have the file.
void for_each_entry(const char* path, auto read_entry, auto visit) {
  std::unique_ptr<FILE, int (*)(FILE*)> file(fopen(path, "re"), fclose);
  if (!file) return;
  while (auto* entry = read_entry(file.get())) visit(*entry);
}

std::optional<uint32_t> as_number(const std::string& text) {
  if (text.empty() || text.size() > 9 || text.find_first_not_of("0123456789") != text.npos)
    return std::nullopt;
  return std::stoul(text);
}

}  // namespace

Account find_account(const std::string& user) {
  size_t colon = user.find(':');
  std::string name = user.empty() || user == "root" ? "0" : user.substr(0, colon);
  std::optional<uint32_t> uid = as_number(name);
  std::optional<Account> found;
  for_each_entry("/etc/passwd", fgetpwent, [&](const passwd& entry) {
    if (!found && (uid ? entry.pw_uid == *uid : name == entry.pw_name)) {
      found = Account{entry.pw_name, entry.pw_uid, entry.pw_gid, {}, entry.pw_dir};
    }
  });
  if (!found && !uid) throw Failure("the guest has no user " + name, ENOENT);
  Account account = found ? *found : Account{name, *uid, 0, {}, *uid == 0 ? "/root" : "/"};

  std::string group_name = colon == user.npos ? "" : user.substr(colon + 1);
  std::optional<uint32_t> gid = group_name.empty() ? account.gid : as_number(group_name);
  for_each_entry("/etc/group", fgetgrent, [&](const group& entry) {
    if (!gid && group_name == entry.gr_name) gid = entry.gr_gid;
    for (char** member = entry.gr_mem; *member; member++) {
      if (account.name == *member) account.groups.push_back(entry.gr_gid);
    }
  });
  if (!gid) throw Failure("the guest has no group " + group_name, ENOENT);
  account.gid = *gid;
  return account;
}

}  // namespace forkd
