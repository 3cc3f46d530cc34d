#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "common/failure.h"

namespace forkd {

// Writer and Reader take the same calls, so a record lists its fields once, in a member
// `void fields(auto& io)`. Plain values are their bytes; strings and vectors follow a 32-bit count.
struct AnyArchive {
  void operator()(const auto&...) {}
};

template <typename T>
concept Record = requires(T& record, AnyArchive& io) {
  record.fields(io);
};

template <typename T>
concept Plain = std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> && !std::is_same_v<T, bool> &&
                !std::is_same_v<T, std::string_view> && !Record<T>;

class Writer {
 public:
  template <typename... Values>
  void operator()(const Values&... values) {
    (put(values), ...);
  }
  std::string bytes;

 private:
  template <Plain T>
  void put(const T& value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  template <Record T>
  void put(const T& record) {
    const_cast<T&>(record).fields(*this);
  }
  void put(std::string_view text) {
    put(static_cast<uint32_t>(text.size()));
    bytes.append(text);
  }
  template <typename T>
  void put(const std::vector<T>& items) {
    put(static_cast<uint32_t>(items.size()));
    for (const T& item : items) put(item);
  }
};

// Reads untrusted bytes: it never passes their end, and allocates only in proportion to them.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  template <typename... Values>
  void operator()(Values&... values) {
    (get(values), ...);
  }
  template <typename T>
  T next() {
    T value{};
    get(value);
    return value;
  }
  std::string_view rest() const { return rest_; }

 private:
  std::string_view take(size_t size) {
    if (size > rest_.size()) fail("a record is cut short: %zu bytes are missing", size - rest_.size());
    std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }
  template <Plain T>
  void get(T& value) {
    memcpy(&value, take(sizeof value).data(), sizeof value);
  }
  template <Record T>
  void get(T& record) {
    record.fields(*this);
  }
  void get(std::string& text) { text = take(next<uint32_t>()); }
  template <typename T>
  void get(std::vector<T>& items) {
    items.clear();
    for (uint32_t left = next<uint32_t>(); left > 0; left--) items.push_back(next<T>());
  }

  std::string_view rest_;
};

template <typename... Values>
std::string encode(const Values&... values) {
  Writer writer;
  writer(values...);
  return std::move(writer.bytes);
}

template <typename T>
T decode(std::string_view bytes) {
  Reader reader(bytes);
  T value = reader.next<T>();
  if (!reader.rest().empty()) fail("a record has %zu bytes too many", reader.rest().size());
  return value;
}

}  // namespace forkd
