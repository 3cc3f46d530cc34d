import { homedir } from "node:os";
import { resolve } from "node:path";
import { InvalidArgumentError, Option } from "commander";
import type { VolumeRoot } from "../../daemon/sandboxes/volume-roots.js";
import type { Engine } from "../../runtime/engine.js";
import type { Volume } from "../../schemas/volume.js";
import { stopSignal } from "./serving.js";

/** Its value is a `Volume[]`. */
export function volumeOption(purpose = "to mount at this path in the guest"): Option {
  return new Option(
    "-v, --volume <dir:/path[:ro]>",
    `a folder or an ext4 image of the host, ${purpose}; repeatable`,
  ).argParser((typed, earlier: Volume[] = []) => [...earlier, parseVolume(typed)]);
}

/** Its value is a `VolumeRoot[]`. */
export function volumeRootOption(): Option {
  return new Option(
    "--volume-root <dir[:ro]>",
    "let sandboxes mount this folder, or anything in it, as a volume; repeatable",
  ).argParser((typed, earlier: VolumeRoot[] = []) => {
    const [path, readOnly] = splitAccess(typed);
    if (path === "") throw new InvalidArgumentError("Name a folder, such as /srv/data:ro.");
    return [...earlier, { path: hostPath(path), readOnly }];
  });
}

/** Ctrl-C then lets guests write their disk images out before it ends the process. */
export async function finishWritingOnSignal(engine: Engine): Promise<void> {
  const signal = await stopSignal();
  await engine.finishWriting();
  process.kill(process.pid, signal);
}

/** A host path may hold colons, so the split is at the last one that a slash follows. */
function parseVolume(typed: string): Volume {
  const [paths, read_only] = splitAccess(typed);
  const at = paths.lastIndexOf(":/");
  // A mistyped `ro` must not give a folder that can be written.
  if (at < 1 || paths.includes(":", at + 1))
    throw new InvalidArgumentError("Write it as DIR:/PATH/IN/GUEST, with :ro or :rw after that if you wish.");
  return { host_path: hostPath(paths.slice(0, at)), guest_path: paths.slice(at + 1), read_only };
}

function splitAccess(typed: string): [rest: string, isReadOnly: boolean] {
  return [typed.replace(/:r[ow]$/, ""), typed.endsWith(":ro")];
}

/** A shell leaves the tilde in `--volume=~/data:/data`. */
function hostPath(typed: string): string {
  return resolve(typed.replace(/^~(?=\/|$)/, () => homedir()));
}
