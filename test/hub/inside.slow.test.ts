import { readFileSync } from "node:fs";
import { beforeAll, expect, it, vi } from "vitest";
import { anonymous } from "../../hub/accounts/access.js";
import { getChanges } from "../../hub/inside/changes.js";
import * as api from "../../schemas/hub-api.js";
import {
  addDisk,
  changesIn,
  DISK_PEERS,
  debugfs,
  makeDiskChain,
  makeImage,
  makeTree,
} from "../support/disks.js";
import { describeWithPeers } from "../support/peers.js";
import { until } from "../support/services.js";
import { noise, tempStore } from "../support/snapshots.js";
import { newUser } from "../support/transfers.js";
import { digestOf } from "./client.js";
import { newHub, onEachBackEnd } from "./fixture.js";

const LARGE = noise("large", 2_500_000);
const at = (name, page, query = {}) =>
  `/repositories/${name}/-/snapshots/latest/${page}?${new URLSearchParams(query)}`;

describeWithPeers(DISK_PEERS, "a look inside", () =>
  onEachBackEnd("a hub's snapshots", (backEnds) => {
    let hub;
    let user;
    let base;
    let app;
    beforeAll(async () => {
      hub = await newHub(backEnds);
      user = await newUser(hub.url, { FORKD_HUB_TOKEN: hub.adminToken });
      // What was read is kept by its content, so each back end gets its own.
      ({ base, app } = await makeDiskChain(user.store, { large: LARGE, salt: hub.url }));
      await user.push(base, "demo/base", { isPublic: true });
      await user.push(app, "demo/app", { isPublic: true });
      await user.push(base, "team/secret");
    });
    const search = async (query, client = hub.anonymous) =>
      api.searchPageSchema.parse(
        await client.api("GET", `/search?${new URLSearchParams({ sort: "name", ...query })}`),
      ).repositories;
    const names = async (...words) => (await search(...words)).map(({ name }) => name);
    const indexed = () =>
      until(async () => !(await hub.inner.db.read.selectFrom("index_queue").selectAll().executeTakeFirst()));

    it("lists a directory page by page, as any link left it", async () => {
      const first = await hub.anonymous.api("GET", at("demo/app", "files", { limit: 4 }));
      expect(api.fileListingSchema.parse(first)).toEqual(first);
      const rest = await hub.anonymous.api("GET", at("demo/app", "files", { cursor: first.next_cursor }));
      expect([...first.entries, ...rest.entries]).toEqual((await user.json(["files", "app"])).entries);
      expect(rest.next_cursor).toBeNull();
      const earlier = await hub.anonymous.api(
        "GET",
        at("demo/app", "files", { path: "/bin", link: base.links[0].id }),
      );
      expect(earlier).toMatchObject({
        entry: { path: "/usr/bin" },
        entries: [{ path: "/usr/bin/nano", size: 5 }],
      });
    });

    it("sends a file as bytes that no browser opens", async () => {
      const { bytes, headers } = await hub.anonymous.ok(
        "GET",
        `/api/v1${at("demo/app", "file", { path: "large" })}`,
      );
      expect(bytes.equals(LARGE)).toBe(true);
      expect(headers).toMatchObject({
        "content-type": "application/octet-stream",
        "content-disposition": 'attachment; filename="large"',
      });
    });

    it("tells what a link changed, and how two snapshots differ", async () => {
      const changes = await hub.anonymous.api("GET", at("demo/app", "changes"));
      expect(api.changesSchema.parse(changes)).toEqual(changes);
      expect(changesIn(changes)).toEqual([
        "added /usr/lib/node_modules",
        "added /usr/lib/python3/dist-packages/tensorflow-2.16.1.dist-info",
        "modified /etc/motd",
        "modified /var/lib/dpkg/status",
        "removed /usr/bin/nano",
      ]);
      expect(changes.files[2].contents).toEqual({ entries: 2, bytes: 37 });
      const local = await user.json(["diff", "base", "app"]);
      expect(changes).toMatchObject({ counts: local.counts, packages: local.packages, truncated: false });
      const back = await hub.anonymous.api(
        "GET",
        at("demo/base", "changes", { from: `${hub.url}/r/demo/app` }),
      );
      expect(back.counts).toEqual({ added: 1, removed: 4, modified: 2 });
      const root = await hub.anonymous.api("GET", at("demo/base", "changes"));
      expect(root).toMatchObject({ before: null, files: [{ path: "/", change: "added" }] });
    });

    it("refuses what is missing, private or too large", async () => {
      const image = makeImage(makeTree({ huge: "x" }));
      debugfs(image, ["sif /huge size 100000000"], "-w");
      await user.push(await addDisk(user.store, image, { tag: "huge" }), "demo/huge", { isPublic: true });
      for (const [path, outcome] of [
        [at("demo/app", "files", { path: "/no" }), "404 NOT_FOUND"],
        [at("demo/app", "file", { path: "/etc" }), "404 NOT_FOUND"],
        [at("demo/app", "files", { link: digestOf("other") }), "400 BAD_REQUEST"],
        [at("demo/app", "changes", { from: "a b" }), "400 BAD_REQUEST"],
        [at("demo/app", "changes", { from: "team/secret" }), "401 UNAUTHORIZED"],
        [at("team/secret", "files"), "401 UNAUTHORIZED"],
        [at("demo/huge", "file", { path: "huge" }), "422 UNSUPPORTED"],
      ])
        expect(await hub.anonymous.outcome("GET", `/api/v1${path}`), path).toBe(outcome);
    });

    it("does the work of many visitors once", async () => {
      const store = await tempStore();
      const chain = await makeDiskChain(store, { salt: `${hub.url} again` });
      await hub.admin.api("PATCH", "/repositories/demo/busy", { visibility: "public" });
      await hub.admin.pushSnapshot("demo/busy", undefined, store, chain.app);
      const read = vi.fn((key, range) => hub.inner.storage.read(key, range));
      const look = {
        hub: { ...hub.inner, storage: { read } },
        caller: anonymous(),
        repository: "demo/busy",
        version: chain.app.digest,
      };
      const answers = await Promise.all(Array.from({ length: 10 }, () => getChanges(look)));
      expect(answers[9].counts).toEqual({ added: 4, removed: 1, modified: 2 });
      // Three indexes, for two chains, and two frames.
      expect(read).toHaveBeenCalledTimes(5);
      expect((await getChanges(look)).files).toBe(answers[0].files);
    });

    it("gives one who has only a snapshot's index none of its files", async () => {
      await hub.admin.api("GET", at("team/secret", "files"));
      const [{ index, data }] = base.links;
      const junk = noise("junk", data[0].size);
      const manifest = Buffer.from(base.manifestBytes).toString().replace(data[0].digest, digestOf(junk));
      await hub.admin.push("thief/copy", "latest", manifest, [
        "{}",
        readFileSync(user.store.blobs.path(index.digest)),
        junk,
      ]);
      const { outcome, error } = await hub.admin.call("GET", `/api/v1${at("thief/copy", "files")}`);
      expect([outcome, error.message]).toEqual([
        "422 UNSUPPORTED",
        expect.stringMatching(/frame .* is damaged/),
      ]);
    });

    it("shows the changes of a link that claims to be a working set", async () => {
      const motd = makeImage(makeTree({ motd: "swapped" }));
      const forged = await addDisk(user.store, motd, { parent: app, recipe: [], tag: "forged" });
      const manifest = JSON.parse(Buffer.from(forged.manifestBytes));
      manifest.layers.findLast(({ annotations }) => annotations).annotations["dev.forkd.working-set"] = "1";
      await hub.admin.pushSnapshot("thief/set", "latest", user.store, {
        ...forged,
        manifestBytes: JSON.stringify(manifest),
      });
      const changes = await hub.admin.api("GET", at("thief/set", "changes"));
      expect([changes.before.link, changes.after.link]).toEqual(app.links.map(({ id }) => id));
      expect(changesIn(changes)).toContain("added /motd");
    });

    it("finds snapshots by package and version, and follows their tags", async () => {
      await indexed();
      expect(await search({ q: "TensorFlow" })).toMatchObject([
        {
          name: "demo/app",
          packages: [{ manager: "python", name: "tensorflow", version: "2.16.1", tag: "latest" }],
        },
      ]);
      for (const [query, expected] of [
        [{ package: "curl" }, ["demo/app", "demo/base"]],
        [{ package: "curl=7.88.1-10" }, ["demo/base"]],
        [{ package: "cur" }, []],
        [{ package: "provision" }, []],
        [{ q: "g++=12 nano" }, ["demo/base"]],
        [{ q: "left_pad@1.3" }, ["demo/app"]],
        [{ q: "tensorflow==2.1" }, []],
        [{ q: "six provision" }, ["demo/app"]],
      ])
        expect(await names(query), JSON.stringify(query)).toEqual(expected);
      expect(await names({ package: "nano" }, hub.admin)).toEqual(["demo/base", "team/secret"]);
      expect((await user.ok(["search", "--package", "left-pad"])).stdout).toMatch(
        /^demo\/app .* left-pad 1\.3\.0 in latest$/m,
      );

      await user.push(app, "demo/base:next");
      await hub.admin.api("DELETE", "/repositories/demo/app/-/tags/latest");
      await indexed();
      expect(await search({ package: "tensorflow" })).toMatchObject([
        { name: "demo/base", packages: [{ tag: "next" }] },
      ]);
    });
  }),
);
