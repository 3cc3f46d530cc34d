import type { Command } from "commander";
import type { Inventory } from "../../schemas/daemon-api.js";
import { formatBytes } from "../../schemas/format-bytes.js";
import { addStoreOptions, onStore, type StoreFlags } from "../daemon/store-options.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine, printLines, printTable } from "../terminal/output.js";
import { formatTime, statusOf } from "../terminal/tag-facts.js";

type TagSummary = Inventory["tags"][number];

export function define(command: Command): void {
  addStoreOptions(command)
    .description("list the snapshots in the local store, newest first")
    .argument("[tag]", "only this name, with all its versions, or those that match a pattern, as for rmi")
    .option("-q, --quiet", "print only the tags")
    .action(async (pattern: string | undefined, flags: StoreFlags & { quiet?: boolean }) => {
      const { cached_bytes, partial_bytes, ...all } = await onStore(flags, {
        local: async (store) => (await import("../../store/operations/inventory.js")).inventoryOf(store),
        daemon: (daemon) => daemon.describeStore(),
      });
      const tags = pattern === undefined ? all.tags : await matching(all.tags, pattern);
      if (flags.json) return printJson(tags.map(toJson));
      if (flags.quiet) return printLines(tags.map(({ tag }) => tag));
      if (pattern !== undefined && tags.length === 0)
        return printLine(`No snapshot matches ${pattern}. \`forkd images\` lists all ${all.tags.length}.`);
      printTable(
        ["TAG", "SIZE", "MEMORY", "CREATED", "ROOTFS", "STORED", "DEPTH", "STATUS"],
        tags.map(toRow),
      );
      const blobs = new Map(tags.flatMap((tag) => tag.blobs).map((blob) => [blob.digest, blob]));
      const size = formatBytes(total(tags.flatMap((tag) => tag.files)));
      const count = `${tags.length} ${tags.length === 1 ? "snapshot" : "snapshots"}`;
      printLine(`\n${count}, ${size} in total, stored in ${formatBytes(total([...blobs.values()]))}`);
      for (const { tag, warning } of tags) if (warning) printLine(`${tag} is damaged: ${warning}`);
      for (const { tag, rebuilt_bases: bases = [] } of tags)
        if (bases.length > 0)
          printLine(`${tag} was made from an earlier ${bases.join(" and ")}. It still works as it did.`);
      if (cached_bytes > 0)
        printLine(
          `The cache of restored files takes ${formatBytes(cached_bytes)}; \`forkd prune\` frees it.`,
        );
      if (partial_bytes > 0)
        printLine(`Unfinished downloads take ${formatBytes(partial_bytes)}; \`forkd prune\` removes them.`);
    });
  addNotes(
    command,
    "SIZE is that of the snapshot's files once unpacked. STORED is what its whole chain takes compressed, including what it shares with others. DEPTH counts its links after the boot.",
    "`base rebuilt` means that a tag from which it was made now names another snapshot. It keeps working, but has the old contents until you bake it again.",
  );
  addVariables(command, "store");
  addExamples(command, "forkd images", "forkd images 'py-*' -q", "forkd images --daemon --json");
}

async function matching(tags: TagSummary[], pattern: string): Promise<TagSummary[]> {
  const { matchesTagPattern } = await import("../../schemas/tag-pattern.js");
  const { host } = (await import("../../schemas/hub-url.js")).parseHubUrl(process.env.FORKD_HUB_URL);
  return tags.filter(({ tag }) => matchesTagPattern(tag, pattern, host));
}

function toJson({ links, blobs, ...tag }: TagSummary): object {
  return { ...tag, id: links.at(-1), size_bytes: total(tag.files), stored_bytes: total(blobs) };
}

function toRow(tag: TagSummary): string[] {
  const memory = tag.files.find(({ name }) => name === "memory.bin");
  return [
    tag.tag,
    formatBytes(total(tag.files)),
    memory ? formatBytes(memory.size) : "-",
    tag.digest ? formatTime(tag.created_at_unix) : "-",
    tag.files.some(({ name }) => name === "rootfs.ext4") ? "yes" : "no",
    formatBytes(total(tag.blobs)),
    String(tag.chain_depth),
    `${statusOf(tag)}${tag.rebuilt_bases?.length ? ", base rebuilt" : ""}`,
  ];
}

function total(items: { size: number }[]): number {
  return items.reduce((sum, { size }) => sum + size, 0);
}
