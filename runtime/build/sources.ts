import { createHash } from "node:crypto";
import { basename, posix, resolve } from "node:path";
import type { WorkOptions } from "../../schemas/progress.js";
import type { Entry } from "../image/entry.js";
import { walk } from "../image/walk.js";
import type { Policy } from "../network/rules.js";
import { contextTree } from "./context-tree.js";
import { download, shownUrl } from "./download.js";
import { type FileTree, type Item, selectItems } from "./file-tree.js";
import type { Source, Stage } from "./plan.js";

/** What a build's steps take their files from. */
export interface Supplies extends WorkOptions {
  /** Of the stages that have been built. */
  trees: Map<Stage, FileTree>;
  policy: Policy;
  scratch: string;
}

export async function itemsOf(source: Source, supplies: Supplies): Promise<Item[]> {
  switch (source.kind) {
    case "files": {
      const { origin } = source;
      const tree =
        "stage" in origin ? supplies.trees.get(origin.stage) : contextTree(origin.folder, origin.ignore);
      return selectItems(tree as FileTree, source);
    }
    case "path":
      return [{ name: nameOf(source), entries: () => walk(source.path) }];
    case "item":
      return [source.item];
    case "text":
      return [{ name: source.name, entries: () => [textEntry(source.text, source.mode)] }];
    case "url": {
      const path = await download(source, supplies.scratch, supplies.policy, supplies);
      return [
        { name: posix.basename(new URL(source.url).pathname) || "download", entries: () => walk(path) },
      ];
    }
  }
}

/** As a recipe shows it. */
export function nameOf(source: Source): string {
  if (source.kind === "url") return shownUrl(source.url);
  if (source.kind === "text") return `<<${source.name}`;
  if (source.kind === "item") return source.item.name;
  if (source.kind === "path") return basename(resolve(source.path));
  return "stage" in source.origin ? `${source.origin.stage.name}:${source.pattern}` : source.pattern;
}

/** Covers names, modes, owners, attributes, symbolic links and content. Times are left out, since every checkout has others. */
export async function digestOfItems(items: Item[], settings: unknown = null): Promise<string> {
  const hash = createHash("sha256").update(JSON.stringify(settings));
  for (const item of items) {
    for await (const entry of item.entries()) {
      const { path, type, mode, uid, gid } = entry;
      const target = "target" in entry && entry.target.toString("latin1");
      const detail =
        entry.type === "file" ? entry.size : "major" in entry ? [entry.major, entry.minor] : target;
      hash.update(JSON.stringify([item.name, path.toString("latin1"), type, mode, uid, gid, detail]));
      if (entry.xattrs) hash.update(JSON.stringify([...entry.xattrs].sort()));
      if (entry.type === "file") for await (const { data } of entry.content) hash.update(data);
    }
  }
  return `sha256:${hash.digest("hex")}`;
}

function textEntry(text: string, mode: number): Entry {
  const data = Buffer.from(text);
  const content = (async function* () {
    yield { offset: 0, data };
  })();
  const mtime = Math.floor(Date.now() / 1000);
  return { type: "file", path: Buffer.from("."), mode, uid: 0, gid: 0, mtime, size: data.length, content };
}
