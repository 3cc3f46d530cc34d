// Preloaded into a command: kills it just before its nth change to the file system, n being KILL_AT.
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";

let left = Number(process.env.KILL_AT);
const changes = ["rename", "unlink", "rm", "writeFile", "utimes", "ftruncate"];
for (const [module, suffix] of [
  [fs, "Sync"],
  [fs.promises, ""],
]) {
  for (const name of changes.map((change) => change + suffix).filter((name) => name in module)) {
    const original = module[name];
    module[name] = (...args) => {
      if (--left === 0) process.kill(process.pid, "SIGKILL");
      return original(...args);
    };
  }
}
syncBuiltinESMExports();
