import { spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, it } from "vitest";
import { packagePath } from "../../store/package-root.js";
import { tempDir } from "../support/temp.js";

function check(file, text) {
  const root = tempDir();
  mkdirSync(dirname(join(root, file)), { recursive: true });
  writeFileSync(join(root, file), text);
  return spawnSync(process.execPath, [packagePath("scripts/check-imports.js"), root], { encoding: "utf8" });
}

it.each([
  ["schemas/a.ts", 'import { readFile } from "node:fs/promises";'],
  ["schemas/a.ts", 'import type { Store } from "../store/types.js";'],
  ["store/deep/a.ts", 'import {\n  a,\n  type B,\n} from "../../hub/app.js";'],
  ["store/a.ts", 'export * from "../runtime/index.js";'],
  ["store/a.ts", 'import "../test/support/temp.js";'],
  ["store/a.ts", 'import { fork } from "forkd/runtime";'],
  ["hub/web/a.tsx", 'import { openStore } from "../../store/index.js";'],
  ["runtime/a.ts", 'const hub = await import("../hub/index.js");'],
  ["sdk/typescript/a.ts", 'import { a } from "../../schemas/errors.js";'],
  ["cli/commands/a.ts", 'import { a } from "../../runtime/index.js";'],
])("refuses %s: %j", (file, text) => {
  const { status, stderr } = check(file, text);
  expect(stderr).toContain(`${file} imports`);
  expect(status).toBe(1);
});

it.each([
  ["schemas/a.ts", 'import { z } from "zod";\nimport { b } from "./b.js";'],
  ["hub/a.ts", 'import { a } from "../store/format/index.js";'],
  ["sdk/typescript/a.ts", 'import type { A } from "../../schemas/errors.js";'],
  ["cli/a.ts", 'import type { A } from "../store/types.js";\nawait import("../runtime/index.js");'],
])("accepts %s: %j", (file, text) => {
  expect(check(file, text)).toMatchObject({ status: 0, stderr: "" });
});
