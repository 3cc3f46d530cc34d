import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll } from "vitest";

const made = [];

afterAll(() => {
  for (const folder of made.splice(0)) rmSync(folder, { recursive: true, force: true });
});

/** A new folder, removed when the test file ends. */
export function tempDir() {
  const folder = mkdtempSync(join(tmpdir(), "forkd-test-"));
  made.push(folder);
  return folder;
}
