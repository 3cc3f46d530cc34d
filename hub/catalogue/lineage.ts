import type { Digest } from "../../schemas/digest.js";
import type { Lineage, LineageNode } from "../../schemas/hub-api.js";
import type { Caller } from "../accounts/access.js";
import type { Queries } from "../db/database.js";
import type { Hub } from "../hub.js";
import { chainRows, findLink, readableLinks, tagsEndingAt, unknownLink } from "./links.js";

const MAX_DESCENDANTS = 200;

type BareNode = Omit<LineageNode, "tags">;

/** A link's ancestors, and the nearest of all that derive from it, in repositories that the caller may read. */
export async function getLineage(hub: Hub, caller: Caller, id: string): Promise<Lineage> {
  const db = hub.db.read;
  const withTags = async (nodes: BareNode[]): Promise<LineageNode[]> => {
    const tagged: LineageNode[] = [];
    for (const node of nodes) tagged.push({ ...node, tags: await tagsEndingAt(db, caller, node.id) });
    return tagged;
  };
  const place = await findLink(db, caller, id);
  const ancestors = await withTags(await chainRows(db, place).select("summary").execute());
  const link = ancestors.pop();
  if (!link) throw unknownLink(id);

  // Breadth first: the loop also visits what it appends. One more than is shown tells whether there are more.
  const tree: BareNode[] = [link];
  for (const node of tree) {
    const room = MAX_DESCENDANTS + 2 - tree.length;
    if (room === 0) break;
    tree.push(...(await childrenOf(db, caller, node.id, room)));
  }
  const descendants = await withTags(tree.slice(1, MAX_DESCENDANTS + 1));
  return { ancestors, link, descendants, truncated: tree.length > MAX_DESCENDANTS + 1 };
}

async function childrenOf(db: Queries, caller: Caller, parent: Digest, limit: number): Promise<BareNode[]> {
  const children = readableLinks(db, caller)
    .select("link")
    .select((eb) => [eb.fn.min("own_bytes").as("own_bytes"), eb.fn.min("index_blob").as("index_blob")])
    .where("parent", "=", parent)
    .groupBy("link")
    .orderBy("link")
    .limit(limit);
  const rows = await db
    .selectFrom(children.as("children"))
    .innerJoin("link_indexes", "link_indexes.digest", "index_blob")
    .select(["link as id", "own_bytes", "summary"])
    .orderBy("link")
    .execute();
  return rows.map((row) => ({ ...row, parent }));
}
