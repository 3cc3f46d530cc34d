// The functions that JavaScript sees. store/addon.ts has their contracts.
#include <napi.h>
#include <sys/file.h>

#include <cerrno>
#include <cstring>
#include <sstream>

#include "pages.h"
#include "pool.h"
#include "search.h"

namespace forkd {
namespace {

using Call = const Napi::CallbackInfo&;
using Words = std::vector<uint32_t>;

void Require(Call call, bool condition, const char* message) {
  if (!condition) throw Napi::RangeError::New(call.Env(), message);
}

uint64_t NumberAt(Call call, size_t position) {
  const int64_t value = call[position].As<Napi::Number>().Int64Value();
  Require(call, value >= 0, "a number is negative");
  return value;
}

Bytes BytesAt(Call call, size_t position) {
  auto array = call[position].As<Napi::Uint8Array>();
  return {array.Data(), array.ByteLength()};
}

Napi::Value Run(Call call, Pool::Work work) {
  return static_cast<Pool*>(call.Data())->Run(call, std::move(work));
}

Napi::Value JsDataRuns(Call call) {
  const int fd = NumberAt(call, 0);
  const uint64_t size = NumberAt(call, 1);
  return Run(call, [=] { return DataRuns(fd, size); });
}

Napi::Value JsScanPages(Call call) {
  const Bytes pages = BytesAt(call, 0), hashes = BytesAt(call, 1);
  Require(call, pages.size % kPageBytes == 0 && hashes.size >= pages.size / kPageBytes * kHashBytes,
          "the hashes do not fit the pages");
  const int fd = NumberAt(call, 2);
  auto list = call[3].As<Napi::Float64Array>();
  const std::vector<double> reads(list.Data(), list.Data() + list.ElementLength());
  for (size_t i = 0; i + 2 < reads.size(); i += 3) {
    Require(
        call,
        reads[i] >= 0 && reads[i + 1] >= 0 && reads[i + 2] >= 0 && reads[i + 1] + reads[i + 2] <= pages.size,
        "a read does not fit the pages");
  }
  return Run(call, [=] {
    for (size_t i = 0; i + 2 < reads.size(); i += 3) {
      ReadExactly(fd, reads[i],
                  {pages.data + static_cast<size_t>(reads[i + 1]), static_cast<size_t>(reads[i + 2])});
    }
    HashPages(pages, hashes.data, true);
    return Words{};
  });
}

Napi::Value JsCompressFrame(Call call) {
  const Bytes pages = BytesAt(call, 0), into = BytesAt(call, 1);
  return Run(call, [=] { return Words{static_cast<uint32_t>(CompressFrame(pages, into))}; });
}

Napi::Value JsDecodeFrame(Call call) {
  const int fd = NumberAt(call, 0);
  const uint64_t offset = NumberAt(call, 1), size = NumberAt(call, 2), pages = NumberAt(call, 3);
  auto list = call[4].As<Napi::Uint32Array>();
  const Span<PageWrite> writes{reinterpret_cast<PageWrite*>(list.Data()),
                               list.ByteLength() / sizeof(PageWrite)};
  const Bytes hashes = call[5].IsUndefined() ? Bytes{nullptr, 0} : BytesAt(call, 5);
  Require(call, !hashes.data || hashes.size / kHashBytes >= pages, "the hashes do not fit the pages");
  return Run(call, [=] {
    const Bytes frame = DecodeFrame(fd, offset, size, pages);
    if (hashes.data) HashPages(frame, hashes.data, false);
    WritePages(frame, writes);
    return Words{};
  });
}

Napi::Value JsCopyPages(Call call) {
  const int from = NumberAt(call, 0), to = NumberAt(call, 1);
  auto list = call[2].As<Napi::Uint32Array>();
  const Words runs(list.Data(), list.Data() + list.ElementLength());
  return Run(call, [=] {
    for (size_t i = 0; i + 1 < runs.size(); i += 2) CopyPages(from, to, runs[i], runs[i + 1]);
    return Words{};
  });
}

Napi::Value JsSearchFrame(Call call) {
  const int fd = NumberAt(call, 0);
  const uint64_t offset = NumberAt(call, 1), size = NumberAt(call, 2);
  const Bytes into = BytesAt(call, 3);
  std::vector<std::string> markers;
  std::istringstream lines(call[4].As<Napi::String>().Utf8Value());
  for (std::string line; std::getline(lines, line);) {
    Require(call, line.size() >= Searcher::kMinBytes, "a marker is too short");
    markers.push_back(line);
  }
  return Run(call, [=] {
    const Bytes frame = DecodeFrame(fd, offset, size, into.size / kPageBytes);
    memcpy(into.data, frame.data, frame.size);
    return markers.empty() ? Words{} : Searcher(markers).Search(frame);
  });
}

Napi::Value JsTryLock(Call call) {
  const int mode = call[1].ToBoolean() ? LOCK_EX : LOCK_SH;
  const bool is_locked = flock(NumberAt(call, 0), mode | LOCK_NB) == 0;
  if (!is_locked && errno != EWOULDBLOCK && errno != EINTR)
    throw ToError(call.Env(), Failure("flock", errno));
  return Napi::Boolean::New(call.Env(), is_locked);
}

Napi::Object Init(Napi::Env env, Napi::Object exports) {
  Pool* pool = new Pool(env);
  env.SetInstanceData(pool);
  exports["threads"] = Napi::Number::New(env, pool->size());
  exports["dataRuns"] = Napi::Function::New(env, JsDataRuns, "dataRuns", pool);
  exports["scanPages"] = Napi::Function::New(env, JsScanPages, "scanPages", pool);
  exports["compressFrame"] = Napi::Function::New(env, JsCompressFrame, "compressFrame", pool);
  exports["decodeFrame"] = Napi::Function::New(env, JsDecodeFrame, "decodeFrame", pool);
  exports["copyPages"] = Napi::Function::New(env, JsCopyPages, "copyPages", pool);
  exports["searchFrame"] = Napi::Function::New(env, JsSearchFrame, "searchFrame", pool);
  exports["tryLock"] = Napi::Function::New(env, JsTryLock, "tryLock");
  return exports;
}

}  // namespace
}  // namespace forkd

using forkd::Init;
NODE_API_MODULE(forkd, Init)
