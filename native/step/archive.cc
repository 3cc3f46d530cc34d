#include "step/archive.h"

#include <ftw.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <climits>
#include <map>

#include "step/channel.h"

namespace forkd::step {
namespace {

constexpr size_t kChunkSize = 256 << 10;

struct ExtendedAttribute {
  std::string name, value;
  void fields(auto& io) { io(name, value); }
};

struct Entry {
  std::string path;
  // With the type's bits. A hard link has none.
  uint32_t mode, uid, gid;
  int64_t modified;
  uint64_t size, device;
  std::string target;
  std::vector<ExtendedAttribute> attributes;
  void fields(auto& io) { io(path, mode, uid, gid, modified, size, device, target, attributes); }
};

void receive_content(const Entry& entry) {
  Fd file = open_file(entry.path, O_WRONLY);
  uint64_t end = 0;
  for (std::string piece; !(piece = receive()).empty();) {
    Reader reader(piece);
    auto offset = reader.next<uint64_t>();
    write_at(file.get(), reader.rest().data(), reader.rest().size(), offset);
    end = offset + reader.rest().size();
  }
  if (end != entry.size) check(ftruncate(file.get(), entry.size), entry.path);
}

int create(const Entry& entry) {
  const char* path = entry.path.c_str();
  if (S_ISDIR(entry.mode)) return mkdir(path, 0700);
  if (S_ISLNK(entry.mode)) return symlink(entry.target.c_str(), path);
  if (!(entry.mode & S_IFMT)) return link(entry.target.c_str(), path);
  return mknod(path, (entry.mode & S_IFMT) | 0600, entry.device);
}

// Returns false for a symbolic link to a folder, such as /bin, which stands for that folder and stays as it
// is.
bool create_or_replace(const Entry& entry, const Account& owner) {
  const char* path = entry.path.c_str();
  if (create(entry) == 0) return true;
  struct stat old;
  if (errno == ENOENT) {
    make_folders(entry.path.substr(0, entry.path.rfind('/')), owner);
  } else if (errno != EEXIST) {
    fail_errno(entry.path);
  } else if (S_ISDIR(entry.mode) && stat(path, &old) == 0 && S_ISDIR(old.st_mode)) {
    return lstat(path, &old) == 0 && S_ISDIR(old.st_mode);
  } else {
    check(unlink(path), "replace " + entry.path);
  }
  check(create(entry), entry.path);
  return true;
}

// Leaves out what Linux has no place for, such as macOS's attributes, or a user's on a symbolic link.
void set_attributes(const Entry& entry) {
  for (const auto& [name, value] : entry.attributes) {
    if (lsetxattr(entry.path.c_str(), name.c_str(), value.data(), value.size(), 0) == 0) continue;
    if (errno != ENOTSUP && errno != EPERM) fail_errno("set " + name + " of " + entry.path);
  }
}

void set_time(const Entry& entry) {
  const timespec times[] = {{entry.modified, 0}, {entry.modified, 0}};
  check(utimensat(AT_FDCWD, entry.path.c_str(), times, AT_SYMLINK_NOFOLLOW), entry.path);
}

int pack_entry(const char* path, const struct stat* info, int, FTW*) {
  static std::map<ino_t, std::string> first_names;
  if (S_ISSOCK(info->st_mode)) return 0;
  const uint64_t size = info->st_size;
  Entry entry{path, info->st_mode, info->st_uid, info->st_gid, info->st_mtime, size, info->st_rdev, {}, {}};
  if (!S_ISDIR(entry.mode) && info->st_nlink > 1 && !first_names.emplace(info->st_ino, path).second) {
    entry.mode = 0;
    entry.target = first_names[info->st_ino];
  } else if (S_ISLNK(entry.mode)) {
    entry.target.resize(PATH_MAX);
    entry.target.resize(check(readlink(path, entry.target.data(), PATH_MAX), path));
  }
  send(encode(entry));
  if (!S_ISREG(entry.mode)) return 0;
  Fd file = open_file(path, O_RDONLY);
  for (uint64_t offset = 0; offset < size; offset += kChunkSize) {
    std::string bytes(std::min(kChunkSize, size - offset), '\0');
    read_at(file.get(), bytes.data(), bytes.size(), offset);
    send(encode(offset).append(bytes));
  }
  send({});
  return 0;
}

}  // namespace

std::vector<std::string> make_folders(const std::string& path, const Account& owner) {
  std::vector<std::string> made;
  for (size_t end = 0; end < path.size();) {
    end = std::min(path.find('/', end + 1), path.size());
    std::string folder = path.substr(0, end);
    if (mkdir(folder.c_str(), 0755) == 0) {
      check(chown(folder.c_str(), owner.uid, owner.gid), folder);
      made.push_back(folder);
    } else if (errno != EEXIST || access((folder + "/").c_str(), F_OK) < 0) {
      fail_errno(folder);
    }
  }
  return made;
}

void unpack(const std::optional<Account>& owner) {
  std::vector<Entry> folders;
  for (std::string message; !(message = receive()).empty();) {
    auto entry = decode<Entry>(message);
    const char* path = entry.path.c_str();
    if (!create_or_replace(entry, owner.value_or(Account{})) || !(entry.mode & S_IFMT)) continue;
    if (S_ISREG(entry.mode)) receive_content(entry);
    // In this order, since a change of owner clears the setuid bit and a file's capabilities.
    check(lchown(path, owner ? owner->uid : entry.uid, owner ? owner->gid : entry.gid), entry.path);
    set_attributes(entry);
    if (!S_ISLNK(entry.mode)) check(chmod(path, entry.mode & 07777), entry.path);
    S_ISDIR(entry.mode) ? folders.push_back(entry) : set_time(entry);
  }
  for (const Entry& folder : folders) set_time(folder);
}

void pack() { check(nftw("/.", pack_entry, 32, FTW_PHYS), "read the cache"); }

}  // namespace forkd::step
