import { readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import type { CpioFile } from "./cpio.js";
import { decompress } from "./decompress.js";
import { badKernel } from "./read-vmlinuz.js";

/** The modules in `wanted` that are not built in, with all that they need, named in the order to load them. */
export function collectModules(folder: string, wanted: string[]): CpioFile[] {
  const builtIn = new Set(readFileSync(join(folder, "modules.builtin"), "utf8").split("\n").map(moduleName));
  const files = readdirSync(join(folder, "kernel"), { recursive: true, encoding: "utf8" });
  const paths = new Map(
    files.filter((path) => /\.ko(\.\w+)?$/.test(path)).map((path) => [moduleName(path), path]),
  );
  const seen = new Set<string>();
  const ordered: CpioFile[] = [];

  const add = (name: string): void => {
    if (builtIn.has(name) || seen.has(name)) return;
    seen.add(name);
    const path = paths.get(name);
    if (!path) throw badKernel(`the kernel in ${folder} has no module ${name}`);
    const data = decompress(readFileSync(join(folder, "kernel", path)));
    const needs = /\0depends=([^\0]*)/.exec(data.toString("latin1"))?.[1] ?? "";
    for (const other of needs.split(",").filter(Boolean)) add(moduleName(other));
    ordered.push({ path: `modules/${String(ordered.length).padStart(2, "0")}-${name}.ko`, data });
  };
  for (const name of wanted) add(name);
  return ordered;
}

function moduleName(path: string): string {
  return basename(path)
    .replace(/\.ko.*$/, "")
    .replaceAll("-", "_");
}
