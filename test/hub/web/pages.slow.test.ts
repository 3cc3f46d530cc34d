import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { beforeAll, expect, it } from "vitest";
import { formatBytes } from "../../../schemas/format-bytes.js";
import { MAX_README_LENGTH } from "../../../schemas/hub-api.js";
import { packagePath } from "../../../store/package-root.js";
import { TEST_PLATFORM } from "../../support/snapshots.js";
import { bytesOf } from "../../support/transfers.js";
import { newHub } from "../fixture.js";
import { filledHub, lastLink } from "./scene.js";
import { newVisitor } from "./visitor.js";

const PANDAS = "/r/demo/py-pandas/-/snapshots/latest";

let hub;
let visitor;
let admin;
beforeAll(async () => {
  hub = await filledHub();
  [visitor, admin] = [await newVisitor(hub), await newVisitor(hub, hub.adminToken)];
});

const listed = ({ html }) => [...html.matchAll(/<h2><a href="\/r\/([^"]+)"/g)].map((match) => match[1]);

it("shows each link's recipe and bytes, what a pull costs, and the pages of each file", async () => {
  const { snapshot } = hub.chain[2];
  const [base, numpy, pandas] = snapshot.links;
  const { text, html } = await visitor.get(PANDAS);
  expect(text).toContain(`demo/py-numpy:latest ${numpy.id.slice(7, 19)}+${formatBytes(bytesOf(numpy))}`);
  expect(text).toMatch(/eval import numpy .*eval import pandas/);
  expect(text).toContain(`Into an empty store${formatBytes(bytesOf(base, numpy, pandas))}`);
  expect(text).toContain(`With demo/py-base:latest${formatBytes(bytesOf(numpy, pandas))}`);
  expect(text).toContain(`With demo/py-numpy:latest${formatBytes(bytesOf(pandas))}`);
  expect(text).toContain("memory.bin 512.0 KiB16 data 16 copy 95 inherit 1 zero");
  expect(html).toContain("data between 63% and 75%, copy between 50% and 63%");
  expect(text).toContain("AuthenticAMD, 2.60 GHz");
  expect(text).toContain(snapshot.digest);
});

it("gives the manifest's exact bytes, and counts no pull for any page", async () => {
  const { html, headers } = await visitor.get("/r/demo/py-pandas/-/manifests/latest/raw");
  expect(html).toBe(Buffer.from(hub.chain[2].snapshot.manifestBytes).toString());
  expect(headers["content-type"]).toBe("application/json");
  await visitor.get(PANDAS);
  expect((await visitor.get("/r/demo/py-pandas")).text).toContain("0 pulls");
});

it("lists a tag's moves, and has a page for a link that no tag names", async () => {
  const middle = await hub.derive(hub.chain[0].snapshot);
  const top = await hub.derive(middle);
  for (const snapshot of [hub.chain[0].snapshot, top]) await hub.pusher.push(snapshot, "moves/app");
  const { text } = await admin.get("/r/moves/app/-/snapshots/latest");
  expect(text).toMatch(
    new RegExp(`${top.digest.slice(7, 19)} by admin.*${hub.chain[0].snapshot.digest.slice(7, 19)} by`),
  );
  expect((await admin.get(`/links/${lastLink(middle)}`)).text).toMatch(
    /No tag .* ends here.*moves\/app:latest/,
  );
});

it("filters, sorts and pages the search", async () => {
  const arm = await hub.derive(undefined, { platform: { ...TEST_PLATFORM, arch: "aarch64" } });
  const names = Array.from({ length: 23 }, (_, at) => `many/r${at + 10}`);
  for (const name of names) await hub.pusher.push(arm, name, { isPublic: true });
  const first = await visitor.get("/?platform=linux/aarch64&sort=name&owner=&q=");
  const next = /rel="next" href="([^"]+)"/.exec(first.html)[1].replaceAll("&amp;", "&");
  expect([listed(first), listed(await visitor.get(next))]).toEqual([names.slice(0, 20), names.slice(20)]);
  expect(listed(await visitor.get("/?owner=demo&sort=updated"))[0]).toBe("demo/py-pandas");
  await hub.anonymous.pull("demo/py-numpy", "latest");
  await expect.poll(async () => listed(await visitor.get("/"))[0], { timeout: 30_000 }).toBe("demo/py-numpy");
});

it("offers only the commands that can work", async () => {
  await hub.pusher.push(await hub.derive(undefined, { platform: undefined }), "other/monitor");
  const { text } = await admin.get("/r/other/monitor/-/snapshots/latest");
  expect(text).toMatch(/forkd pull .*Not bootable/);
  expect(text).not.toContain("forkd fork");

  await hub.admin.pushArtifact("other/artifact", "v1", ["bytes"]);
  expect((await admin.get("/r/other/artifact")).text).not.toContain("forkd pull");
  expect((await admin.get("/r/other/artifact/-/snapshots/v1")).headers.location).toBe(
    "/r/other/artifact/-/manifests/v1",
  );
});

