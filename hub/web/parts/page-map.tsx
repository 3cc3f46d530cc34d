import { formatBytes } from "../../../schemas/format-bytes.js";
import type { LinkSummary, PageCounts, PageMap } from "../../../schemas/hub-api.js";
import { HttpError } from "../../../server/errors.js";
import { Outage } from "../../../server/outage.js";
import { getPageMap } from "../../catalogue/page-map.js";
import { formatCount, plural, showHidden } from "../text.js";
import type { Visit } from "../visit.js";
import { Notice, Section } from "./basics.js";

const CELLS = 240;
const HEIGHT = 100;
/** So that one stored page among thousands can still be seen. */
const MIN_HEIGHT = 8;
const MAX_UNFOLDED = 6;

/** From the bottom of a strip to its top. */
const KINDS = {
  data: "stored in this link",
  copy: "a repeat of a stored page",
  inherit: "as in the parent",
  zero: "all zeros",
} as const;
const KIND_NAMES = Object.keys(KINDS) as (keyof typeof KINDS)[];

/** The map is the one thing on a page that needs the blob storage, so the page goes on without it. */
export async function loadPageMap({ hub, caller, signal }: Visit, id: string): Promise<PageMap | undefined> {
  try {
    return await getPageMap(hub, caller, id, { cells: CELLS }, signal);
  } catch (error) {
    signal.throwIfAborted();
    if (!(error instanceof HttpError || error instanceof Outage)) throw error;
    hub.log.warn({ err: error, link: id }, "cannot map a link's pages");
    return undefined;
  }
}

export function PageMaps({ link, map }: { link: LinkSummary; map: PageMap | undefined }) {
  const cells = new Map(map?.files.map((file) => [file.name, file.cells]));
  const files = link.files
    .toSorted((a, b) => b.size - a.size)
    .map((file) => <FileMap file={file} cells={cells.get(file.name)} />);
  return (
    <Section
      title="Pages"
      note="Each strip is one file from start to end. Its colours show how this link stores the file's 4 KiB pages."
    >
      {!map && <Notice tone="plain">The link's index cannot be read now, so there are only totals.</Notice>}
      {files.slice(0, MAX_UNFOLDED)}
      {files.length > MAX_UNFOLDED && (
        <details class="fold">
          <summary>{plural(files.length - MAX_UNFOLDED, "smaller file")}</summary>
          {files.slice(MAX_UNFOLDED)}
        </details>
      )}
      <ul class="legend key">
        {KIND_NAMES.map((kind) => (
          <li class={kind}>
            <b>{kind}</b> {KINDS[kind]}
          </li>
        ))}
      </ul>
    </Section>
  );
}

function FileMap({ file, cells }: { file: LinkSummary["files"][number]; cells: PageCounts[] | undefined }) {
  const kinds = KIND_NAMES.filter((kind) => file.pages[kind] > 0);
  return (
    <figure class={kinds.length > 1 ? "file-map" : "file-map uniform"}>
      <figcaption>
        <span>
          <code>{showHidden(file.name)}</code> <span class="quiet">{formatBytes(file.size)}</span>
        </span>
        <ul class="legend">
          {kinds.map((kind) => (
            <li class={kind}>
              {formatCount(file.pages[kind])} <span class="quiet">{kind}</span>
            </li>
          ))}
        </ul>
      </figcaption>
      {cells?.length ? (
        <svg viewBox={`0 0 ${cells.length} ${HEIGHT}`} preserveAspectRatio="none" role="img">
          <title>{describe(cells)}</title>
          {outlines(cells).map(([kind, outline]) => (
            <path class={kind} d={outline} />
          ))}
        </svg>
      ) : null}
    </figure>
  );
}

/** One area for each kind, from the strip's bottom to the top of that kind. Painted in order, they stack. */
function outlines(cells: PageCounts[]): [kind: string, outline: string][] {
  const tops = cells.map((cell) => {
    const heights = KIND_NAMES.map((kind) =>
      cell[kind] === 0 ? 0 : Math.max(MIN_HEIGHT, (HEIGHT * cell[kind]) / sum(cell)),
    );
    const scale = HEIGHT / heights.reduce((a, b) => a + b);
    let top = HEIGHT;
    return heights.map((height) => {
      top -= height * scale;
      return Math.round(top);
    });
  });
  return KIND_NAMES.map((kind, layer): [string, string] => {
    const steps = tops.map((cell, x) => (cell[layer] === tops[x - 1]?.[layer] ? "" : `H${x}V${cell[layer]}`));
    return [kind, `M0 ${HEIGHT}${steps.join("")}H${cells.length}V${HEIGHT}z`];
  }).reverse();
}

/** What the picture adds to the totals: where in the file each kind lies. */
function describe(cells: PageCounts[]): string {
  const percent = (at: number) => `${Math.round((100 * at) / cells.length)}%`;
  const ranges = KIND_NAMES.flatMap((kind) => {
    const has = (cell: PageCounts) => cell[kind] > 0;
    const first = cells.findIndex(has);
    return first < 0
      ? []
      : [`${kind} between ${percent(first)} and ${percent(cells.findLastIndex(has) + 1)}`];
  });
  return `Along the file: ${ranges.join(", ")}.`;
}

function sum({ inherit, zero, copy, data }: PageCounts): number {
  return inherit + zero + copy + data;
}
