#include "guest/files.h"

#include <dirent.h>
#include <ftw.h>
#include <grp.h>
#include <sys/fsuid.h>
#include <sys/stat.h>

#include <climits>
#include <memory>

#include "guest/account.h"

namespace forkd {
namespace {

using agent::Message;

// While one lives, files are checked against, and made by, this account.
class ActingAs {
 public:
  explicit ActingAs(const Account& account) { become(account); }
  ~ActingAs() { become({}); }

 private:
  static void become(const Account& account) {
    setgroups(account.groups.size(), account.groups.data());
    setfsgid(account.gid);
    setfsuid(account.uid);
  }
};

struct Entry {
  std::string name;
  uint32_t mode, uid, gid;
  uint64_t size;
  timespec modified;
  std::string link_target;
  void fields(auto& io) { io(name, mode, uid, gid, size, modified, link_target); }
};

Entry describe(const std::string& path, std::string name) {
  struct stat info;
  check(lstat(path.c_str(), &info), path);
  char target[PATH_MAX];
  size_t length = S_ISLNK(info.st_mode) ? check(readlink(path.c_str(), target, sizeof target), path) : 0;
  return {std::move(name), info.st_mode,    info.st_uid, info.st_gid, static_cast<uint64_t>(info.st_size),
          info.st_mtim,    {target, length}};
}

// As many entries as fit in an answer, from position `from` on, and the position after them.
std::string list(const std::string& path, long from) {
  std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path.c_str()), closedir);
  if (!folder) fail_errno(path);
  seekdir(folder.get(), from);
  std::vector<Entry> entries;
  for (size_t size = 0; size < agent::kMaxPayload / 2;) {
    dirent* found = readdir(folder.get());
    if (!found) break;
    std::string name = found->d_name;
    if (name == "." || name == "..") continue;
    try {
      entries.push_back(describe(path + "/" + name, name));
      size += sizeof(Entry) + name.size() + entries.back().link_target.size();
    } catch (const Failure& failure) {
      if (failure.code != ENOENT) throw;
    }
  }
  return encode(entries, telldir(folder.get()));
}

std::string resolve(const std::string& path, const std::string& home) {
  if (path.starts_with('/')) return path;
  return home + "/" + (path == "~" ? "" : path.substr(path.starts_with("~/") ? 2 : 0));
}

void make_parents(const std::string& path) {
  for (size_t slash = path.find('/', 1); slash != path.npos; slash = path.find('/', slash + 1)) {
    std::string parent = path.substr(0, slash);
    if (mkdir(parent.c_str(), 0755) < 0 && errno != EEXIST) fail_errno(parent);
  }
}

// Tries `create`, and again after making the folders above `path` if they were missing.
int create_with_parents(const std::string& path, auto create) {
  int result = create();
  if (result >= 0 || errno != ENOENT) return result;
  make_parents(path);
  return create();
}

Fd open_regular(const std::string& path, bool for_writing, mode_t mode) {
  // Opening or reading a FIFO or a device could block the agent for ever.
  int flags = O_CLOEXEC | O_NONBLOCK | O_NOCTTY | (for_writing ? O_WRONLY | O_CREAT | O_TRUNC : O_RDONLY);
  auto call = [&] { return open(path.c_str(), flags, mode); };
  Fd file(check(for_writing ? create_with_parents(path, call) : call(), path));
  struct stat info;
  check(fstat(file.get(), &info), path);
  if (S_ISDIR(info.st_mode)) throw Failure(path + ": is a directory", EISDIR);
  if (!S_ISREG(info.st_mode)) throw Failure(path + ": is not a regular file", EINVAL);
  return file;
}

}  // namespace

bool make_directory(const std::string& path, mode_t mode) {
  if (create_with_parents(path, [&] { return mkdir(path.c_str(), mode); }) == 0) return true;
  struct stat info;
  if (errno != EEXIST || stat(path.c_str(), &info) < 0 || !S_ISDIR(info.st_mode)) fail_errno(path);
  return false;
}

std::string Files::serve(Message type, Reader& request) {
  if (type == Message::kRead || type == Message::kWrite || type == Message::kClose) {
    return serve_handle(type, request.next<uint32_t>(), request);
  }
  std::string user, path;
  request(user, path);
  // A copy sends thousands of these, and needs no account.
  if (user.empty() && path.starts_with('/')) return serve_path(type, path, "/root", request);
  Account account = find_account(user);
  ActingAs acting(account);
  return serve_path(type, resolve(path, account.home), account.home, request);
}

std::string Files::serve_path(Message type, const std::string& path, const std::string& home,
                              Reader& request) {
  switch (type) {
    case Message::kOpen: {
      uint32_t handle, for_writing, mode;
      request(handle, for_writing, mode);
      open_[handle] = open_regular(path, for_writing, mode);
      return {};
    }
    case Message::kMakeDirectory:
      return encode(uint32_t{make_directory(path, request.next<uint32_t>())});
    case Message::kMakeSymlink: {
      auto target = request.next<std::string>();
      unlink(path.c_str());
      check(create_with_parents(path, [&] { return symlink(target.c_str(), path.c_str()); }), path);
      return {};
    }
    case Message::kStat:
      return encode(describe(path, path));
    case Message::kList:
      return list(path, request.next<long>());
    case Message::kRemove: {
      auto remove_one = [](const char* entry, const struct stat*, int, FTW*) { return remove(entry); };
      check(nftw(path.c_str(), remove_one, 32, FTW_DEPTH | FTW_PHYS | FTW_MOUNT), path);
      return {};
    }
    case Message::kRename: {
      std::string to = resolve(request.next<std::string>(), home);
      describe(path, {});
      check(create_with_parents(to, [&] { return rename(path.c_str(), to.c_str()); }), path);
      return {};
    }
    default:
      throw Failure("the agent does not know this request", ENOSYS);
  }
}

std::string Files::serve_handle(Message type, uint32_t handle, Reader& request) {
  auto found = open_.find(handle);
  if (found == open_.end()) throw Failure("the file is not open", EBADF);
  int fd = found->second.get();
  if (type == Message::kWrite) {
    for (std::string_view rest = request.rest(); !rest.empty();) {
      rest.remove_prefix(check(write(fd, rest.data(), rest.size()), "write"));
    }
    return {};
  }
  if (type == Message::kRead) {
    std::string bytes(std::min(request.next<uint32_t>(), agent::kMaxPayload), '\0');
    bytes.resize(check(read(fd, bytes.data(), bytes.size()), "read"));
    return bytes;
  }
  Fd file = std::move(open_.extract(found).mapped());
  if (request.rest().empty()) return {};
  auto mode = request.next<uint32_t>();
  auto modified = request.next<timespec>();
  const timespec times[] = {modified, modified};
  check(fchmod(fd, mode), "chmod");
  check(futimens(fd, times), "set the file's time");
  return {};
}

}  // namespace forkd
