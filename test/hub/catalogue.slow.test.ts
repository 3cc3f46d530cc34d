import { beforeAll, expect, it } from "vitest";
import * as api from "../../schemas/hub-api.js";
import { until } from "../support/services.js";
import { addSnapshot, makeChain, noise, TEST_PLATFORM, tempStore } from "../support/snapshots.js";
import { bytesOf } from "../support/transfers.js";
import { descriptorOf, digestOf } from "./client.js";
import { newHub, onEachDatabase } from "./fixture.js";

onEachDatabase("the catalogue", (backEnds) => {
  let hub;
  let alice;
  let links;
  let pandas;
  let branch;
  let store;
  beforeAll(async () => {
    hub = await newHub(backEnds);
    alice = await hub.user("alice");
    store = await tempStore();
    const stages = await makeChain(store, { platform: TEST_PLATFORM });
    pandas = stages[2].snapshot;
    links = pandas.links;
    branch = await addSnapshot(store, {
      parent: stages[0].snapshot,
      files: { "memory.bin": noise("branch", 4096) },
      recipe: [{ kind: "exec", command: `echo\0 a\n b ${"x".repeat(200)}` }],
    });
    for (const { tag, snapshot } of [stages[0], stages[2]]) {
      await hub.admin.api("PATCH", `/repositories/demo/${tag}`, { visibility: "public" });
      await hub.admin.pushSnapshot(`demo/${tag}`, "latest", store, snapshot);
    }
    await alice.pushSnapshot("alice/secret", "v1", store, branch);
  });

  /** Also holds the answer to its published schema, with no field more or less. */
  async function get(client, path, schema) {
    const json = await client.api("GET", path);
    expect(schema.parse(json)).toEqual(json);
    return json;
  }

  it("describes a snapshot: platform, recipes, and own, shared and remaining bytes", async () => {
    const info = await get(
      hub.anonymous,
      "/repositories/demo/pandas/-/snapshots/latest",
      api.snapshotInfoSchema,
    );
    expect(info).toMatchObject({
      digest: pandas.digest,
      tags: ["latest"],
      platform: TEST_PLATFORM,
      bytes: bytesOf(...links),
      damaged: false,
      pushed_by: "admin",
    });
    expect(info.links).toMatchObject(
      links.map((link, at) => ({
        id: link.id,
        parent: links[at - 1]?.id ?? null,
        depth: at,
        own_bytes: bytesOf(link),
        shared_bytes: bytesOf(...links.slice(0, at)),
        remaining_bytes: bytesOf(...links.slice(at + 1)),
      })),
    );
    expect(info.links.map(({ recipe }) => recipe)).toEqual(await store.recipes(pandas));
    expect(info.links.map(({ tags }) => tags.map((tag) => tag.repository))).toEqual([
      ["demo/base"],
      [],
      ["demo/pandas"],
    ]);
    expect(await hub.anonymous.api("GET", `/repositories/demo/pandas/-/snapshots/${pandas.digest}`)).toEqual(
      info,
    );
  });

  it("gives an untagged link a page, and a map of its files", async () => {
    const detail = await get(hub.anonymous, `/links/${links[1].id}`, api.linkDetailSchema);
    expect(detail.ancestors.map(({ id }) => id)).toEqual([links[0].id]);
    expect(detail.snapshots).toEqual([{ repository: "demo/pandas", tag: "latest", digest: pandas.digest }]);

    const { files } = await get(hub.anonymous, `/links/${links[1].id}/pages?cells=4`, api.pageMapSchema);
    const memory = files.find(({ name }) => name === "memory.bin");
    expect(memory.pages_per_cell).toBe(32);
    expect(memory.cells.slice(0, 2)).toEqual([
      { inherit: 31, zero: 1, copy: 0, data: 0 },
      { inherit: 0, zero: 0, copy: 16, data: 16 },
    ]);
    for (const { name, cells } of files) {
      const sum = (kind) => [kind, cells.reduce((total, cell) => total + cell[kind], 0)];
      const { pages } = detail.link.files.find((file) => file.name === name);
      expect(Object.fromEntries(Object.keys(pages).map(sum))).toEqual(pages);
    }
  });

  it("follows lineage up and down, through what the caller may read", async () => {
    const below = async (client) =>
      (await get(client, `/links/${links[0].id}/lineage`, api.lineageSchema)).descendants;
    expect(await below(hub.anonymous)).toMatchObject([
      { id: links[1].id, parent: links[0].id, summary: "eval import numpy", tags: [] },
      { id: links[2].id, parent: links[1].id, tags: [{ repository: "demo/pandas", tag: "latest" }] },
    ]);
    const own = (await below(alice)).find(({ id }) => id === branch.links[1].id);
    expect(own.summary).toMatch(/^exec echo a b x{105}…$/);
    const up = await hub.anonymous.api("GET", `/links/${links[2].id}/lineage`);
    expect(up).toMatchObject({
      ancestors: [{ id: links[0].id }, { id: links[1].id }],
      descendants: [],
      truncated: false,
    });
    expect(JSON.stringify(await hub.anonymous.api("GET", `/links/${links[0].id}`))).not.toContain("alice");
  });

  it("names the private repositories that a public push would expose", async () => {
    const ids = [...branch.links.map(({ id }) => id), digestOf("new")];
    expect((await alice.api("POST", "/exposure", { links: ids })).links).toEqual([
      { id: ids[0], public: true, private_repositories: ["alice/secret"] },
      { id: ids[1], public: false, private_repositories: ["alice/secret"] },
      { id: ids[2], public: false, private_repositories: [] },
    ]);
  });

  it("filters by the platform of the latest tag", async () => {
    const found = async (query) =>
      (await get(alice, `/search?sort=name&${query}`, api.searchPageSchema)).repositories.map(
        ({ name }) => name,
      );
    expect(await found("arch=x86_64&guest=linux")).toEqual(["demo/base", "demo/pandas"]);
    expect(await found("arch=x86")).toEqual([]);
    expect(await found("q=x86")).toEqual([]);
  });

  it("keeps a tag's history, newest first, beyond the tag's end", async () => {
    const one = await alice.pushArtifact("alice/moving", "v", ["one"]);
    await alice.putManifest("alice/moving", "v", one.manifest);
    const two = await hub.admin.pushArtifact("alice/moving", "v", ["two"]);
    await alice.ok("DELETE", `/v2/alice/moving/manifests/${two.digest}`);
    const path = "/repositories/alice/moving/-/tags/v/history?limit=2";
    const first = await get(alice, path, api.tagHistorySchema);
    const rest = await alice.api("GET", `${path}&cursor=${first.next_cursor}`);
    expect([...first.history, ...rest.history]).toMatchObject([
      { digest: null, actor: "alice", available: false },
      { digest: two.digest, actor: "admin", available: false },
      { digest: one.digest, actor: "alice", available: true },
    ]);
    expect(rest.next_cursor).toBeNull();
  });

  it.each([
    ["updated", ["a", "c", "b"]],
    ["name", ["a", "b", "c"]],
  ])("pages through tags by %s", async (sort, expected) => {
    for (const tag of ["b", "c", "a"]) await alice.pushArtifact(`alice/by-${sort}`, tag, []);
    const path = `/repositories/alice/by-${sort}/-/tags?sort=${sort}&limit=2`;
    const first = await get(alice, path, api.tagPageSchema);
    const rest = await alice.api("GET", `${path}&cursor=${first.next_cursor}`);
    expect([...first.tags, ...rest.tags].map(({ name }) => name)).toEqual(expected);
    const info = await alice.call("GET", `/api/v1/repositories/alice/by-${sort}/-/snapshots/a`);
    expect(info.error.message).toMatch(/is an OCI artifact, not a snapshot/);
  });

  it("keeps a description and a README as text, and counts pulls but not looks or signatures", async () => {
    const { manifest, digest } = await alice.pushArtifact("alice/counted", "v1", []);
    const signature = await alice.pushArtifact("alice/counted", undefined, [], {
      subject: descriptorOf(manifest),
    });
    const olderSignature = `${digest.replace(":", "-")}.sig`;
    await alice.pushArtifact("alice/counted", olderSignature, ["signature"]);
    for (const version of [signature.digest, olderSignature]) await alice.pull("alice/counted", version);
    const text = `<b>"x"</b>'; drop table tags; --`;
    await alice.api("PATCH", "/repositories/alice/counted", {
      description: ` ${text} `,
      readme: "\uFEFF# A\r\nB\r\n",
    });
    await alice.ok("HEAD", "/v2/alice/counted/manifests/v1");
    for (let n = 0; n < 3; n++) await alice.pull("alice/counted", "v1");
    const row = hub.inner.db.read
      .selectFrom("repositories")
      .select("pulls")
      .where("name", "=", "alice/counted");
    await until(async () => (await row.executeTakeFirst()).pulls >= 3);
    expect(await get(alice, "/repositories/alice/counted", api.repositorySchema)).toMatchObject({
      description: text,
      readme: "# A\nB\n",
      pulls: 3,
      visibility: "private",
      access: "admin",
    });
  });

  it("shows admins logical against stored bytes, and who changed what", async () => {
    const figures = await get(hub.admin, "/storage", api.storageFiguresSchema);
    expect(figures.stored_bytes).toBe(await hub.storedBytes());
    expect(figures.logical_bytes).toBeGreaterThan(figures.stored_bytes + bytesOf(links[0]));
    expect(figures.namespaces.map(({ name }) => name)).toEqual(["demo", "alice"]);

    const { events } = await get(
      hub.admin,
      "/audit?repository=alice/secret&actor=alice",
      api.auditPageSchema,
    );
    expect(events).toMatchObject([
      { action: "manifest.push", address: "127.0.0.1", detail: { tag: "v1", digest: branch.digest } },
    ]);
    expect(hub.auditLines()).toContainEqual(events[0]);
  });

  it("publishes an OpenAPI document made from the schemas", async () => {
    const document = await hub.anonymous.api("GET", "/openapi.json");
    const search = document.paths["/api/v1/search"].get;
    expect(search.parameters.find(({ name }) => name === "sort").schema.enum).toEqual([
      "pulls",
      "updated",
      "name",
    ]);
    expect(Object.keys(document.components.schemas.Tag.properties)).toEqual(Object.keys(api.tagSchema.shape));
    for (const [, name] of JSON.stringify(document).matchAll(/"#\/components\/schemas\/(\w+)"/g)) {
      expect(document.components.schemas).toHaveProperty(name);
    }
  });
});
