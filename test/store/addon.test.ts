import { createHash } from "node:crypto";
import { expect, it } from "vitest";
import { addon } from "../../store/addon.js";
import { noise, PAGE } from "../support/snapshots.js";

it.each([1, 2, 3, 255, 256])("hashes %i pages as OpenSSL does, and marks those of zeros", async (count) => {
  // Off by one byte, so that nothing is aligned.
  const pages = noise(count, count * PAGE + 1).subarray(1);
  const isZero = (page) => page % 7 === 4;
  const expected = Array.from({ length: count }, (_, page) => {
    const bytes = pages.subarray(page * PAGE, (page + 1) * PAGE);
    if (!isZero(page)) return createHash("sha256").update(bytes).digest("hex");
    bytes.fill(0);
    return "00".repeat(32);
  });
  const hashes = Buffer.alloc(count * 32 + 1, 0xff).subarray(1);
  await addon().scanPages(pages, hashes, 0, new Float64Array());
  expect(hashes.toString("hex").match(/.{64}/g)).toEqual(expected);
});
