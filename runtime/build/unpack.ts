import { constants } from "node:fs";
import { chunksOf } from "../agent/protocol.js";
import type { StepProgram } from "../bake/step-program.js";
import { badImage, type Entry, quote } from "../image/entry.js";
import { sized, u32, u64 } from "../monitor/wire.js";

/** Small files travel together, so that a tree does not cost a round trip a file. */
const BATCH_BYTES = 1 << 20;
const END = u32(0);

const TYPE_BITS = {
  directory: constants.S_IFDIR,
  file: constants.S_IFREG,
  symlink: constants.S_IFLNK,
  fifo: constants.S_IFIFO,
  character: constants.S_IFCHR,
  block: constants.S_IFBLK,
  hardlink: 0,
};

/** Lays an archive, as native/step/archive.h describes it, over the guest's folder `root`. */
export function unpack(
  program: StepProgram,
  root: string,
  owner: string,
  archive: AsyncIterable<Buffer>,
): Promise<void> {
  return program.call(["unpack", root, owner], {
    async feed(process) {
      let [batch, size] = [[] as Buffer[], 0];
      for await (const bytes of archive) {
        batch.push(bytes);
        size += bytes.length;
        if (size < BATCH_BYTES) continue;
        await process.write(Buffer.concat(batch));
        [batch, size] = [[], 0];
      }
      await process.write(Buffer.concat([...batch, END]));
    },
  });
}

export async function* archiveOf(entries: AsyncIterable<Entry> | Iterable<Entry>): AsyncGenerator<Buffer> {
  for await (const entry of entries) {
    const { path, type, mode, uid, gid, mtime, xattrs = new Map() } = entry;
    if (Math.max(uid, gid) >= 2 ** 32) throw badImage(`the owner of ${quote(path)} does not fit in 32 bits`);
    const device =
      "major" in entry ? (entry.minor >> 8) * 2 ** 20 + entry.major * 256 + (entry.minor & 255) : 0;
    const numbers = [u32(TYPE_BITS[type] | mode), u32(uid), u32(gid), u64(mtime)];
    const rest = [
      u64("size" in entry ? entry.size : 0),
      u64(device),
      sized("target" in entry ? entry.target : ""),
      u32(xattrs.size),
      ...[...xattrs].flatMap(([name, value]) => [sized(Buffer.from(name, "latin1")), sized(value)]),
    ];
    yield sized(Buffer.concat([sized(path), ...numbers, ...rest]));
    if (entry.type !== "file") continue;
    for await (let { offset, data } of entry.content) {
      for (const chunk of chunksOf(data)) {
        yield Buffer.concat([u32(8 + chunk.length), u64(offset), chunk]);
        offset += chunk.length;
      }
    }
    yield END;
  }
}
