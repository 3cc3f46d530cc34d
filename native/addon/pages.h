// Bulk work on 4 KiB pages. Nothing here touches JavaScript, so any thread may call it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <vector>

namespace forkd {

constexpr size_t kPageBytes = 4096;
constexpr size_t kHashBytes = 32;

// A failed system call, or with `number` 0, bytes that are not what they should be.
struct Failure : std::runtime_error {
  Failure(const char* what, int number) : std::runtime_error(what), number(number) {}
  int number;
};

template <typename T>
struct Span {
  T* data;
  size_t size;
};
using Bytes = Span<uint8_t>;

// Pages of a decoded frame, and their place in an open file.
struct PageWrite {
  uint32_t fd, file_page, frame_page, count;
};

// The pages of a file that are not holes, as (first page, count) pairs.
std::vector<uint32_t> DataRuns(int fd, uint64_t size);

// Fills `into` from the file. A mapping would turn a file that shrinks into SIGBUS; this throws.
void ReadExactly(int fd, uint64_t offset, Bytes into);

// Writes each page's SHA-256 to `hashes`. With `mark_zeros`, a page of zeros gets 32 zero bytes instead.
void HashPages(Bytes pages, uint8_t* hashes, bool mark_zeros);

// Returns the size of the zstd frame written to `into`.
size_t CompressFrame(Bytes pages, Bytes into);

// Reads one zstd frame of exactly `pages` pages. The result lasts until this thread's next call.
Bytes DecodeFrame(int fd, uint64_t offset, size_t size, size_t pages);

void WritePages(Bytes frame, Span<PageWrite> writes);

// To the same place in the other file.
void CopyPages(int from, int to, uint32_t first, uint32_t count);

}  // namespace forkd
