import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { packagePath } from "../../store/package-root.js";
import { tempDir } from "../support/temp.js";

it("has the generated pages as `npm run docs` writes them today", () => {
  const fresh = tempDir();
  execFileSync(process.execPath, [packagePath("scripts/docs.js"), fresh]);
  expect(readdirSync(fresh)).toEqual(expect.arrayContaining(["cli.md", "daemon-api.md", "hub-api.md"]));
  for (const name of readdirSync(fresh)) {
    const kept = readFileSync(packagePath(`docs/reference/${name}`), "utf8");
    expect
      .soft(kept, `${name} is out of date: run \`npm run docs\``)
      .toBe(readFileSync(join(fresh, name), "utf8"));
  }
});
