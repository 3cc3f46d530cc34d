import type { EventEmitter } from "node:events";
import { type Command, Option } from "commander";

/** Words that users of Docker and other tools try, and what does that job here. */
const INSTEAD: Record<string, string> = {
  "attach shell sh ssh": "`forkd exec ID -it -- sh` opens a shell in a sandbox.",
  bake: "`forkd build` bakes a Dockerfile or a recipe, and `forkd from-image` an image.",
  "branch commit checkpoint": "`forkd snapshot ID TAG` stores a running sandbox as a snapshot.",
  "container containers sandbox sandboxes":
    "`forkd ps` lists sandboxes. `spawn`, `exec` and `rm` start, use and end them.",
  create: "`forkd spawn SNAPSHOT` starts a sandbox.",
  "daemon up": "`forkd serve` runs the daemon.",
  "delete remove": "`forkd rm` ends sandboxes, and `forkd rmi` removes snapshots.",
  "image snapshots tags":
    "`forkd images` lists snapshots. `inspect`, `tag` and `rmi` show, name and remove them.",
  "info system df":
    "`forkd doctor` describes this host, `forkd images` shows what the store takes, and `forkd prune` frees space.",
  list: "`forkd ps` lists sandboxes, and `forkd images` snapshots.",
  load: "`forkd unpack FILE` stores a snapshot from a file.",
  port: "`forkd ps` shows published ports, and `forkd preview ID PORT` gives an address for a browser.",
  save: "`forkd pack SNAPSHOT` writes a snapshot as one file.",
  "start unpause restart":
    "`forkd resume ID` continues a paused sandbox, and `forkd spawn SNAPSHOT` starts a new one.",
  "stop suspend": "`forkd pause ID` stores a sandbox until it is resumed, and `forkd rm ID` ends it.",
  top: "`forkd stats` shows what sandboxes take, and `forkd logs ID` lists the programs started in one.",
  "volume volumes": "Give -v DIR:/PATH to `forkd fork` or `forkd spawn`.",
};

/** Also takes Docker's -v. Other unknown commands get commander's guess at a typing mistake. */
export function explainNearMisses(program: Command): void {
  program
    .addOption(new Option("-v").hideHelp())
    .on("option:v", () => (program as Command & EventEmitter).emit("option:version"));
  program.on("command:*", ([typed = ""]: string[]) => {
    const [, hint] = Object.entries(INSTEAD).find(([words]) => words.split(" ").includes(typed)) ?? [];
    if (hint) program.error(`error: unknown command '${typed}'\n${hint}`);
    (program as Command & { unknownCommand(): never }).unknownCommand();
  });
}