it("indents a lineage only where it branches, and never far", async () => {
  const root = await hub.derive(undefined);
  for (let [spine, at] = [root, 0]; at < 12; at++) {
    await hub.pusher.push(await hub.derive(spine), `comb/tree:side${at}`);
    spine = await hub.derive(spine);
    if (at === 6 || at === 11) await hub.pusher.push(spine, `comb/tree:spine${at}`);
  }
  const { html, text } = await admin.get(`/links/${lastLink(root)}/lineage`);
  expect(text).toContain("24 links derive");
  expect(text).toMatch(/comb\/tree:side7\w{12}derives from comb\/tree:spine6/);
  let depth = 0;
  const depths = html.match(/<\/?ol/g).map((tag) => (tag === "<ol" ? ++depth : --depth));
  expect(Math.max(...depths)).toBe(6);
});

it("still shows a snapshot whose index is lost", async () => {
  const snapshot = await hub.derive(undefined);
  await hub.pusher.push(snapshot, "other/lost");
  await hub.tamper(await hub.keyOf(snapshot.links[0].index.digest), null);
  const { status, text } = await admin.get("/r/other/lost/-/snapshots/latest");
  expect([status, text]).toEqual([200, expect.stringMatching(/only totals.*2 data/)]);
});

it("keeps what was typed when a form is refused, and counts a line end once", async () => {
  const settings = "/r/demo/py-base/-/settings";
  const readme = "é".repeat(MAX_README_LENGTH + 1);
  const refused = await admin.post(settings, { description: "Typed", readme });
  expect(refused.status).toBe(400);
  expect(refused.html).toContain(readme);
  expect(refused.html).toContain('value="Typed"');
  expect((await admin.post(settings, { readme: "a\r\n".repeat(MAX_README_LENGTH / 2) })).status).toBe(303);
  expect((await admin.post(settings, { readme: "a".repeat(3_000_000) })).status).toBe(413);

  const token = await admin.post("/account/tokens", { name: "CI", days: "7", repositories: "not/a/name!" });
  expect(token.text).toContain("must be a name such as team/app");
  expect(token.html).toContain('value="not/a/name!"');
});

it("leads from a pasted reference to its page, and explains what is missing", async () => {
  const leadsTo = async (path) => (await visitor.get(path)).headers.location;
  expect(await leadsTo("/demo/py-pandas")).toBe("/r/demo/py-pandas");
  expect(await leadsTo("/r/demo/py-pandas/")).toBe("/r/demo/py-pandas");
  expect(await leadsTo("/Demo/py-pandas:latest")).toBe(PANDAS);
  const missing = await visitor.get("/r/demo/py-pandas/-/snapshots/v9");
  expect([missing.status, missing.text]).toEqual([
    404,
    expect.stringMatching(/has no version.*See its tags/),
  ]);
  expect((await visitor.get("/nowhere")).text).toContain("no page at this address");
  expect((await hub.anonymous.call("GET", "/nowhere")).error.code).toBe("NOT_FOUND");
  expect((await visitor.get("/api/v1/nowhere")).headers["content-type"]).toBe("application/json");
});

it("documents every operation of the OpenAPI document, and links only to types that it shows", async () => {
  const { paths } = await hub.anonymous.api("GET", "/openapi.json");
  const { text, html } = await visitor.get("/docs/api");
  for (const [path, methods] of Object.entries(paths)) {
    for (const method of Object.keys(methods)) expect(text).toContain(method.toUpperCase() + path);
  }
  expect(text).toContain("links[].remaining_bytes integerWhat a pull downloads");
  for (const [, anchor] of html.matchAll(/href="#([^"]+)"/g)) expect(html).toContain(`id="${anchor}"`);
});

it("tells an empty hub how to get its first snapshot, and a hurried visitor to wait", async () => {
  const empty = await newHub({}, { anonymousRateLimit: 1 });
  const guest = await newVisitor(empty);
  expect((await guest.get("/")).text).toContain(`/my-snapshot&quot; --hub ${empty.url} --public`);
  const answers = await Promise.all(Array.from({ length: 30 }, () => guest.get("/")));
  const refused = answers.find(({ status }) => status === 429);
  expect([refused.text, refused.headers["retry-after"]]).toEqual([expect.stringContaining("Too many"), "1"]);
});

it("ships its assets in the package, and lets browsers keep only the current ones", async () => {
  const listing = execFileSync("npm", ["pack", "--dry-run", "--json", "--ignore-scripts"], {
    cwd: packagePath(),
  });
  const packed = JSON.parse(listing)[0].files.map(({ path }) => path);
  for (const name of readdirSync(packagePath("hub/web/assets")))
    expect(packed).toContain(`hub/web/assets/${name}`);

  const [style] = /\/assets\/\w+\/site\.css/.exec((await visitor.get("/")).html);
  expect((await visitor.get(style)).headers["cache-control"]).toContain("immutable");
  expect((await visitor.get("/assets/older/sans.woff2")).headers).toMatchObject({
    "content-type": "font/woff2",
    "cache-control": "no-store",
  });
});
