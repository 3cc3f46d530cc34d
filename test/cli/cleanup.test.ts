import { once } from "node:events";
import { closeSync, existsSync, mkdirSync, openSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { basename, join } from "node:path";
import { expect, it } from "vitest";
import { forkdOk } from "../support/cli.js";
import { makeChain, tempStore, writeFolder } from "../support/snapshots.js";
import { tempDir } from "../support/temp.js";

it("lists leftovers, and with --yes removes those that no process uses", async () => {
  const temporary = tempDir();
  for (const name of ["forkd-unpack-1", "forkd-parent-open", "forkd-fork-socket", "forkd-daemon-a", "mine"])
    mkdirSync(join(temporary, name));
  const precious = writeFolder({ file: "precious" });
  symlinkSync(precious, join(temporary, "forkd-pull-link"));
  const fd = openSync(join(temporary, "forkd-parent-open/console"), "w");
  const server = createServer().listen(join(temporary, "forkd-fork-socket/child.sock"));
  await once(server, "listening");
  const store = await tempStore();
  const [{ snapshot }] = await makeChain(store, { tags: ["base"] });
  const partial = store.blobs.partialPath(snapshot.digest);
  writeFileSync(partial, "part");
  const env = { FORKD_HOME: store.home, TMPDIR: temporary };

  const { json } = await forkdOk(["cleanup", "--json"], env);
  expect(json.items.map(({ path, in_use }) => [basename(path), in_use])).toEqual([
    ["forkd-fork-socket", true],
    ["forkd-parent-open", true],
    ["forkd-pull-link", false],
    ["forkd-unpack-1", false],
    [basename(partial), false],
  ]);
  expect(readdirSync(temporary)).toHaveLength(6);
  await forkdOk(["cleanup", "-y"], env);
  expect(readdirSync(temporary)).toEqual([
    "forkd-daemon-a",
    "forkd-fork-socket",
    "forkd-parent-open",
    "mine",
  ]);
  expect([existsSync(partial), readdirSync(precious)]).toEqual([false, ["file"]]);
  expect(await store.verify(["base"])).toMatchObject([{ ok: true }]);
  closeSync(fd);
  server.close();
});
