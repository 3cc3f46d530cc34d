import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { Fill } from "../../../hub/mirror/fill.js";
import { Spool } from "../../../hub/mirror/spool.js";
import { blobsOf } from "../../../schemas/manifest.js";
import { withBody } from "../../support/servers.js";
import { until } from "../../support/services.js";
import { noise } from "../../support/snapshots.js";
import { tempDir } from "../../support/temp.js";
import { digestOf } from "../client.js";
import { onEachBackEnd } from "../fixture.js";
import { holdBlobs, newMirror, newUpstream, pushChain, storedDigests, untilStored } from "./scene.js";

const MIB = 2 ** 20;

/** One cold layer, in a manifest that the mirror knows. */
async function coldLayer(size, backEnds) {
  const upstream = await newUpstream();
  const bytes = noise("layer", size);
  await upstream.admin.pushArtifact("team/app", "v1", [bytes]);
  const mirror = await newMirror(upstream, backEnds);
  await mirror.admin.ok("GET", "/v2/hq/team/app/manifests/v1");
  const digest = digestOf(bytes);
  const path = `/v2/hq/team/app/blobs/${digest}`;
  const range = async (start, end, hub = mirror) =>
    (await hub.admin.ok("GET", path, undefined, { range: `bytes=${start}-${end - 1}` })).bytes;
  const begin = () => fetch(mirror.url + path, { headers: { authorization: `Bearer ${mirror.adminToken}` } });
  return { upstream, mirror, bytes, digest, path, range, begin };
}

onEachBackEnd("a mirror's replicas", (backEnds) => {
  test("fetch a cold snapshot once for 50 clients", async ({ annotate }) => {
    const upstream = await newUpstream();
    const { snapshot } = await pushChain(upstream, { pages: 128 });
    const first = await newMirror(upstream, backEnds);
    const replicas = [first, await newMirror(upstream, { place: first.place })];
    const pulls = Array.from({ length: 50 }, (_, at) => replicas[at % 2].admin.pull("hq/team/app", "v1"));
    expect(await Promise.all(pulls)).toEqual(Array(50).fill(snapshot.digest));

    const blobs = blobsOf(snapshot);
    await untilStored(
      first,
      blobs.map(({ digest }) => digest),
    );
    const ratio = upstream.sent() / blobs.reduce((sum, { size }) => sum + size, 0);
    await annotate(`upstream sent ${ratio.toFixed(4)} times the snapshot`);
    expect(ratio).toBeGreaterThan(1);
    expect(ratio).toBeLessThanOrEqual(1.05);
  });

  test("take over the fill of one that died, and serve ranges meanwhile", async () => {
    const { mirror, digest, path, bytes, range } = await coldLayer(MIB, backEnds);
    const lease = { mirror: "hq", digest, owner: "dead", lease_until: Date.now() + 60_000 };
    await mirror.inner.db.write((tx) => tx.insertInto("mirror_fills").values(lease).execute());
    const whole = mirror.admin.ok("GET", path);
    expect((await range(5000, 9000)).equals(bytes.subarray(5000, 9000))).toBe(true);
    expect(await storedDigests(mirror)).toEqual([]);

    await mirror.inner.db.write((tx) => tx.updateTable("mirror_fills").set({ lease_until: 0 }).execute());
    expect(digestOf((await whole).bytes)).toBe(digest);
    await untilStored(mirror, [digest]);
  });
});

test("streams a blob while it fills, and serves ranges behind and far ahead of the fill", async () => {
  const { upstream, mirror, bytes, digest, range, begin } = await coldLayer(6 * MIB);
  const release = holdBlobs(upstream, 100_000);
  const whole = await begin();
  expect(whole.status).toBe(200);
  expect((await range(10, 50_000)).equals(bytes.subarray(10, 50_000))).toBe(true);
  expect((await range(5 * MIB, 5 * MIB + 999)).equals(bytes.subarray(5 * MIB, 5 * MIB + 999))).toBe(true);
  expect(await storedDigests(mirror)).toEqual([]);
  release();
  expect(digestOf(Buffer.from(await whole.arrayBuffer()))).toBe(digest);
  expect(upstream.front.seen("GET", digest)).toHaveLength(2);
});

