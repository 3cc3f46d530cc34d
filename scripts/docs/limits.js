import { importBuilt } from "../run.js";
import { table } from "./markdown.js";

/** @param {number} count */
const number = (count) => count.toLocaleString("en-US");

/** Exact, where `formatBytes` would round. @param {number} bytes */
function size(bytes) {
  const power = [4, 3, 2, 1].find((each) => bytes % 1024 ** each === 0) ?? 0;
  return `${number(bytes / 1024 ** power)} ${["bytes", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {{ base: number, ratio: number }} allowance */
const growing = ({ base, ratio }) =>
  `${size(base)} plus ${ratio === 1 ? "" : `${number(ratio)} times `}its own size`;

/** @param {{ steps: number, ms: number }} budget */
const work = ({ steps, ms }) => `${number(steps)} steps and ${ms / 1000} seconds`;

/** @param {{ perAddress: number, inAll: number }} most */
const queue = ({ perAddress, inAll }) => `${perAddress} for an address, ${inAll} in all`;

/**
 * Each row names the constant that enforces it, as `FILE:EXPORT.FIELD`.
 * @type {Record<string, { note?: string, rows: [what: string, constant: string, format?: (value: any) => string][] }>}
 */
const SECTIONS = {
  Snapshots: {
    rows: [
      ["vCPUs", "schemas/platform:MAX_VCPUS"],
      ["Memory", "schemas/platform:MAX_MEMORY_MIB", (mib) => size(mib * 2 ** 20)],
      ["Depth of a chain", "schemas/manifest:MAX_DEPTH"],
      ["Manifest", "schemas/manifest:MAX_MANIFEST_BYTES", size],
      ["Files in a link, such as `memory.bin`", "store/format/link-index:MAX_FILES"],
      ["One such file", "store/format/link-index:MAX_FILE_BYTES", size],
      ["A link's header", "store/format/link-index:MAX_HEADER_BYTES", size],
      ["JSON values in a header", "store/format/link-index:MAX_HEADER_VALUES"],
      ["Steps in a link's recipe", "schemas/recipe:MAX_STEPS"],
      ["Characters in one text of a step", "schemas/recipe:MAX_TEXT_LENGTH"],
      ["A chain's indexes together, compressed or not", "store/format/link-index:MAX_INDEX_BYTES", size],
      ["A chain's frames", "store/format/link-index:MAX_FRAMES"],
      [
        "A chain's data before compression",
        "store/format/link-index:MAX_DATA_PAGES",
        (pages) => size(pages * 4096),
      ],
      ["Signatures that are read", "store/format/signature:MAX_SIGNATURES"],
      ["One signature", "store/format/signature:MAX_SIGNATURE_BYTES", size],
      ["A platform index", "schemas/platform-index:MAX_INDEX_BYTES", size],
    ],
  },
  Images: {
    rows: [
      ["Disk", "runtime/image/limits:LIMITS.diskBytes", size],
      [
        "What an archive unpacks to",
        "runtime/image/limits:LIMITS",
        ({ archiveAllowance, archiveRatio }) => growing({ base: archiveAllowance, ratio: archiveRatio }),
      ],
      ["Files and folders", "runtime/image/limits:LIMITS.entries"],
      ["Their names and extended attributes", "runtime/image/limits:LIMITS.metadataBytes", size],
      ["Path components looked up", "runtime/image/limits:LIMITS.lookups"],
      ["Layers", "runtime/image/limits:LIMITS.layers"],
      ["A manifest or config", "runtime/image/limits:LIMITS.jsonBytes", size],
      ["JSON values in one", "runtime/image/limits:LIMITS.jsonValues"],
    ],
  },
  Packs: {
    rows: [
      ["Entries", "store/pack/read-pack:MAX_ENTRIES"],
      ["`manifest.toml`", "store/pack/pack-manifest:MAX_PACK_MANIFEST_BYTES", size],
      ["All files, with their zeros", "store/pack/allowances:ALLOWANCES.logical", growing],
      ["Data other than zeros", "store/pack/allowances:ALLOWANCES.written", growing],
      ["Headers and unlisted files", "store/pack/allowances:ALLOWANCES.overhead", growing],
      ["Links in a pack for forkd 0.5", "store/legacy/write-legacy:MAX_LEGACY_LINKS"],
    ],
  },
  "Looking inside a disk": {
    note: "`forkd files`, `cat` and `diff` count their work in steps. A step is a page read or a directory entry parsed.",
    rows: [
      ["A command's steps, plus a few for each stored page", "store/operations/look-inside:BASE_STEPS"],
      ["Memory for a listing or diff", "store/operations/look-inside:MAX_LIST_BYTES", size],
      ["Packages on a disk", "store/disk/packages:MAX_PACKAGES"],
      ["Directories, or extents of a file", "store/disk/read-budget:MAX_ITEMS"],
      ["The same, on a hub", "hub/inside/disk-work:MAX_ITEMS"],
      ["A hub's listing or file", "hub/inside/disk-work:KINDS.browse", work],
      ["A hub's list of changes or packages", "hub/inside/disk-work:KINDS.scan", work],
      ["A file that a hub sends", "hub/inside/files:MAX_DOWNLOAD_BYTES", size],
    ],
  },
  "The hub": {
    note: "Each replica counts requests for itself. `GET /api/v1/hub` gives a hub's own settings.",
    rows: [
      ["A blob, by default (`--max-blob-size`)", "schemas/hub-defaults:HUB_DEFAULTS.maxBlobBytes", size],
      ["A blob, at most", "schemas/hub-defaults:LARGEST_BLOB_BYTES", size],
      ["Characters in a repository's name", "schemas/reference:MAX_REPOSITORY_LENGTH"],
      ["Requests a second for an account (`--rate-limit`)", "schemas/hub-defaults:HUB_DEFAULTS.rateLimit"],
      ["The same for an address with no token", "schemas/hub-defaults:HUB_DEFAULTS.anonymousRateLimit"],
      ["Wrong passwords a minute from an address", "hub/accounts/login-limiter:MAX_FAILURES.address"],
      ["The same for an account", "hub/accounts/login-limiter:MAX_FAILURES.account"],
      ["Waiting password checks, page maps or disk reads", "hub/anonymous-work:MAX_WAITING", queue],
      ["Packs for forkd 0.5 being sent", "hub/legacy/packs:MAX_DOWNLOADS", queue],
      ["A body under `/api/v1/`", "hub/http/endpoint:MAX_BODY_BYTES", size],
      ["CI rules of a repository", "hub/ci/rules:MAX_RULES"],
      ["Webhooks of an owner", "hub/webhooks/webhooks:MAX_WEBHOOKS"],
    ],
  },
  "The daemon": {
    rows: [
      ["Sandboxes started by one request", "schemas/daemon-defaults:MAX_SPAWN"],
      ["A JSON body", "daemon/rest/endpoint:MAX_BODY_BYTES", size],
      ["Volumes of a sandbox", "schemas/volume:MAX_VOLUMES"],
      ["Its published ports", "schemas/network:MAX_PUBLISHED_PORTS"],
      ["E2B template builds that run at once", "daemon/e2b/templates/builds:BUILDS_AT_ONCE"],
      ["Those that run or queue", "daemon/e2b/templates/builds:MAX_BUILDS"],
      ["Their uploads together", "daemon/e2b/templates/uploads:MAX_UPLOAD_BYTES", size],
    ],
  },
};

export async function limitBlocks() {
  const blocks = [
    "These are the most that forkd takes. The API references give the limits of single fields.",
  ];
  for (const [title, { note = "", rows }] of Object.entries(SECTIONS)) {
    const cells = rows.map(async ([what, constant, format = number]) => [
      what,
      format(await valueOfConstant(constant)),
    ]);
    blocks.push(`## ${title}`, note, table(["What", "Limit"], await Promise.all(cells)));
  }
  return blocks;
}

/** @param {string} constant */
async function valueOfConstant(constant) {
  const [file, path] = constant.split(":");
  const value = path.split(".").reduce((outer, name) => outer?.[name], await importBuilt(`${file}.js`));
  if (value === undefined)
    throw new Error(`${file}.ts no longer exports ${path}: mend scripts/docs/limits.js`);
  return value;
}
