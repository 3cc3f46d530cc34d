import { beforeAll, beforeEach, describe, expect, it } from "vitest";
import { askProbe } from "../../runtime/bake/probe.js";
import { chooseRoute } from "../../runtime/host/route.js";
import { Reader } from "../../runtime/monitor/wire.js";
import { MAX_WORKING_SET, WorkingSet } from "../../runtime/monitor/working-set.js";
import { openEngine, probeHome } from "../support/guests.js";
import { statusOf } from "../support/processes.js";

const MIB = 2 ** 20;
const PAGE = 4096;
const LONG_TIMEOUT = { timeout: 60_000, interval: 200 };
const anonymousKib = (child) => Number.parseInt(statusOf(child.pid).RssAnon, 10);
const storeIn = (child, addresses, value) =>
  Promise.all(addresses.map((address) => askProbe(child, "store", address, value)));
const loadFrom = (child, addresses) =>
  Promise.all(addresses.map((address) => askProbe(child, "load", address)));
const pagesFrom = (start, count) => Array.from({ length: count }, (_, page) => start + page * PAGE);
let engine;

beforeAll(async () => {
  engine = await openEngine(await probeHome());
});

describe("a child's memory", () => {
  beforeEach(({ skip }) =>
    skip(chooseRoute("probe") !== "direct", "without /dev/kvm, the monitor is not a process of this host"),
  );

  it("is given back where it equals the snapshot's again, and kept where it does not", async () => {
    const [child] = await engine.fork("probe");
    const before = anonymousKib(child);
    const [restored, changed] = [pagesFrom(64 * MIB, 2000), pagesFrom(96 * MIB, 100)];
    await storeIn(child, [...restored, ...changed], 7);
    await storeIn(child, restored, 0);
    expect(anonymousKib(child) - before).toBeGreaterThan(8000);
    await expect.poll(() => anonymousKib(child) - before, LONG_TIMEOUT).toBeLessThan(1200);
    expect(await loadFrom(child, changed)).toEqual(changed.map(() => 7));
    expect(await loadFrom(child, restored)).toEqual(restored.map(() => 0));
  });

  it("is branched as it is after pages were given back, over a branch's overlay too", async () => {
    // A branch restores as an overlay only if it is small beside its parent.
    const [filler] = await engine.fork("probe");
    await askProbe(filler, "dirty", 16 * MIB, 4096);
    await filler.branch("large");
    const [source] = await engine.fork("large");
    const [undone, kept] = [pagesFrom(64 * MIB, 1000), pagesFrom(96 * MIB, 10)];
    await storeIn(source, [...undone, ...kept], 7);
    await source.branch("sevens");
    const [child] = await engine.fork("sevens");
    // Each then equals the flat file below the overlay, but not the link that the next branch is over.
    for (const [guest, tag] of [
      [source, "of-source"],
      [child, "of-child"],
    ]) {
      await storeIn(guest, undone, 0);
      const full = anonymousKib(guest);
      await expect.poll(() => full - anonymousKib(guest), LONG_TIMEOUT).toBeGreaterThan(3000);
      await guest.branch(tag);
      const [grandchild] = await engine.fork(tag);
      for (const seen of [guest, grandchild]) {
        expect(await loadFrom(seen, [...undone, ...kept])).toEqual([
          ...undone.map(() => 0),
          ...kept.map(() => 7),
        ]);
      }
    }
  });

  it("is prefaulted where two siblings wrote, and shows nothing that they wrote", async () => {
    const [first, second, third] = await engine.fork("probe", { n: 3 });
    const common = pagesFrom(64 * MIB, 500);
    await first.agent.monitor.withPrefault(() =>
      storeIn(first, [...common, ...pagesFrom(96 * MIB, 1000)], 7),
    );
    await second.agent.monitor.withPrefault(() => storeIn(second, common, 8));
    const before = anonymousKib(third);
    await third.agent.monitor.withPrefault(() => askProbe(third, "load", 0));
    expect(anonymousKib(third) - before).toBeGreaterThan(1800);
    expect(anonymousKib(third) - before).toBeLessThan(3000);
    expect(await loadFrom(third, common)).toEqual(common.map(() => 0));
  });
});

it("a sibling that lists pages outside the machine harms no child", async () => {
  const [child] = await (await openEngine(await probeHome())).fork("probe");
  const { workingSet } = child.agent.monitor.zygote;
  for (let i = 0; i < 2; i++) workingSet.learn([2 ** 32 - 1, 5000, 512 * 256, 5000]);
  expect(await child.agent.monitor.withPrefault(() => askProbe(child, "load", 5000 * PAGE))).toBe(0);
});

it("a working set is what two children share, and leaves out a child that wrote too much", () => {
  const writes = new WorkingSet();
  writes.learn([1, 2, 3]);
  writes.learn([]);
  writes.learn(Array.from({ length: MAX_WORKING_SET + 1 }, (_, page) => page));
  expect(writes.encoded).toBeUndefined();
  writes.learn([2, 3, 4]);
  const reader = new Reader(writes.encoded);
  expect(reader.list(() => reader.u32())).toEqual([2, 3]);
  expect(writes.takeTurn()).toBe(false);
});
