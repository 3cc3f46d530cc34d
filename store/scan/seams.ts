import { PAGE_BYTES, pagesIn, runsOf } from "../format/link-index.js";
import type { Chain } from "../read/chain.js";
import { ExtentCursor, resolveFile } from "../read/extents.js";
import { MARKERS, MAX_MARKER_BYTES } from "./rules.js";

const EDGE_WORDS = MAX_MARKER_BYTES / 4;
const PAGE_WORDS = PAGE_BYTES / 4;

/** Two pages that follow each other in a file, as chain pages. `right` is negative for zeros or the file's end. */
type VisitSeam = (left: number, right: number, file: string, page: number) => void;

/** Visits each seam that the link at `position` makes: those with a page on either side that it does not inherit. */
export function forEachSeam(chain: Chain, position: number, visit: VisitSeam): void {
  for (const file of chain.links[position]?.index.files ?? []) {
    const stored = [...runsOf(file)].filter(({ kind }) => kind === "data" || kind === "copy");
    if (stored.length === 0) continue;
    const cursor = new ExtentCursor(resolveFile(chain, file.name, position));
    const sourceOf = (page: number): number => {
      cursor.seek(page);
      return page < pagesIn(file.size) ? cursor.source : -1;
    };
    let next = 0;
    for (const run of stored) {
      for (next = Math.max(next, run.page - 1); next < run.page + run.count; next++) {
        const left = sourceOf(next);
        if (left >= 0) visit(left, sourceOf(next + 1), file.name, next);
      }
    }
  }
}

/** The first and last bytes of every page: enough to tell whether a seam cuts a marker, at 32 bytes a page. */
export class PageEdges {
  readonly #words: Uint32Array;
  readonly #bytes: Buffer;
  /** Marks the pairs of bytes that follow each other in some marker. */
  readonly #pairs = new Uint8Array(1 << 16);

  constructor(pages: number) {
    this.#words = new Uint32Array(pages * 2 * EDGE_WORDS);
    this.#bytes = Buffer.from(this.#words.buffer);
    for (const marker of MARKERS.map((text) => Buffer.from(text))) {
      for (let at = 0; at + 1 < marker.length; at++) this.#pairs[marker.readUInt16BE(at)] = 1;
    }
  }

  keep(pages: number[], bytes: Buffer): void {
    const words = new Uint32Array(bytes.buffer, bytes.byteOffset, bytes.length / 4);
    for (let slot = 0; slot < pages.length; slot++) {
      const into = (pages[slot] as number) * 2 * EDGE_WORDS;
      for (let at = 0; at < EDGE_WORDS; at++) {
        this.#words[into + at] = words[slot * PAGE_WORDS + at] as number;
        this.#words[into + EDGE_WORDS + at] = words[(slot + 1) * PAGE_WORDS - EDGE_WORDS + at] as number;
      }
    }
  }

  cutsMarker(left: number, right: number): boolean {
    const bytes = this.#bytes;
    const [end, start] = [(left + 1) * 2 * MAX_MARKER_BYTES, right * 2 * MAX_MARKER_BYTES];
    if (!this.#pairs[((bytes[end - 1] as number) << 8) | (bytes[start] as number)]) return false;
    const text =
      bytes.toString("latin1", end - MAX_MARKER_BYTES, end) +
      bytes.toString("latin1", start, start + MAX_MARKER_BYTES);
    return MARKERS.some((marker) => {
      const at = text.indexOf(marker, MAX_MARKER_BYTES - marker.length + 1);
      return at >= 0 && at < MAX_MARKER_BYTES;
    });
  }
}
