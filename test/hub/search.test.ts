import { beforeAll, expect, it } from "vitest";
import { ensureRepository, refreshRepository } from "../../hub/catalogue/repository-rows.js";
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
    [{ q: "%mon" }, () => false],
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

  it("refuses a cursor of another order", async () => {
    const { next_cursor } = await hub.admin.api("GET", "/search?sort=name");
    expect(await hub.admin.outcome("GET", `/api/v1/search?cursor=${next_cursor}`)).toBe("400 BAD_REQUEST");
  });
});
