import { beforeAll, expect, it } from "vitest";
import { ensureRepository, refreshRepository } from "../../hub/catalogue/repository-rows.js";
import { addSnapshot, tempStore } from "../support/snapshots.js";
import { newHub, onEachDatabase } from "./fixture.js";

// Enough that "common" is found by walking an index, and "rare" by its own list.
const REPOSITORIES = Array.from({ length: 330 }, (_, n) => ({
  name: `${["alice", "team", "team-b"][n % 3]}/py-${(n * 7919) % 1000}`,
  description: [n % 10 > 0 && "Common", n % 11 === 0 && "Café rare", n % 9 > 0 && "usual"]
    .filter(Boolean)
    .join(" "),
  is_public: n % 4 === 0 ? 1 : 0,
  pulls: n % 5,
  updated_at: 1000 + (n % 7),
}));

const KEYS = { pulls: ["pulls", "updated_at", "name"], updated: ["updated_at", "name"], name: ["name"] };

onEachDatabase("search", (backEnds) => {
  let hub;
  let callers;
  beforeAll(async () => {
    hub = await newHub(backEnds);
    callers = [
      [hub.admin, () => true],
      [hub.anonymous, () => false],
      [await hub.user("alice", { team: "read" }), (name) => /^(alice|team)\//.test(name)],
      [await hub.token({ user: "admin", repositories: ["team/*"] }), (name) => name.startsWith("team/")],
    ];
    await hub.inner.db.write(async (tx) => {
      for (const { name, ...columns } of REPOSITORIES) {
        await ensureRepository(tx, name);
        await refreshRepository(tx, name, { ...columns, is_listed: 1 });
      }
    });
    await hub.admin.api("PATCH", "/repositories/team/never-pushed", { description: "common rare" });
  });

  async function searchAll(client, query, cursor = "") {
    const page = await client.api("GET", `/search?${new URLSearchParams({ ...query, limit: 60, cursor })}`);
    const names = page.repositories.map(({ name }) => name);
    return page.next_cursor ? [...names, ...(await searchAll(client, query, page.next_cursor))] : names;
  }

  it.each([
    [{}, () => true],
    [{ q: "comm" }, (row) => row.description.includes("Common")],
    [{ q: "USUAL, common" }, (row) => /Common.*usual/.test(row.description)],
    [{ q: "common cafe" }, (row) => /Common Café/.test(row.description)],
    [{ q: "alice/py-9" }, (row) => row.name.startsWith("alice/py-9")],
    [{ q: "rare", owner: "Team" }, (row) => row.description.includes("rare") && row.name.startsWith("team/")],
    [{ owner: "team-b" }, (row) => row.name.startsWith("team-b/")],
    [{ q: "mmo" }, (row) => row.description.includes("Common")],
    [{ q: "%mon" }, () => false],
    [{ q: "???" }, () => false],
  ])(
    "finds for %j what a plain filter finds, in every order and for every caller",
    async (query, matches) => {
      for (const [sort, keys] of Object.entries(KEYS)) {
        const keyOf = (row) => keys.map((key) => row[key]).join(" ");
        const ascending = REPOSITORIES.filter(matches).sort((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1));
        const sorted = sort === "name" ? ascending : ascending.reverse();
        for (const [client, mayRead] of callers) {
          const expected = sorted.filter((row) => row.is_public || mayRead(row.name)).map(({ name }) => name);
          expect(await searchAll(client, { ...query, sort })).toEqual(expected);
        }
      }
    },
  );

  it("follows a change of description, and a deletion", async () => {
    await hub.admin.pushArtifact("zoo/x", "v1", []);
    for (const description of ["zebra", "ヤク yak"])
      await hub.admin.api("PATCH", "/repositories/zoo/x", { description });
    expect(await searchAll(hub.admin, { q: "zebra" })).toEqual([]);
    expect(await searchAll(hub.admin, { q: "ヤ" })).toEqual(["zoo/x"]);
    await hub.admin.api("DELETE", "/repositories/zoo/x");
    expect(await searchAll(hub.admin, { q: "yak" })).toEqual([]);
  });

  it("finds what was typed in a name, a description or a recipe, and nothing else", async () => {
    const store = await tempStore();
    const long = "pneumonoultramicroscopicsilicovolcanoconiosis";
    const recipe = [
      { kind: "exec", command: `pip install "tensorflow"\nnpm ci ${long} ${"x ".repeat(20_000)}` },
    ];
    await hub.admin.pushSnapshot("bob/ruby", "v1", store, await addSnapshot(store, { files: {}, recipe }));
    await hub.admin.api("PATCH", "/repositories/bob/ruby", {
      description: "预热的数据科学环境。C++ 20, ΟΔΟΣΤΡΩΜΑ!!",
    });
    const found = [
      ...[
        "tensorflow",
        "flow",
        "npm",
        long,
        long.slice(3),
        "数据",
        "环境",
        "c++",
        "Ｃ＋＋",
        "ΟΔΟΣ",
        "!!",
        "ruby-bob",
      ],
      ...[
        "bob/ruby:latest",
        "ruby:v1",
        `hub.test/bob/ruby@sha256:${"0".repeat(64)}`,
        `${hub.url}/r/bob/ruby/-/tags`,
      ],
      `forkd fork -n 10 --tag ${hub.host}/bob/ruby:v1`,
    ];
    for (const q of found) expect(await searchAll(hub.admin, { q }), q).toEqual(["bob/ruby"]);
    for (const q of [
      "nnpm",
      "command",
      `${long}x`,
      "据数",
      "c#",
      "c+++",
      "!!!",
      "=",
      "\u0301",
      "bob/ruby2:v1",
    ])
      expect(await searchAll(hub.admin, { q }), q).toEqual([]);
  });

  it("refuses a cursor of another order", async () => {
    const { next_cursor } = await hub.admin.api("GET", "/search?sort=name");
    expect(await hub.admin.outcome("GET", `/api/v1/search?cursor=${next_cursor}`)).toBe("400 BAD_REQUEST");
  });
});
