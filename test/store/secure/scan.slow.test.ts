import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { scan } from "../../../store/index.js";
import { MARKERS, MAX_MARKER_BYTES } from "../../../store/scan/rules.js";
import { startTestHub } from "../../support/hub.js";
import { addSnapshot, tempStore } from "../../support/snapshots.js";
import { expectFailure, newUser } from "../../support/transfers.js";
import { everyKind, githubToken, pagesWith, privateKey } from "./planted.js";

const PAGE = 4096;
const memory = (store, bytes, more) => addSnapshot(store, { files: { "memory.bin": bytes }, ...more });
const findingsIn = async (bytes) => {
  const store = await tempStore();
  return (await scan(store, await memory(store, bytes))).findings;
};

describe("the secret scan", () => {
  it.each(Object.entries(everyKind()))("finds a %s wherever a page ends within it", async (kind, value) => {
    const offsets = Array.from({ length: value.length + 3 }, (_, cut) => (2 * cut + 1) * PAGE - cut);
    const findings = await findingsIn(
      pagesWith(kind, 2 * offsets.length, Object.fromEntries(offsets.map((at) => [at, value]))),
    );
    expect(findings).toMatchObject([{ kind, file: "memory.bin", offset: PAGE, occurrences: offsets.length }]);
    expect(JSON.stringify(findings)).not.toContain(
      value.substr(value.length - (kind === "private-key" ? 60 : 14), 12),
    );
  });

  it("has markers that fit the edges it keeps", () => {
    expect(MARKERS.filter(({ length }) => length < 3 || length > MAX_MARKER_BYTES)).toEqual([]);
  });

  it("gives a key one fingerprint, however its lines end", async () => {
    const key = privateKey();
    const forms = { 100: key, 1000: key.replaceAll("\n", "\r\n"), 2000: JSON.stringify(key) };
    expect(await findingsIn(pagesWith(1, 1, forms))).toMatchObject([{ occurrences: 3 }]);
  });

  it("passes over placeholders, labels without a key, and words that end like a prefix", async () => {
    const [begin, , , , end] = privateKey().split("\n");
    const texts = [`ghp_${"x".repeat(36)}`, `${begin}\0${end}`, `disk-${githubToken(1).slice(4).repeat(2)}`];
    expect(await findingsIn(pagesWith(1, 1, { 100: texts.join("\0") }))).toEqual([]);
  });

  it.each([0, 1])("joins a new page to an inherited one, of a link scanned before (%i)", async (kept) => {
    const store = await tempStore();
    const whole = pagesWith(1, 2, { [PAGE - 2]: githubToken(1) });
    const half = pagesWith(2, 2);
    whole.copy(half, kept * PAGE, kept * PAGE, (kept + 1) * PAGE);
    const parent = await memory(store, half);
    expect((await scan(store, parent)).findings).toEqual([]);
    const child = await memory(store, whole, { parent });
    expect(await scan(store, child)).toMatchObject({
      scannedLinks: 1,
      findings: [{ link: child.links[1].id, offset: PAGE - 2 }],
    });
  });

  it("reads the disk, CPU state, recipes and the image's environment", async () => {
    const store = await tempStore();
    const snapshot = await addSnapshot(store, {
      files: {
        "rootfs.ext4": pagesWith(1, 600, { [500 * PAGE + 7]: githubToken(1) }),
        vmstate: Buffer.from(githubToken(2)),
      },
      recipe: [
        { kind: "image", kernel: "k", env: [`TOKEN=${githubToken(3)}`] },
        { kind: "exec", command: `echo '${privateKey()}'` },
      ],
    });
    const { findings } = await scan(store, snapshot);
    expect(findings.map(({ file }) => file).sort()).toEqual(["recipe", "recipe", "rootfs.ext4", "vmstate"]);
    expect(findings.find(({ file }) => file === "rootfs.ext4").offset).toBe(500 * PAGE + 7);
  });

  it("caches results without the values, and makes a damaged cache again", async () => {
    const store = await tempStore();
    const snapshot = await memory(store, pagesWith(1, 1, { 9: githubToken(1) }), { tag: "a" });
    const first = await scan(store, snapshot);
    await store.prune();
    expect(await scan(store, snapshot)).toEqual({ ...first, scannedLinks: 0 });
    const folder = join(store.home, "store/links");
    const cache = join(
      folder,
      readdirSync(folder).find((name) => name.includes(".scan-")),
    );
    expect(readFileSync(cache, "utf8")).not.toContain(githubToken(1).slice(4, 12));
    writeFileSync(cache, "[{");
    expect(await scan(store, snapshot)).toEqual(first);
  });
});

describe("publishing", async () => {
  const hub = await startTestHub();
  const publisher = () => newUser(hub.url, { FORKD_HUB_TOKEN: hub.token });

  it("stops at a secret that a later link deleted, until its fingerprint is allowed", async () => {
    const user = await publisher();
    const parent = await memory(user.store, pagesWith(1, 2, { 5000: githubToken(1) }));
    await memory(user.store, pagesWith(2, 2), { parent, tag: "app" });
    const refused = await user.run(["push", "demo/app", "--public"]);
    expect(refused.code).toBe(1);
    expect(refused.stderr).toContain(
      `github-token ghp_******** in link ${parent.links[0].id.slice(7, 19)} (an ancestor), memory.bin at offset 5000`,
    );
    expect(refused.stderr).toMatch(/still in the chain.*FORKD_SECRET_FOUND/);
    expect(await hub.objects()).toEqual([]);

    const scanned = await user.run(["scan", "app", "--json"]);
    expect(scanned.code).toBe(1);
    const allow = ["--allow-secret", scanned.json.findings[0].fingerprint];
    await user.ok(["scan", "app", ...allow]);
    await user.ok(["push", "demo/app", "--public", ...allow]);
    // The repository is public now, so no flag is needed for a push to be scanned.
    expect((await user.run(["push", "demo/app:v2"])).stderr).toContain("FORKD_SECRET_FOUND");
    const slip = await user.run(["scan", "app", "--allow-secret", githubToken(1)]);
    expectFailure(slip, "FORKD_BAD_INPUT", /16 hex digits/);
    expect(slip.stderr).not.toContain(githubToken(1));
  });

  it("warns when a repository turns public with a snapshot that was never scanned", async () => {
    const user = await publisher();
    const snapshot = await memory(user.store, pagesWith(3, 2));
    const makePublic = (name) => hub.run(["repository", "set", name, "--visibility", "public"]);
    await user.push(snapshot, "demo/unscanned");
    expect((await makePublic("demo/unscanned")).stderr).toMatch(/1 snapshot that no publisher scanned/);
    await scan(user.store, snapshot);
    await user.push(snapshot, "demo/scanned");
    expect(await makePublic("demo/scanned")).toMatchObject({ code: 0, stderr: "" });
  });

  it("does not warn about the very snapshot that a public push has just scanned", async () => {
    const user = await publisher();
    const warnings = async (snapshot, reference) => {
      const notices = [];
      await user.push(snapshot, reference, {
        isPublic: true,
        onProgress: ({ message }) => notices.push(message),
      });
      return notices.filter((message) => message?.startsWith("Warning"));
    };
    const [same, old, fresh] = await Promise.all(
      [4, 5, 6].map((seed) => memory(user.store, pagesWith(seed, 2))),
    );
    await user.push(same, "demo/same");
    expect(await warnings(same, "demo/same")).toEqual([]);
    await user.push(old, `demo/mixed@${old.digest}`);
    expect(await warnings(fresh, "demo/mixed")).toEqual([
      expect.stringContaining("1 snapshot that no publisher"),
    ]);
  });
});
