/** The fields of tar's header blocks. Text is Latin-1 throughout, so that each character is one byte. */

export const TAR_BLOCK = 512;

export function textField(block: Buffer, start: number, length: number): string {
  const field = block.subarray(start, start + length);
  const end = field.indexOf(0);
  return field.toString("latin1", 0, end < 0 ? field.length : end);
}

/** Octal, or GNU's base 256. NaN if it is neither. */
export function numberField(block: Buffer, start: number, length: number): number {
  const first = block.readUInt8(start);
  if (first & 0x80) {
    return Number(BigInt.asIntN(length * 8 - 1, BigInt(`0x${block.toString("hex", start, start + length)}`)));
  }
  const digits = textField(block, start, length).trim();
  return /^[0-7]*$/.test(digits) ? Number.parseInt(`0${digits}`, 8) : Number.NaN;
}

export function hasTarChecksum(block: Buffer): boolean {
  if (block.length < TAR_BLOCK) return false;
  let sum = 0;
  for (let at = 0; at < TAR_BLOCK; at++) sum += at >= 148 && at < 156 ? 0x20 : (block[at] as number);
  return sum === numberField(block, 148, 8);
}

export function headerPath(block: Buffer): string {
  const name = textField(block, 0, 100);
  // GNU's format keeps other things where POSIX has the prefix.
  const prefix = block.toString("latin1", 257, 263) === "ustar\0" ? textField(block, 345, 155) : "";
  return prefix ? `${prefix}/${name}` : name;
}

/** The records of a PAX header, in order, or undefined if it is malformed. */
export function paxRecords(body: Buffer): [string, string][] | undefined {
  const records: [string, string][] = [];
  for (let at = 0; at < body.length && body[at] !== 0; ) {
    const length = Number(/^\d+(?= )/.exec(body.toString("latin1", at, at + 12))?.[0]);
    if (!(length > 0 && at + length <= body.length)) return undefined;
    const [, key, value] = /^\d+ ([^=]+)=(.*)\n$/s.exec(body.toString("latin1", at, at + length)) ?? [];
    if (key === undefined || value === undefined) return undefined;
    records.push([key, value]);
    at += length;
  }
  return records;
}

/** Extended attributes as GNU tar and Go write them, and as bsdtar does. */
export function paxXattrs(pax: Map<string, string>): Map<string, Buffer> | undefined {
  let xattrs: Map<string, Buffer> | undefined;
  for (const [key, value] of pax) {
    const [, writer, escaped] = /^(SCHILY|LIBARCHIVE)\.xattr\.(.+)$/s.exec(key) ?? [];
    if (escaped === undefined) continue;
    const escapes = writer === "SCHILY" ? /%(3D|25)/g : /%([0-9A-F]{2})/gi;
    const name = escaped.replace(escapes, (_, hex) => String.fromCharCode(Number.parseInt(hex, 16)));
    xattrs ??= new Map();
    xattrs.set(name, Buffer.from(value, writer === "SCHILY" ? "latin1" : "base64"));
  }
  return xattrs;
}

/** The (offset, length) numbers that a header block of GNU's old sparse format lists. */
export function sparseFields(block: Buffer, start: number, pairs: number): number[] {
  const numbers: number[] = [];
  for (let at = start; numbers.length < 2 * pairs && block[at] !== 0; at += 24) {
    numbers.push(numberField(block, at, 12), numberField(block, at + 12, 12));
  }
  return numbers;
}
