/** Fingerprints of keys that are no secret, because common software carries them in its published source. */
export const PUBLISHED_KEYS = new Set([
  // The self-tests of GnuTLS 3.7, which apt needs, and so most Debian and Ubuntu images hold.
  "444a5c0de4dbe785",
  "85a46767f95c9631",
  "f261463435184e0a",
  "be699b421d1fd32e",
  "bd9eb403f3a9c021",
  "379ffe426b193371",
  "1a35b7357a0ffb83",
  "d0d18c55f02004f7",
  "d57361a02f898541",
  "2496add88d539766",
]);
