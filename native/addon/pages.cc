#include "pages.h"

#include <openssl/sha.h>
#include <unistd.h>
#include <zstd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>

#include "hash-pair.h"

namespace forkd {
namespace {

constexpr int kLevel = 3;

size_t CheckZstd(size_t result) {
  if (ZSTD_isError(result)) throw Failure(ZSTD_getErrorName(result), 0);
  return result;
}

bool IsZero(const uint8_t* page) { return page[0] == 0 && memcmp(page, page + 1, kPageBytes - 1) == 0; }

void HashPage(const uint8_t* page, uint8_t* hash) {
  // Unlike EVP, these calls use no global state, which an exiting process frees under running threads.
  SHA256_CTX context;
  SHA256_Init(&context);
  SHA256_Update(&context, page, kPageBytes);
  SHA256_Final(hash, &context);
}

Bytes AtLeast(std::vector<uint8_t>& buffer, size_t size) {
  if (buffer.size() < size) buffer.resize(size);
  return {buffer.data(), size};
}

}  // namespace

std::vector<uint32_t> DataRuns(int fd, uint64_t size) {
  std::vector<uint32_t> runs;
  for (uint64_t at = 0; at < size;) {
    const off_t data = lseek(fd, at, SEEK_DATA);
    if (data < 0 && errno == ENXIO) break;
    if (data < 0 && errno != EINVAL) throw Failure("lseek", errno);
    // A file system that cannot report holes has none.
    const uint64_t start = data < 0 ? at : data;
    const off_t hole = data < 0 ? size : lseek(fd, data, SEEK_HOLE);
    if (hole < 0) throw Failure("lseek", errno);
    if (start >= size) break;
    const uint64_t first = start / kPageBytes;
    const uint64_t end = (std::clamp<uint64_t>(hole, start + 1, size) + kPageBytes - 1) / kPageBytes;
    runs.push_back(first);
    runs.push_back(end - first);
    at = end * kPageBytes;
  }
  return runs;
}

void ReadExactly(int fd, uint64_t offset, Bytes into) {
  for (size_t done = 0; done < into.size;) {
    const ssize_t got = pread(fd, into.data + done, into.size - done, offset + done);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) throw Failure("read", errno);
    if (got == 0) throw Failure("the file ends early", 0);
    done += got;
  }
}

void HashPages(Bytes pages, uint8_t* hashes, bool mark_zeros) {
  const uint8_t* waiting[2];
  uint8_t* places[2];
  int count = 0;
  for (size_t at = 0; at < pages.size; at += kPageBytes, hashes += kHashBytes) {
    if (mark_zeros && IsZero(pages.data + at)) {
      memset(hashes, 0, kHashBytes);
      continue;
    }
    waiting[count] = pages.data + at;
    places[count] = hashes;
    if (++count < 2) continue;
    count = 0;
    if (HashPair(waiting, places)) continue;
    for (int i : {0, 1}) HashPage(waiting[i], places[i]);
  }
  if (count > 0) HashPage(waiting[0], places[0]);
}

size_t CompressFrame(Bytes pages, Bytes into) {
  thread_local std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
  if (!context) throw Failure("malloc", ENOMEM);
  CheckZstd(ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, kLevel));
  // Restores of a link that was verified on entry skip SHA-256, and still notice a disk that rots.
  CheckZstd(ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1));
  return CheckZstd(ZSTD_compress2(context.get(), into.data, into.size, pages.data, pages.size));
}

Bytes DecodeFrame(int fd, uint64_t offset, size_t size, size_t pages) {
  thread_local std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  thread_local std::vector<uint8_t> input_buffer, output_buffer;
  if (!context) throw Failure("malloc", ENOMEM);
  const Bytes input = AtLeast(input_buffer, size);
  const Bytes output = AtLeast(output_buffer, pages * kPageBytes);
  ReadExactly(fd, offset, input);
  if (CheckZstd(ZSTD_findFrameCompressedSize(input.data, size)) != size) {
    throw Failure("it is not one zstd frame", 0);
  }
  if (CheckZstd(ZSTD_decompressDCtx(context.get(), output.data, output.size, input.data, size)) !=
      output.size) {
    throw Failure("it holds too few pages", 0);
  }
  return output;
}

void WritePages(Bytes frame, Span<PageWrite> writes) {
  for (size_t i = 0; i < writes.size; i++) {
    const PageWrite& write = writes.data[i];
    const size_t start = write.frame_page * kPageBytes;
    const size_t size = write.count * kPageBytes;
    if (start + size > frame.size) throw Failure("write", EINVAL);
    for (size_t done = 0; done < size;) {
      const ssize_t put =
          pwrite(write.fd, frame.data + start + done, size - done, write.file_page * kPageBytes + done);
      if (put < 0 && errno == EINTR) continue;
      if (put < 0) throw Failure("write", errno);
      done += put;
    }
  }
}

void CopyPages(int from, int to, uint32_t first, uint32_t count) {
#ifdef __linux__
  // XFS and Btrfs then share the blocks. What this leaves undone, for whatever reason, is done below.
  off64_t read_at = first * kPageBytes, write_at = read_at;
  const ssize_t copied = copy_file_range(from, &read_at, to, &write_at, count * kPageBytes, 0);
  const uint32_t done = std::max<ssize_t>(copied, 0) / kPageBytes;
  first += done;
  count -= done;
#endif
  std::vector<uint8_t> pages(count * kPageBytes);
  ReadExactly(from, first * kPageBytes, {pages.data(), pages.size()});
  PageWrite write{static_cast<uint32_t>(to), first, 0, count};
  WritePages({pages.data(), pages.size()}, {&write, 1});
}

}  // namespace forkd
