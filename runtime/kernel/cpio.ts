export interface CpioFile {
  /** With no leading slash. Its folder is made too. */
  path: string;
  data: Uint8Array;
}

/** An initramfs in the kernel's `newc` format. The same files give the same bytes. */
export function writeCpio(files: CpioFile[]): Buffer {
  const folders = new Set(files.flatMap(({ path }) => /^(.+)\/[^/]+$/.exec(path)?.[1] ?? []));
  const entries = [
    ...[...folders].map((path) => ({ path, mode: 0o040755, data: new Uint8Array() })),
    ...files.map((file) => ({ ...file, mode: 0o100755 })),
    { path: "TRAILER!!!", mode: 0, data: new Uint8Array() },
  ];
  return Buffer.concat(
    entries.flatMap(({ path, mode, data }, index) => {
      const name = Buffer.from(`${path}\0`);
      // inode, mode, owner, group, links, time, size, four device numbers, the name's size, checksum
      const fields = [index + 1, mode, 0, 0, 1, 0, data.length, 0, 0, 0, 0, name.length, 0];
      const header = Buffer.from(
        `070701${fields.map((field) => field.toString(16).padStart(8, "0")).join("")}`,
      );
      return [header, name, padding(header.length + name.length), data, padding(data.length)];
    }),
  );
}

function padding(length: number): Buffer {
  return Buffer.alloc(-length & 3);
}
