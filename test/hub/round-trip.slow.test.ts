import { expect, it } from "vitest";
import { startTestHub } from "../support/hub.js";
import { describeWithPeers } from "../support/peers.js";
import { fingerprints, makeChain, TEST_PLATFORM } from "../support/snapshots.js";
import { bytesOf, newUser } from "../support/transfers.js";

const SETUPS = [
  ["a directory and SQLite", [], {}],
  ["MinIO and PostgreSQL", ["minio", "postgres"], { s3: true, postgres: true }],
];

for (const [title, peers, backEnds] of SETUPS) {
  describeWithPeers(peers, `forkd hub serve on ${title}`, () => {
    it("takes a chain from forkd push, stores each link once, and gives it back", async () => {
      const hub = await startTestHub(backEnds);
      const author = await newUser(hub.url, { FORKD_HUB_TOKEN: hub.token });
      const [, , pandas] = await makeChain(author.store, { platform: TEST_PLATFORM, pages: 300 });
      await author.ok(["push", "--tag", "numpy", "demo/numpy"]);
      const pushed = await author.json(["push", "--tag", "pandas", "demo/pandas", "--public", "--yes"]);
      expect(pushed.uploaded_bytes).toBe(bytesOf(pandas.snapshot.links[2]));
      expect(await hub.storedBytes()).toBe(bytesOf(...pandas.snapshot.links) + "{}".length);

      const visitor = await newUser(hub.url);
      await visitor.ok(["pull", "demo/pandas"]);
      expect(await visitor.exported("demo/pandas")).toEqual(fingerprints(pandas.files));
      expect((await visitor.json(["search", "demo"])).repositories).toMatchObject([
        { name: "demo/pandas", pulls: 1 },
      ]);

      expect(await hub.stop("SIGTERM")).toBe(0);
      const log = hub.log.map((line) => JSON.parse(line));
      expect(log.filter(({ level }) => level !== "info")).toEqual([]);
      expect(log).toContainEqual(expect.objectContaining({ method: "PUT", status: 201, user: "admin" }));
    });
  });
}
