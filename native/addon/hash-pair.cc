#include "hash-pair.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>

#include "pages.h"

namespace forkd {
namespace {

// FIPS 180-4, sections 4.2.2 and 5.3.3. The instructions keep the state as F, E, B, A and H, G, D, C.
alignas(16) constexpr uint32_t kRoundConstants[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};
alignas(16) constexpr uint32_t kInitialState[8] = {0x9b05688c, 0x510e527f, 0xbb67ae85, 0x6a09e667,
                                                   0x5be0cd19, 0x1f83d9ab, 0xa54ff53a, 0x3c6ef372};
// Section 5.1.1: a one bit, and the length in bits.
alignas(16) constexpr uint8_t kPadding[64] = {
    0x80, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,    0,
    0,    0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80, 0};

bool HasShaInstructions() {
  unsigned eax, ebx, ecx, edx;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ebx & bit_SHA);
}

__m128i Load(const void* from) { return _mm_loadu_si128(static_cast<const __m128i*>(from)); }

__attribute__((target("sha,sse4.1"))) void HashBoth(const uint8_t* const pages[2], uint8_t* const hashes[2]) {
  const __m128i swap_each_word = _mm_set_epi64x(0x0c0d0e0f08090a0b, 0x0405060700010203);
  const __m128i reverse = _mm_set_epi64x(0x0001020304050607, 0x08090a0b0c0d0e0f);
  __m128i abef[2] = {Load(kInitialState), Load(kInitialState)};
  __m128i cdgh[2] = {Load(kInitialState + 4), Load(kInitialState + 4)};
  for (size_t at = 0; at <= kPageBytes; at += 64) {
    const __m128i before[2][2] = {{abef[0], cdgh[0]}, {abef[1], cdgh[1]}};
    // The last sixteen words of each page's schedule.
    __m128i schedule[2][4];
#pragma GCC unroll 16
    for (int step = 0; step < 16; step++) {
#pragma GCC unroll 2
      for (int lane = 0; lane < 2; lane++) {
        __m128i& words = schedule[lane][step % 4];
        if (step < 4) {
          words = _mm_shuffle_epi8(Load((at < kPageBytes ? pages[lane] + at : kPadding) + 16 * step),
                                   swap_each_word);
        } else {
          const __m128i last = schedule[lane][(step + 3) % 4];
          words = _mm_sha256msg1_epu32(words, schedule[lane][(step + 1) % 4]);
          words = _mm_add_epi32(words, _mm_alignr_epi8(last, schedule[lane][(step + 2) % 4], 4));
          words = _mm_sha256msg2_epu32(words, last);
        }
        const __m128i input = _mm_add_epi32(words, Load(kRoundConstants + 4 * step));
        cdgh[lane] = _mm_sha256rnds2_epu32(cdgh[lane], abef[lane], input);
        abef[lane] = _mm_sha256rnds2_epu32(abef[lane], cdgh[lane], _mm_shuffle_epi32(input, 0x0e));
      }
    }
    for (int lane = 0; lane < 2; lane++) {
      abef[lane] = _mm_add_epi32(abef[lane], before[lane][0]);
      cdgh[lane] = _mm_add_epi32(cdgh[lane], before[lane][1]);
    }
  }
  for (int lane = 0; lane < 2; lane++) {
    auto* halves = reinterpret_cast<__m128i*>(hashes[lane]);
    _mm_storeu_si128(halves, _mm_shuffle_epi8(_mm_unpackhi_epi64(cdgh[lane], abef[lane]), reverse));
    _mm_storeu_si128(halves + 1, _mm_shuffle_epi8(_mm_unpacklo_epi64(cdgh[lane], abef[lane]), reverse));
  }
}

}  // namespace

bool HashPair(const uint8_t* const pages[2], uint8_t* const hashes[2]) {
  static const bool is_possible = HasShaInstructions();
  if (is_possible) HashBoth(pages, hashes);
  return is_possible;
}

}  // namespace forkd
#else
bool forkd::HashPair(const uint8_t* const[2], uint8_t* const[2]) { return false; }
#endif
