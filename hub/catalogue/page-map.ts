import {
  type PageCounts,
  type PageMap,
  type PageMapQuery,
  pageMapQuerySchema,
} from "../../schemas/hub-api.js";
import { decodeIndex } from "../../store/format/decode-index.js";
import { type FileEntry, pagesIn, runsOf } from "../../store/format/link-index.js";
import type { Caller } from "../accounts/access.js";
import { checked } from "../errors.js";
import type { Hub } from "../hub.js";
import { findBlob, readBlob } from "../registry/blobs.js";
import { withIndexMemory } from "../registry/inspect-snapshot.js";
import { findLink } from "./links.js";

/** A link of very many files gets coarser maps. */
const MAX_CELLS_IN_ALL = 32_768;

/** Where each file of a link is inherited, zero, copied or stored. Reads only the link's index. */
export async function getPageMap(
  hub: Hub,
  caller: Caller,
  id: string,
  query: PageMapQuery = {},
): Promise<PageMap> {
  const { cells } = checked(pageMapQuerySchema, query);
  const { repository, index_blob } = await findLink(hub.db.read, caller, id);
  const blob = await findBlob(hub, caller, repository, index_blob);
  return withIndexMemory(async () => {
    const { files } = decodeIndex(await readBlob(hub, blob));
    return { files: files.map((file) => mapFile(file, Math.min(cells, MAX_CELLS_IN_ALL / files.length))) };
  });
}

function mapFile(file: FileEntry, maxCells: number): PageMap["files"][number] {
  const pages = pagesIn(file.size);
  const pagesPerCell = Math.max(1, Math.ceil(pages / Math.floor(maxCells)));
  const cells = Array.from({ length: Math.ceil(pages / pagesPerCell) }, () => ({
    inherit: 0,
    zero: 0,
    copy: 0,
    data: 0,
  }));
  for (const { kind, page, count } of runsOf(file)) {
    for (let at = page; at < page + count; ) {
      const cell = Math.floor(at / pagesPerCell);
      const end = Math.min(page + count, (cell + 1) * pagesPerCell);
      (cells[cell] as PageCounts)[kind] += end - at;
      at = end;
    }
  }
  return { name: file.name, size: file.size, pages_per_cell: pagesPerCell, cells };
}
