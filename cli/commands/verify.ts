import type { Command } from "commander";
import { ForkdError } from "../../schemas/errors.js";
import { hubOption, jsonOption } from "../options/common.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";
import { showProgress } from "../terminal/progress.js";
import { reportError } from "../terminal/report-error.js";

export function define(command: Command): void {
  command
    .description("read every byte of snapshots, and check it against their hashes")
    .argument("[tag...]", "tags, or references that were fetched (default: all)")
    .option("--remove-damaged", "delete damaged files, so that the next pull or restore replaces them")
    .addOption(hubOption())
    .addOption(jsonOption())
    .action(
      async (typedTags: string[], options: { removeDamaged?: boolean; hub?: string; json?: boolean }) => {
        const store = await (await import("../../store/open-store.js")).openStore();
        const { candidateNames, noSuchTag } = await import("../../store/operations/find-tag.js");
        const all = (await store.listTags()).map(({ tag }) => tag);
        const chosen = typedTags.map((typed) => {
          const name = [...candidateNames(typed, options.hub)].find((candidate) => all.includes(candidate));
          if (name === undefined) throw noSuchTag(store, typed, options.hub);
          return name;
        });
        const { removeDamaged } = options;
        const tags = await store.verify(chosen.length > 0 ? chosen : all, {
          removeDamaged,
          onProgress: showProgress(),
        });
        const damaged = tags.filter(({ ok }) => !ok).length;
        if (options.json) printJson({ ok: damaged === 0, tags });
        else
          for (const { tag, ok, problems } of tags)
            printLine([`${tag}: ${ok ? "ok" : "damaged"}`, ...problems].join("\n  "));
        if (damaged === 0) return;
        const hint = removeDamaged
          ? "The damaged files are gone. Pull, import or bake again what `forkd images` lists as damaged."
          : "Run `forkd verify --remove-damaged`, then pull, import or bake them again.";
        const error = new ForkdError(
          "FORKD_CORRUPT",
          `${damaged} of ${tags.length} snapshots failed the check`,
          { hint },
        );
        process.exitCode = reportError(error, []);
      },
    );
  addNotes(
    command,
    "The exit code is 1 if any is damaged. To repair one, run this with --remove-damaged, then pull, import or bake it again.",
  );
  addVariables(command, "store");
  addExamples(command, "forkd verify", "forkd verify py-pandas --remove-damaged");
}
