import { cpSync, existsSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, it } from "vitest";
import { parseDuration, parseSize } from "../../cli/options/quantities.js";
import { readText } from "../../cli/options/read-text.js";
import { newHubPlace } from "../support/hub.js";
import { tempDir } from "../support/temp.js";
import { expectFailure } from "../support/transfers.js";
import { Client, digestOf } from "./client.js";
import { newHub } from "./fixture.js";

let hub;
beforeAll(async () => {
  hub = await newHub();
});

async function ok(line, options) {
  const result = await hub.run(Array.isArray(line) ? line : line.split(" "), options);
  expect(result.code, result.stderr).toBe(0);
  return result;
}

it("manages users, organisations and tokens of a hub that is serving", async () => {
  await ok("user add alice --password-stdin --quota 1GiB", { input: "a long password\r\n" });
  await hub.anonymous.api("POST", "/login", { username: "alice", password: "a long password" });
  await hub.admin.pushArtifact("team/early", "v1", []);
  expectFailure(await hub.run(["org", "add", "team"]), "FORKD_HUB_REFUSED", /team\/early.*\n.*--adopt/);
  await ok("org add team --adopt");
  await ok("org add-member team alice");
  expect((await ok("user list")).stdout).toMatch(/^admin +yes +none .*\nalice +no +1.0 GiB /m);
  expect((await ok("org show team --json")).json.members).toEqual([{ user: "alice", role: "write" }]);

  const made = await ok("token create --user alice --name ci --repository team/* --expires 1d");
  const alice = new Client(hub.url, made.stdout.trim());
  await alice.pushArtifact("team/app", "v1", []);
  expect(await alice.outcome("POST", "/v2/alice/app/blobs/uploads/")).toBe("403 DENIED");
  const [token] = (await ok("token list --user alice --json")).json.tokens;
  expect(Math.round((Date.parse(token.expires_at) - Date.parse(token.created_at)) / 1000)).toBe(86_400);
  await ok(`token revoke ${token.id}`);
  expect(await alice.outcome("GET", "/v2/")).toBe("401 UNAUTHORIZED");

  expect((await ok("user set alice --admin --json")).json).toMatchObject({
    admin: true,
    quota_bytes: 2 ** 30,
  });
  expect((await ok("user set alice --quota none --json")).json).toMatchObject({
    admin: true,
    quota_bytes: null,
  });
  expectFailure(
    await hub.run(["token", "create", "--user", "nobody"]),
    "FORKD_HUB_REFUSED",
    /no user named nobody/,
  );
  expectFailure(
    await hub.run(["org", "remove", "alice"]),
    "FORKD_HUB_REFUSED",
    /no organisation named alice/,
  );
  expect(hub.auditLines().at(-1)).toMatchObject({ action: "account.change", actor: "(operator)" });
});

it("sets a repository's README and rules, locks a tag, and collects", async () => {
  for (const tag of ["v1", "v2", "v3"]) await hub.admin.pushArtifact("demo/app", tag, [`layer ${tag}`]);
  const readme = join(tempDir(), "Lisez moi.md");
  writeFileSync(readme, Buffer.from("\uFEFF# Café\r\n", "utf16le"));
  await ok([
    "repository",
    "set",
    "Demo/App",
    "--readme",
    readme,
    "--keep-last",
    "1",
    "--visibility",
    "public",
  ]);
  expect(await hub.anonymous.api("GET", "/repositories/demo/app")).toMatchObject({
    readme: "# Café\n",
    keep_last: 1,
  });
  expect((await ok("repository list --owner demo")).stdout).toMatch(
    /^NAME .*\ndemo\/app +public +0 +[\d-]+\n$/,
  );
  await ok("tag lock demo/app:v1");
  expect((await ok("gc")).stdout).toBe("Nothing to remove\n");
  expect((await ok("gc --grace 0 --dry-run")).stdout).toBe(
    "Would remove demo/app:v2\nWould free 8 B: 1 tag, 1 manifest, 1 blob\n",
  );
  expect((await ok("gc --grace 0s --json")).json).toMatchObject({ tags: ["demo/app:v2"], freed_bytes: 8 });
  expect((await ok("usage --json")).json.stored_bytes).toBe(await hub.storedBytes());
  expect((await ok("usage")).stdout).toMatch(/^Stored: \d.*\nWithout sharing: \d.*\n.*\nOWNER .*\ndemo /m);
});

