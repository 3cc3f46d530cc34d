import { createHash, randomUUID } from "node:crypto";
import {
  closeSync,
  createReadStream,
  existsSync,
  mkdirSync,
  openSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { StepFailure } from "../bake/step-failure.js";
import type { StepProgram } from "../bake/step-program.js";
import { cacheFolder } from "../host/cache-folder.js";
import type { Mount } from "./plan.js";
import { archiveOf, unpack } from "./unpack.js";

// Between steps a cache is an archive on this host, which only guests read.

/** Of native/step/archive.h. A cache in another form is not found. */
const ARCHIVE_VERSION = 2;

type CacheMount = Extract<Mount, { kind: "cache" }>;

export async function loadCache(
  program: StepProgram,
  mount: CacheMount,
  folder: string,
  isFresh: boolean,
): Promise<void> {
  const { mode, uid, gid } = mount;
  const archive = async function* (): AsyncGenerator<Buffer> {
    yield* archiveOf([{ type: "directory", path: Buffer.from("/"), mode, uid, gid, mtime: 0 }]);
    if (!isFresh && existsSync(pathOf(mount)))
      yield* createReadStream(pathOf(mount), { highWaterMark: 1 << 20 });
  };
  await unpack(program, folder, "", archive()).catch((error) => {
    if (!(error instanceof StepFailure)) throw error;
    const hint = `Delete ${pathOf(mount)}, or build with --no-cache.`;
    throw new StepFailure(
      `the cache ${mount.id} could not be restored: ${error.message}`,
      "",
      error.hint ?? hint,
    );
  });
}

export async function saveCache(program: StepProgram, mount: CacheMount, folder: string): Promise<void> {
  const path = pathOf(mount);
  const partial = `${path}.${randomUUID()}`;
  mkdirSync(dirname(path), { recursive: true });
  const fd = openSync(partial, "wx", 0o600);
  // A guest cannot fill this host's disk with more than its own could hold.
  let room = program.vm.diskSize;
  let failure: unknown;
  const onData = (data: Buffer): void => {
    room -= data.length;
    try {
      if (room < 0) throw new StepFailure(`the cache ${mount.id} is larger than the guest's disk`);
      if (!failure) writeFileSync(fd, data);
    } catch (error) {
      failure = error;
    }
  };
  try {
    await program.call(["pack", folder], { onData });
    if (failure) throw failure;
    renameSync(partial, path);
  } finally {
    closeSync(fd);
    rmSync(partial, { force: true });
  }
}

function pathOf({ id, mode, uid, gid }: CacheMount): string {
  return join(
    cacheFolder("mounts"),
    createHash("sha256")
      .update(JSON.stringify([ARCHIVE_VERSION, id, mode, uid, gid]))
      .digest("hex"),
  );
}
