import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { generateIdentity, identityToRecipient } from "age-encryption";
import { beforeAll, expect, it } from "vitest";
import { forkd } from "../support/cli.js";
import { startTestDaemon } from "../support/daemon.js";
import { probeHome } from "../support/guests.js";
import { startTestHub } from "../support/hub.js";
import { tempDir } from "../support/temp.js";

/** Two stores that begin alike, each with a hub: `local` is used directly, and `remote` through a daemon. */
let local, remote, daemon, recipient;

beforeAll(async () => {
  const [home, copy, client] = [await probeHome(), tempDir(), tempDir()];
  const identity = await generateIdentity();
  const FORKD_IDENTITY = join(tempDir(), "identity.txt");
  writeFileSync(FORKD_IDENTITY, identity);
  recipient = await identityToRecipient(identity);
  const [ours, theirs] = await Promise.all([startTestHub(), startTestHub()]);
  const envOf = (hub) => ({ FORKD_HUB_URL: hub.url, FORKD_HUB_TOKEN: hub.token, FORKD_IDENTITY });
  const token = randomBytes(16).toString("hex");
  writeFileSync(join(home, "token"), token);
  daemon = await startTestDaemon(home, {
    env: envOf(theirs),
    token,
    args: ["--token-file", join(home, "token")],
  });
  const { id } = await daemon.spawn("probe");
  for (const tag of ["twig", "leaf"]) await daemon.ok("POST", `/v1/sandboxes/${id}/branch`, { tag });
  await daemon.ok("DELETE", `/v1/sandboxes/${id}`);
  // Node's own copy would fill the holes of the restored files.
  execFileSync("cp", ["-a", `${home}/.`, copy]);

  const runner =
    (env, flags, folder, hub) =>
    async (...args) => {
      const { code, stdout, stderr } = await forkd([...args, ...flags], env);
      const general = (text) =>
        text
          .replaceAll(folder, "HOME")
          .replaceAll(hub.host, "HUB")
          .replace(/(created(_at_unix")?: +)\S+/g, "$10");
      return { code, stdout: general(stdout), stderr: general(stderr) };
    };
  local = runner({ FORKD_HOME: copy, ...envOf(ours) }, [], copy, ours);
  const bare = { FORKD_URL: daemon.url, FORKD_TOKEN: token, FORKD_HOME: client, NODE_OPTIONS: "--no-addons" };
  remote = runner(bare, ["--daemon"], home, theirs);
});

async function alike(line, code = 0) {
  const [here, there] = await Promise.all([local(...line.split(" ")), remote(...line.split(" "))]);
  expect(there, line).toMatchObject({ code, stdout: here.stdout });
  expect(here.code, here.stderr).toBe(code);
  if (code !== 0) expect(there.stderr).toBe(here.stderr);
  return there;
}

it("lists, describes and compacts as in a local store", async () => {
  expect((await alike("images --json")).stdout).toContain('"tag": "leaf"');
  expect((await alike("snapshot-info leaf")).stdout).toContain("parent_tag:  twig");
  await alike("snapshot-info absent", 1);
  await alike("snapshot-info ..", 1);
  expect((await alike("snapshot-compact --from leaf --to flat --onto probe --json")).stdout).toContain(
    "compact:leaf",
  );
  await alike("snapshot-compact --from flat --to flat --force");
});

it("pushes and pulls as from a local store, and asks before private links become public", async () => {
  await alike("push admin/probe");
  await alike("push --tag twig admin/open --public", 1);
  expect((await alike("push --tag twig admin/open --public --yes --add-platform")).stderr).toContain(
    "Warning: ",
  );
  expect((await alike("snapshot-info admin/open")).stdout).toContain("to_download:");
  expect((await alike("pull admin/open --tag copy")).stdout).toContain("Platform: ");
  await alike("pull admin/probe --tag copy", 1);
  await alike("push admin/probe --format v2", 2);
  const sealed = await remote("push", "--tag", "leaf", "admin/sealed", "--recipient", recipient);
  expect(sealed.stdout).toContain("encrypted (private)");
  expect((await daemon.cli(["pull", "admin/sealed", "--daemon", "--json"])).json.digest).toBe(
    (await daemon.ok("GET", "/v1/snapshots/leaf")).digest,
  );
});

it("removes tags that have dependents, goes on past a missing one, and keeps a paused sandbox's state", async () => {
  expect((await alike("rmi absent twig", 1)).stdout).toBe("Removed twig\n");
  const { id } = await daemon.spawn("probe");
  await daemon.ok("POST", `/v1/sandboxes/${id}/pause`);
  const { tags } = await daemon.ok("GET", "/v1/store");
  const state = tags.find(({ tag }) => tag.startsWith("paused-")).tag;
  expect(await remote("rmi", "--force", state)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(id),
  });
  await daemon.ok("POST", `/v1/sandboxes/${id}/resume`);
});

it.each([
  ["--hub", "rmi probe --hub 127.0.0.1:1"],
  ["--identity", "pull admin/probe --identity key.txt"],
  ["--encrypt", "push admin/probe --encrypt"],
])("refuses %s by name", async (flag, line) => {
  const { code, stderr } = await remote(...line.split(" "));
  expect([code, stderr]).toEqual([2, expect.stringMatching(`${flag} .*cannot be used with --daemon`)]);
});

it("keeps to the local store without the flag, and says so if FORKD_URL is set", async () => {
  const run = await forkd(["images", "--json"], { FORKD_HOME: tempDir(), FORKD_URL: daemon.url });
  expect([run.json, run.stderr]).toEqual([[], expect.stringContaining("Add --daemon")]);
  expect((await local("images")).stderr).toBe("");
});
