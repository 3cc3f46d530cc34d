import { type Command, Option } from "commander";
import { integerIn, jsonOption } from "../options/common.js";
import { printChildren, runInChild } from "../terminal/child-report.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson } from "../terminal/output.js";
import { showProgress } from "../terminal/progress.js";

const TAG = "quickstart";
const DEFAULT_IMAGE = "python:3.12-slim";

export function define(command: Command): void {
  command
    .description(`bake an image as the tag ${TAG}, fork it, and run a command in each child`)
    .option("-n, --n <count>", "how many children", integerIn(1, 10_000), 10)
    .option("--image <image>", `what to bake (default: the tag as it is, or else ${DEFAULT_IMAGE})`)
    // forkd 0.5 asked before it changed the host. Nothing here does that.
    .addOption(new Option("-y, --yes").hideHelp())
    .addOption(jsonOption())
    .action(quickstart);
  addNotes(
    command,
    "The first run downloads the image and boots it. Later runs fork the snapshot at once. Each child runs `uname -sr`.",
  );
  addVariables(command, "store", "bake", "guests");
  addExamples(command, "forkd quickstart", "forkd quickstart --image ./debian-root.tar -n 3");
}

async function quickstart({ n, image, json }: { n: number; image?: string; json?: boolean }): Promise<void> {
  const { withEngine } = await import("../../runtime/open-runtime.js");
  const { fromImage } = await import("../../runtime/bake/from-image.js");
  const onProgress = showProgress();
  const say = (message: string): void => onProgress({ kind: "notice", message });
  await withEngine({}, async (engine) => {
    if (image !== undefined || !(await engine.store.getTag(TAG))) {
      say(`Baking ${image ?? DEFAULT_IMAGE} as ${TAG}`);
      await fromImage(engine, image ?? DEFAULT_IMAGE, { tag: TAG, onProgress });
    }
    const template = await engine.prepare(TAG, { onProgress });
    const start = performance.now();
    const guests = await engine.forkTemplate(template, n, {});
    const fork_ms = Math.round(performance.now() - start);
    const job = { code: undefined, language: undefined, args: ["uname", "-sr"], timeoutMs: 600_000 };
    const children = await Promise.all(guests.map((guest) => runInChild(guest, job)));
    if (json) printJson({ tag: TAG, children, fork_ms });
    else printChildren(children);
    if (children.some((child) => child.exit_code !== 0)) process.exitCode = 1;
    say(`Forked ${n} in ${fork_ms} ms. To keep one running: \`forkd serve\`, then \`forkd spawn ${TAG}\`.`);
  });
}