it("exempts a repository from gc's rule, and removes a manifest by its digest", async () => {
  const pushed = [];
  for (const tag of ["v1", "v2"]) pushed.push(await hub.admin.pushArtifact("demo/all", tag, [tag]));
  const expiring = async () => (await hub.collect({ keepLast: 1, dryRun: true })).tags;
  expect((await ok("repository set demo/all --keep-last all")).stdout).toMatch(/tags kept: all\n/);
  expect(await expiring()).toEqual([]);
  await ok("repository set demo/all --keep-last default");
  expect(await expiring()).toEqual(["demo/all:v1"]);
  await ok(`tag remove demo/all@${pushed[0].digest}`);
  expect(await hub.admin.tags("demo/all")).toEqual(["v2"]);
});

it("backs up a serving hub so that a copy serves the same, and fails verify on damage", async () => {
  const { digest } = await hub.admin.pushArtifact("demo/saved", "v1", ["precious"]);
  const copy = await newHubPlace();
  mkdirSync(copy.location.data);
  const file = join(copy.location.data, "hub.db");
  expect((await ok(["backup", file, "--json"])).json).toEqual({
    path: file,
    size_bytes: statSync(file).size,
  });
  expect(statSync(file).mode & 0o777).toBe(0o600);
  expectFailure(await hub.run(["backup", file]), "FORKD_BAD_INPUT", /exists already/);
  cpSync(join(hub.location.data, "storage"), join(copy.location.data, "storage"), { recursive: true });

  await hub.tamper(await hub.keyOf(digestOf("precious")), "PRECIOUS");
  const verified = await hub.run(["verify"]);
  expect(verified.stdout).toContain(`blob ${digestOf("precious")}: wrong digest\n  affects demo/saved:v1\n`);
  expect(verified.code).toBe(1);
  expect((await copy.run(["verify"])).code).toBe(0);
  expect(await (await newHub({ place: copy })).admin.pull("demo/saved", "v1")).toBe(digest);
});

it("adds a user before the first start, and without being told of the storage", async () => {
  const place = await newHubPlace();
  expect((await place.run(["user", "add", "early"])).stderr).toMatch(/^Made a new hub in/);
  const { url } = await newHub({ place }, { storage: tempDir() });
  const { stdout } = await place.run(["token", "create", "--user", "early"]);
  await new Client(url, stdout.trim()).pushArtifact("early/app", "v1", []);
  expectFailure(await place.run(["gc"]), "FORKD_HUB_CONFIG", /is not where this hub keeps its blobs/);
});

it("makes no hub out of a mistyped folder", async () => {
  const place = await newHubPlace();
  expectFailure(await place.run(["gc"]), "FORKD_HUB_CONFIG", /there is no hub in/);
  expect(existsSync(place.location.data)).toBe(false);
  expect((await place.run(["gc", "--grace", "2"])).code).toBe(2);
});

it("reads times, sizes and text as people write them", async () => {
  expect(["0", "1.5h", "1h30m", " 90 M", "250ms"].map(parseDuration)).toEqual([0, 5.4e6, 5.4e6, 5.4e6, 250]);
  expect(["10", "2k", "1.5 GiB", "2MB", "3Mi"].map(parseSize)).toEqual([
    10,
    2048,
    1.5 * 2 ** 30,
    2e6,
    3 << 20,
  ]);
  for (const typed of ["", "-1", "1,5h", "5 x", "1e400"]) {
    expect(() => parseDuration(typed)).toThrow(/Give a time/);
    expect(() => parseSize(typed)).toThrow(/Give a size/);
  }
  for (const bytes of [Buffer.from("café", "latin1"), Buffer.from("cafe", "utf16le")]) {
    await expect(readText([bytes], "it", 100)).rejects.toThrow(/not text in UTF-8/);
  }
});
