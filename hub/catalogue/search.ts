import { sql } from "kysely";
import { type SearchPage, type SearchQuery, searchQuerySchema } from "../../schemas/hub-api.js";
import { type Caller, readableBy } from "../accounts/access.js";
import type { Queries } from "../db/database.js";
import { checked } from "../errors.js";
import type { Hub } from "../hub.js";
import { namespaceOf } from "../names.js";
import { type Position, pageOf, readCursor } from "./paging.js";
import { SUMMARY_COLUMNS, type SummaryRow, summariseRepository } from "./repositories.js";
import { facetTerm, wordsOf } from "./repository-rows.js";
import { latestTags } from "./tags.js";

/** A term of fewer repositories than this is rare. */
const RARE = 200;

/** Each has an index, and ends in the name, so that the order is total. */
const ORDERS = {
  pulls: { columns: ["pulls", "updated_at", "name"], direction: "desc" },
  updated: { columns: ["updated_at", "name"], direction: "desc" },
  name: { columns: ["name"], direction: "asc" },
} as const;

type TermRange = readonly [first: string, last: string];

/**
 * A page costs about the same however large the hub is. With a rare term, its few repositories are sorted.
 * Otherwise matches are dense, and an index is walked in the wanted order until the page is full.
 */
export async function searchRepositories(
  hub: Hub,
  caller: Caller,
  query: SearchQuery = {},
): Promise<SearchPage> {
  const { q, owner, arch, guest, sort, limit, cursor } = checked(searchQuerySchema, query);
  const db = hub.db.read;
  const { columns, direction } = ORDERS[sort];
  const after = readCursor(
    cursor,
    columns.map((column) => (column === "name" ? "string" : "number")),
  );
  const facets = [arch && facetTerm("arch", arch), guest && facetTerm("guest", guest)];
  const ranges: TermRange[] = [
    ...[...new Set(wordsOf(q))].map((word) => [word, `${word}\u{10FFFF}`] as const),
    ...facets.flatMap((term) => (term ? [[term, term] as const] : [])),
  ];
  const rare = (await holdersOfRareTerm(db, ranges))?.filter((name) => !owner || namespaceOf(name) === owner);
  if (rare?.length === 0) return { repositories: [], next_cursor: null };

  let rows = db
    .selectFrom("repositories")
    .select(SUMMARY_COLUMNS)
    .where("is_listed", "=", 1)
    // Wrapped, so that the planner does not choose its index by this condition.
    .where(sql<boolean>`coalesce(${readableBy(caller)}, false)`)
    .limit(limit + 1);
  for (const column of columns) rows = rows.orderBy(column, direction);
  const positionOf = (row: SummaryRow): Position => columns.map((column) => row[column]);
  const key = sql.join(columns.map((column) => sql.ref(column)));
  const comes = (side: "before" | "after", position: Position) =>
    sql<boolean>`(${key}) ${sql.raw((side === "after") === (direction === "asc") ? ">" : "<")} (${sql.join(position)})`;
  if (after) rows = rows.where(comes("after", after));
  for (const [first, last] of ranges) {
    // A scalar subquery, which neither database turns into a join that starts from the term. PostgreSQL
    // expects most rows to pass `is not null`, and so walks the index. With `= 1` it would sort the whole table.
    rows = rows.where(sql<boolean>`(select 1 from search_terms where repository = repositories.name
      and term >= ${first} and term <= ${last} limit 1) is not null`);
  }

  let walks = [rows];
  if (rare) walks = [rows.where("name", "in", rare)];
  else if (owner) walks = [rows.where("namespace", "=", owner)];
  else if (!caller.isAdmin) {
    const own = [...caller.roles.keys()].map((namespace) => rows.where("namespace", "=", namespace));
    walks = [rows.where("is_public", "=", 1), ...own];
  }
  let merged: SummaryRow[] = [];
  for (const walk of walks) {
    // Once the page is full, a walk need not go beyond its last row, however few matches it meets.
    const last = merged[limit];
    const found = await (last ? walk.where(comes("before", positionOf(last))) : walk).execute();
    merged = [...new Map([...merged, ...found].map((row) => [row.name, row])).values()].sort(byOrder(sort));
  }

  const { items, next_cursor } = pageOf(merged, limit, positionOf);
  const latest = await latestTags(
    db,
    items.map((row) => row.name),
  );
  return { repositories: items.map((row) => summariseRepository(hub, row, latest)), next_cursor };
}

async function holdersOfRareTerm(db: Queries, ranges: TermRange[]): Promise<string[] | undefined> {
  for (const [first, last] of ranges) {
    const holders = db
      .selectFrom("search_terms")
      .select("repository")
      .where("term", ">=", first)
      .where("term", "<=", last)
      .orderBy("term");
    if (await holders.offset(RARE).limit(1).executeTakeFirst()) continue;
    return (await holders.execute()).map((row) => row.repository);
  }
  return undefined;
}

function byOrder(sort: keyof typeof ORDERS): (a: SummaryRow, b: SummaryRow) => number {
  const { columns, direction } = ORDERS[sort];
  return (a, b) => {
    const column = columns.find((column) => a[column] !== b[column]);
    if (!column) return 0;
    return a[column] < b[column] === (direction === "asc") ? -1 : 1;
  };
}
