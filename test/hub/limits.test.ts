import { once } from "node:events";
import { request } from "node:http";
import { beforeAll, expect, it, onTestFinished, vi } from "vitest";
import { encodeManifest, MAX_DEPTH, MAX_MANIFEST_BYTES } from "../../schemas/manifest.js";
import { encodeIndex } from "../../store/format/encode-index.js";
import { noise } from "../support/snapshots.js";
import { artifactOf, descriptorOf, digestOf, pausedBody } from "./client.js";
import { newHub } from "./fixture.js";

let hub;
beforeAll(async () => {
  hub = await newHub({}, { maxBlobBytes: 1000 });
});

/** Announces `size` bytes and sends none, so an answer shows that the hub did not wait for them. */
async function announce(method, path, size) {
  const headers = { authorization: `Bearer ${hub.adminToken}`, "content-length": size };
  const outgoing = request(hub.url + path, { method, headers, agent: false });
  outgoing.flushHeaders();
  const [answer] = await once(outgoing, "response");
  const { errors } = JSON.parse(Buffer.concat(await answer.toArray()));
  outgoing.destroy();
  return `${answer.statusCode} ${errors[0].message}`;
}

it("states its limits", async () => {
  expect((await hub.anonymous.api("GET", "/hub")).limits).toEqual({
    manifest_bytes: 4 << 20,
    blob_bytes: 1000,
    chain_links: 130,
    name_length: 255,
    requests_per_second: 20_000,
    anonymous_requests_per_second: 1000,
  });
});

it("takes a manifest at the limit, and refuses a byte more without reading it", async () => {
  await hub.admin.push("a/b", "full", artifactOf([]).padEnd(MAX_MANIFEST_BYTES), ["{}"]);
  const path = "/v2/a/b/manifests/over";
  expect(await announce("PUT", path, MAX_MANIFEST_BYTES + 1)).toMatch(
    /^413 the manifest .* the limit is 4194304/,
  );
  const endless = pausedBody(Buffer.alloc(MAX_MANIFEST_BYTES + 1));
  expect(await hub.admin.outcome("PUT", path, endless.body)).toBe("413 SIZE_INVALID");
  expect(await announce("POST", "/api/v1/login", 2 << 20)).toMatch(/^413 the body .* the limit is 1048576/);
});

it("takes a blob at the limit, and refuses a byte more however it comes", async () => {
  await hub.admin.pushBlob("a/b", noise(1, 1000));
  const before = await hub.storedBytes();
  const whole = `/v2/a/b/blobs/uploads/?digest=${digestOf("x")}`;
  expect(await announce("POST", whole, 2 ** 40)).toMatch(/^413 the blob .* the limit is 1000/);
  expect(await hub.admin.outcome("POST", whole, pausedBody(noise(1, 1001)).body)).toBe("413 SIZE_INVALID");

  const upload = await hub.admin.beginUpload("a/b");
  await hub.admin.ok("PATCH", upload, noise(1, 600));
  expect(await announce("PATCH", upload, 401)).toMatch(/^413 the blob has at least 1001 bytes/);
  expect(await announce("PUT", `${upload}?digest=${digestOf("x")}`, 401)).toMatch(/^413/);
  expect(await hub.admin.outcome("PATCH", upload, pausedBody(noise(1, 401)).body)).toBe("413 SIZE_INVALID");
  expect(await hub.storedBytes()).toBe(before + 600);
});

it("takes a chain of the greatest depth, and refuses a deeper one", async () => {
  const links = [];
  const content = { disk: digestOf(""), memory: digestOf("") };
  for (let depth = 0; depth <= MAX_DEPTH + 2; depth++) {
    const { id, blob } = encodeIndex(
      { parent: links.at(-1)?.id, recipe: [{ kind: "import" }], files: [], content },
      [],
    );
    await hub.admin.pushBlob("a/deep", blob);
    links.push({ id, index: descriptorOf(blob), data: [] });
  }
  const chain = (depth) => encodeManifest({ links: links.slice(0, depth + 1) });
  await hub.admin.push("a/deep", "v1", chain(MAX_DEPTH), ["{}"]);
  expect((await hub.admin.api("GET", "/repositories/a/deep/-/snapshots/v1")).links.at(-1).depth).toBe(128);
  for (const [depth, message] of [
    [MAX_DEPTH + 1, "the chain has depth 129; the limit is 128"],
    [MAX_DEPTH + 2, "the chain has 131 links; the limit is 130"],
  ]) {
    expect(await hub.admin.putManifest("a/deep", "v2", chain(depth))).toMatchObject({
      status: 400,
      error: { message },
    });
  }
});

it("takes names at the limit, and refuses longer ones", async () => {
  const name = `a/${"n".repeat(253)}`;
  await hub.admin.pushArtifact(name, "t".repeat(128), []);
  const long = await hub.admin.call("POST", `/v2/${name}n/blobs/uploads/`);
  expect(long).toMatchObject({
    outcome: "400 NAME_INVALID",
    error: { hint: expect.stringContaining("255") },
  });
  const tag = await hub.admin.putManifest(name, "t".repeat(129), artifactOf([]));
  expect(tag).toMatchObject({ status: 400, error: { hint: expect.stringContaining("128") } });
});

it("limits each account and each anonymous address apart, and never the probes", async () => {
  const limited = await newHub({}, { rateLimit: 4, anonymousRateLimit: 2 });
  const alice = await limited.user("alice");
  const start = Math.ceil(performance.now());
  const clock = vi.spyOn(performance, "now").mockReturnValue(start);
  onTestFinished(() => clock.mockRestore());
  const admitted = async (client, path = "/api/v1/hub") => {
    const answers = [];
    for (let n = 0; n < 25; n++)
      answers.push(await client.call("GET", path, undefined, { "x-forwarded-for": `192.0.2.${n}` }));
    return answers.filter(({ status }) => status === 200).length;
  };
  expect([await admitted(limited.anonymous), await admitted(alice)]).toEqual([10, 20]);
  expect(await alice.call("GET", "/v2/")).toMatchObject({
    outcome: "429 TOOMANYREQUESTS",
    headers: { "retry-after": "1" },
    error: { message: "too many requests; the limit is 4 a second" },
  });
  expect(await admitted(limited.anonymous, "/healthz")).toBe(25);
  await limited.admin.ok("GET", "/v2/");
  clock.mockReturnValue(start + 1000);
  expect(await admitted(alice)).toBe(4);
});

it("tells a wrong method from a wrong path", async () => {
  const answer = await hub.admin.call("POST", "/v2/a/b/manifests/v1");
  expect(answer).toMatchObject({ outcome: "405 UNSUPPORTED", headers: { allow: "GET, PUT, DELETE" } });
  expect(await hub.admin.outcome("GET", "/api/v1/nothing")).toBe("404 NOT_FOUND");
});
