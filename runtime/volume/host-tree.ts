import { type BigIntStats, constants } from "node:fs";
import { type FileHandle, lstat, open, stat } from "node:fs/promises";
import { checkName, refusal } from "./fuse.js";

/** A descriptor that only names a file: opening a device or a FIFO with it has no effect. */
export const O_PATH = 0o1000_0000;

/** The path that leads to an open file itself, whatever has become of its name. */
export function pathOfDescriptor({ fd }: { fd: number }): string {
  return `/proc/self/fd/${fd}`;
}

/**
 * What lies beneath a volume's root. Each step of a path is opened by itself, from the descriptor of the step
 * before, and none may be a symbolic link. So no path leads outside, even while others rename and link.
 */
export class HostTree {
  readonly #root: FileHandle;

  constructor(root: FileHandle) {
    this.#root = root;
  }

  /** Lends `use` a path whose last step is not checked: it must make only calls that follow no link there. */
  async withName<T>(names: string[], use: (path: Buffer) => Promise<T>): Promise<T> {
    let folder = this.#root;
    const inFolder = (name: string | undefined): Buffer =>
      Buffer.from(`${pathOfDescriptor(folder)}/${checkName(name)}`, "latin1");
    const leave = (left: FileHandle): unknown => left === this.#root || left.close();
    try {
      for (const name of names.slice(0, -1)) {
        const left = folder;
        folder = await open(inFolder(name), O_PATH | constants.O_NOFOLLOW | constants.O_DIRECTORY);
        await leave(left);
      }
      return await use(inFolder(names.at(-1)));
    } finally {
      await leave(folder);
    }
  }

  /** Lends `use` a path that stays the same file. If that is a symbolic link, no call follows it. */
  async withFile<T>(names: string[], use: (path: string) => Promise<T>): Promise<T> {
    if (names.length === 0) return use(pathOfDescriptor(this.#root));
    const file = await this.withName(names, (path) => open(path, O_PATH | constants.O_NOFOLLOW));
    try {
      return await use(pathOfDescriptor(file));
    } finally {
      await file.close();
    }
  }

  withFolder<T>(names: string[], use: (path: string) => Promise<T>): Promise<T> {
    return this.withFile(names, async (path) => {
      if (!(await stat(path)).isDirectory()) throw refusal("ENOTDIR");
      return use(path);
    });
  }

  stat(names: string[]): Promise<BigIntStats> {
    if (names.length === 0) return stat(pathOfDescriptor(this.#root), { bigint: true });
    return this.withName(names, (path) => lstat(path, { bigint: true }));
  }
}