test("completes a blob of which only ranges were read, and fetches no byte twice", async () => {
  const { upstream, mirror, bytes, digest, range } = await coldLayer(5 * MIB);
  const starts = [4 * MIB, 0, 4 * MIB, 2 * MIB];
  const parts = await Promise.all(starts.map((start) => range(start, start + MIB / 2)));
  expect(parts.map(digestOf)).toEqual(
    starts.map((start) => digestOf(bytes.subarray(start, start + MIB / 2))),
  );
  await untilStored(mirror, [digest]);
  expect(upstream.sent()).toBeLessThan(bytes.length * 1.01);
});

test("finishes a fill whose client left", async () => {
  const { upstream, mirror, digest, begin } = await coldLayer(MIB);
  const release = holdBlobs(upstream, 1000);
  await (await begin()).body.cancel();
  release();
  await untilStored(mirror, [digest]);
  expect(upstream.front.seen("GET", digest)).toHaveLength(1);
});

test("goes on where upstream broke off", async () => {
  const { upstream, mirror, digest, path } = await coldLayer(MIB);
  upstream.front.fault = (req, res, forward) =>
    !req.headers.range &&
    forward(withBody(res, (body) => res.write(body.subarray(0, 4096), () => res.destroy())));
  expect(digestOf((await mirror.admin.ok("GET", path)).bytes)).toBe(digest);
});

test("stores no blob that fails its digest, and fetches it afresh", async () => {
  const { upstream, mirror, digest, path } = await coldLayer(100_000);
  upstream.front.fault = (_req, res, forward) => forward(withBody(res, (body) => res.end(body.fill(1))));
  await mirror.admin.call("GET", path);
  const leases = mirror.inner.db.read.selectFrom("mirror_fills").selectAll();
  await until(async () => (await leases.execute()).length === 0);
  expect(await mirror.objects()).toEqual([]);

  upstream.front.fault = () => false;
  expect(digestOf((await mirror.admin.ok("GET", path)).bytes)).toBe(digest);
  await untilStored(mirror, [digest]);
});

test("fetches again what verification found damaged", async () => {
  const { mirror, digest, path } = await coldLayer(100_000);
  await mirror.admin.ok("GET", path);
  await untilStored(mirror, [digest]);
  await mirror.tamper(await mirror.keyOf(digest), noise("rot", 100_000));
  expect((await mirror.run(["verify"])).code).toBe(1);
  expect(digestOf((await mirror.admin.ok("GET", path)).bytes)).toBe(digest);
});

test("a fill gives any readers their bytes, whether or not its source takes ranges", async () => {
  const bytes = noise("fill", 5 * MIB);
  const folder = tempDir();
  const position = fc.integer({ min: 0, max: bytes.length - 1 });
  const ranges = fc.array(fc.tuple(position, position), { minLength: 1, maxLength: 6 });
  const property = fc.asyncProperty(ranges, fc.boolean(), async (pairs, takesRanges) => {
    async function* chunks(start, end) {
      for (let at = start; at < end; at += 300_000) yield bytes.subarray(at, Math.min(end, at + 300_000));
    }
    const fill = new Fill(bytes.length, await Spool.open(folder), {
      open: async (start, end) =>
        takesRanges
          ? { firstByte: start, chunks: chunks(start, end) }
          : { firstByte: 0, chunks: chunks(0, bytes.length) },
      retry: (attempt) => attempt(),
    });
    const read = async (pair) => {
      const [start, end] = pair.toSorted((a, b) => a - b);
      const { body } = await fill.open({ start, end }, false);
      expect(Buffer.concat(await body.toArray()).equals(bytes.subarray(start, end + 1))).toBe(true);
    };
    await Promise.all([...pairs.map(read), fill.complete(async () => false)]);
    await read([0, bytes.length - 1]);
    fill.release();
  });
  await fc.assert(property, { seed: 16, numRuns: 20 });
});

test("a reader of a blob that another replica fetches gets a little every few seconds", async () => {
  const bytes = noise("fill", MIB);
  const open = vi.fn(async (start, end) => ({ firstByte: start, chunks: [bytes.subarray(start, end)] }));
  const fill = new Fill(bytes.length, await Spool.open(tempDir()), { open, retry: (attempt) => attempt() });
  const now = vi.spyOn(performance, "now").mockReturnValue(0);
  onTestFinished(() => now.mockRestore());
  const opening = fill.open({ start: 0, end: MIB - 1 }, true);
  expect(open).not.toHaveBeenCalled();
  now.mockReturnValue(6000);
  fill.wake();
  const { body } = await opening;
  expect(open.mock.calls).toEqual([[0, 16_384]]);

  fill.allowBulk();
  expect(Buffer.concat(await body.toArray()).equals(bytes)).toBe(true);
  fill.release();
});
