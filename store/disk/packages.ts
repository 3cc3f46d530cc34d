import type { Package, PackageChange, PackageList } from "../../schemas/disk.js";
import { overDiskLimit, withinLimits } from "./errors.js";
import type { Directory, FileSystem } from "./ext4/file-system.js";
import { type Found, resolvePath } from "./resolve-path.js";
import { isDirectory, Walk } from "./walk.js";

export const MAX_PACKAGES = 20_000;
const MAX_STATUS_BYTES = 16 << 20;
const MAX_MANIFEST_BYTES = 1 << 20;
/** Parsing text costs more than reading it. */
const BYTES_PARSED_A_STEP = 256;
const NAME = /^[\w@][\w.+@/~-]{0,213}$/;
const VERSION = /^\w[\w.+:~!-]{0,99}$/;
const MANAGERS: Package["manager"][] = ["debian", "python", "npm"];

const DPKG = "/var/lib/dpkg";
const PYTHON_METADATA = /\/(?:site|dist)-packages\/([^/]+)\.(dist|egg)-info$/;
const NPM_PACKAGE = /\/node_modules\/(?:@[^/]+\/)?[^/@.][^/]*$/;

type Add = (manager: Package["manager"], name: unknown, version: unknown) => void;

/** What dpkg, Python's installers and npm have recorded anywhere on a disk. Sorted, and each version once. */
export async function findPackages(fs: FileSystem): Promise<PackageList> {
  const found = new Map<string, Package>();
  const add: Add = (manager, name, version) => {
    if (typeof name !== "string" || typeof version !== "string") return;
    if (!NAME.test(name) || !VERSION.test(version)) return;
    if (found.size === MAX_PACKAGES) throw overDiskLimit(`it has more than ${MAX_PACKAGES} packages`);
    // A part of a string would keep the whole file in memory.
    const entry = structuredClone({ manager, name, version });
    found.set(JSON.stringify(entry), entry);
  };

  const walk = new Walk(fs);
  const search = (directory: Found): Promise<void> =>
    walk.enter(directory, async (entries) => {
      await readRecords(walk, directory, entries, add);
      for (const [name, { mayBeDirectory }] of entries) {
        if (!mayBeDirectory && !name.endsWith(".egg-info")) continue;
        const child = (await walk.child(directory, entries, name)) as Found;
        await addPythonPackage(walk, child, add);
        if (isDirectory(child)) await search(child);
      }
    });
  const isWhole = await withinLimits(resolvePath(fs, "/").then(search));
  const packages = [...found.values()].sort((a, b) => byName(a, b) || compareText(a.version, b.version));
  return { packages, truncated: !isWhole };
}

/** The packages whose set of versions differs. */
export function diffPackages(before: Package[], after: Package[]): PackageChange[] {
  const changes = new Map<string, PackageChange>();
  for (const [side, packages] of [["before", before] as const, ["after", after] as const]) {
    for (const { manager, name, version } of packages) {
      const change = changes.get(`${manager} ${name}`) ?? { manager, name, before: [], after: [] };
      changes.set(`${manager} ${name}`, change);
      change[side].push(version);
    }
  }
  return [...changes.values()].filter((change) => change.before.join() !== change.after.join()).sort(byName);
}

/** Python's rule (PEP 503), by which `Typing_Extensions` is `typing-extensions`. */
export function normalName(name: string): string {
  return name.toLowerCase().replace(/[-_.]+/g, "-");
}

async function readRecords(walk: Walk, directory: Found, entries: Directory, add: Add): Promise<void> {
  const read = async (name: string, maxBytes: number) =>
    textOf(walk.fs, await walk.child(directory, entries, name), maxBytes);
  if (directory.path === DPKG) addDebianPackages(await read("status", MAX_STATUS_BYTES), add);
  // Distroless images have a file for each package.
  if (directory.path === `${DPKG}/status.d`) {
    for (const name of entries.keys())
      if (!name.endsWith(".md5sums")) addDebianPackages(await read(name, MAX_MANIFEST_BYTES), add);
  }
  if (NPM_PACKAGE.test(directory.path)) {
    const { name, version } = parseObject(await read("package.json", MAX_MANIFEST_BYTES));
    add("npm", name, version);
  }
}

function addDebianPackages(status: string, add: Add): void {
  for (const stanza of status.split("\n\n", 2 * MAX_PACKAGES)) {
    if (/ (not-installed|config-files)$/.test(fieldOf(stanza, "Status") ?? "")) continue;
    add("debian", fieldOf(stanza, "Package"), fieldOf(stanza, "Version"));
  }
}

/** The name of its metadata mostly tells all, which spares a frame. */
async function addPythonPackage(walk: Walk, found: Found, add: Add): Promise<void> {
  const [, stem = "", kind] = PYTHON_METADATA.exec(found.path) ?? [];
  const [name, version] = stem.split("-");
  if (!name) return;
  if (version && /^\d/.test(version)) return add("python", normalName(name), version);
  const inner = kind === "egg" ? "PKG-INFO" : "METADATA";
  const file = isDirectory(found) ? await walk.child(found, await walk.fs.list(found.inode), inner) : found;
  const text = await textOf(walk.fs, file, 4096);
  add("python", normalName(fieldOf(text, "Name") ?? ""), fieldOf(text, "Version"));
}

async function textOf(fs: FileSystem, file: Found | undefined, maxBytes: number): Promise<string> {
  if (file?.inode.facts.type !== "file") return "";
  const bytes = await fs.head(file.inode, maxBytes);
  fs.budget.spend(Math.ceil(bytes.length / BYTES_PARSED_A_STEP));
  return new TextDecoder().decode(bytes);
}

function fieldOf(text: string, name: string): string | undefined {
  const start = `\n${text}`.indexOf(`\n${name}:`);
  if (start < 0) return undefined;
  const end = text.indexOf("\n", start);
  return text.slice(start + name.length + 1, end < 0 ? undefined : end).trim();
}

function parseObject(json: string): Record<string, unknown> {
  try {
    return Object(JSON.parse(json));
  } catch {
    return {};
  }
}

function byName(a: Omit<Package, "version">, b: Omit<Package, "version">): number {
  return MANAGERS.indexOf(a.manager) - MANAGERS.indexOf(b.manager) || compareText(a.name, b.name);
}

function compareText(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
}
