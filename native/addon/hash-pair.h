#pragma once

#include <cstdint>

namespace forkd {

// Writes the SHA-256 of two 4 KiB pages, or returns false if this CPU has no instructions for it. Each round
// of one hash waits for the round before, so a second fits in between. OpenSSL has no public call for that.
bool HashPair(const uint8_t* const pages[2], uint8_t* const hashes[2]);

}  // namespace forkd
