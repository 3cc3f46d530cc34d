import type { ForkdError } from "../../schemas/errors.js";
import { ByteReader } from "./byte-reader.js";
import { type ArchiveErrors, type Entry, type Piece, quote } from "./entry.js";
import {
  hasTarChecksum,
  headerPath,
  numberField,
  paxRecords,
  paxXattrs,
  sparseFields,
  TAR_BLOCK,
  textField,
} from "./tar-header.js";

const END = Buffer.alloc(TAR_BLOCK);
const MAX_HEADER_MIB = 1;
/** A guest's memory has far more holes than any other file. */
const MAX_HOLE_LIST_MIB = 16;

/** Throws when too much is spent. */
interface Budget {
  spend(bytes: number): void;
}

interface TarOptions {
  /** Names the archive in errors. */
  label: string;
  errors: ArchiveErrors;
  /** Charged with headers, lists of holes and what follows the end mark. */
  overhead: Budget;
  /** Charged with the size that each header claims, before any of it is read. */
  content?: Budget;
  /** Some image builders write layers with no end mark. Only a digest can then show that one is whole. */
  endMarkOptional?: boolean;
}

/**
 * Reads ustar, GNU and PAX archives, with sparse files. tar-stream will not do here: it decodes names and
 * PAX values as UTF-8, which damages file capabilities, and it has no sparse files.
 */
export async function* readTar(chunks: AsyncIterable<Buffer>, options: TarOptions): AsyncGenerator<Entry> {
  const input = new ByteReader(chunks);
  try {
    yield* new TarReader(input, options).entries();
  } finally {
    await input.close();
  }
}

class TarReader {
  readonly #input: ByteReader;
  readonly #options: TarOptions;
  /** Bytes of the current member that have not been read. */
  #unread = 0;
  #headers = 0;

  constructor(input: ByteReader, options: TarOptions) {
    this.#input = input;
    this.#options = options;
  }

  async *entries(): AsyncGenerator<Entry> {
    let records: [string, string][] = [];
    let extensions = 0;
    for (let header = await this.#header(); header; header = await this.#header()) {
      const flag = textField(header, 156, 1);
      if (/[xgLKV]/.test(flag)) {
        if (++extensions > 8) throw this.#damaged("it has extended headers that belong to no file");
        const body = await this.#extension(this.#count(numberField(header, 124, 12)));
        if (flag === "x")
          records = records.concat(paxRecords(body) ?? this.#fail("a PAX header is malformed"));
        if (flag === "L") records.push(["path", textField(body, 0, body.length)]);
        if (flag === "K") records.push(["linkpath", textField(body, 0, body.length)]);
        continue;
      }
      const pax = new Map(records);
      const stored = /[1-6]/.test(flag) ? 0 : this.#count(pax.get("size") || numberField(header, 124, 12));
      this.#options.content?.spend(stored);
      this.#unread = stored;
      yield await this.#entry(header, flag, pax, records);
      while (this.#unread > 0) await this.#body(this.#unread);
      await this.#input.read(padding(stored));
      records = [];
      extensions = 0;
    }
    if (extensions > 0 && records.length > 0) throw this.#cutShort();
    // A compressor's checksum comes last.
    for await (const chunk of this.#input.rest()) this.#options.overhead.spend(chunk.length);
  }

  async #header(): Promise<Buffer | undefined> {
    this.#options.overhead.spend(TAR_BLOCK);
    const block = await this.#input.read(TAR_BLOCK);
    if (block.equals(END)) {
      const second = await this.#input.read(TAR_BLOCK);
      if (second.some((byte) => byte !== 0)) throw this.#damaged("a header is blank");
      return undefined;
    }
    if (block.length === 0 && this.#options.endMarkOptional) return undefined;
    const isFirst = this.#headers++ === 0;
    if (hasTarChecksum(block)) return block;
    if (!isFirst)
      throw block.length < TAR_BLOCK ? this.#cutShort() : this.#damaged("a header's checksum is wrong");
    const isPage = /^\s*<(!doctype|html)/i.test(block.toString());
    const what = block.length === 0 ? "empty" : `${isPage ? "a web page, " : ""}not a tar archive`;
    throw this.#options.errors.foreign(`${this.#options.label} is ${what}`);
  }

  async #entry(
    header: Buffer,
    flag: string,
    pax: Map<string, string>,
    records: [string, string][],
  ): Promise<Entry> {
    const path = Buffer.from(pax.get("GNU.sparse.name") || pax.get("path") || headerPath(header), "latin1");
    const mtime = Math.floor(Number(pax.get("mtime") || numberField(header, 136, 12)));
    if (!Number.isFinite(mtime)) throw this.#damaged(`${quote(path)} has no valid time`);
    const common = {
      path,
      mtime,
      mode: this.#count(numberField(header, 100, 8)) & 0o7777,
      uid: this.#count(pax.get("uid") || numberField(header, 108, 8)),
      gid: this.#count(pax.get("gid") || numberField(header, 116, 8)),
      xattrs: paxXattrs(pax),
    };
    switch (flag) {
      case "":
      case "0":
      case "7":
      case "S": {
        // Before ustar, only a slash marked a directory.
        if (path.at(-1) === 0x2f && this.#unread === 0) return { type: "directory", ...common };
        const { size, map } = flag === "S" ? await this.#gnuMap(header) : await this.#paxMap(pax, records);
        this.#checkMap(map, size, path);
        return { type: "file", size, content: this.#content(map), ...common };
      }
      case "1":
      case "2": {
        const target = Buffer.from(pax.get("linkpath") || textField(header, 157, 100), "latin1");
        return { type: flag === "1" ? "hardlink" : "symlink", target, ...common };
      }
      case "3":
      case "4": {
        const major = this.#count(numberField(header, 329, 8));
        const minor = this.#count(numberField(header, 337, 8));
        return { type: flag === "3" ? "character" : "block", major, minor, ...common };
      }
      case "5":
      case "D":
        return { type: "directory", ...common };
      case "6":
        return { type: "fifo", ...common };
      default:
        throw this.#damaged(`${quote(path)} has the unknown type ${quote(flag)}`);
    }
  }

  async #gnuMap(header: Buffer): Promise<{ size: number; map: number[] }> {
    const map = sparseFields(header, 386, 4);
    for (let more = header[482]; more; ) {
      this.#checkHeaderSize(map.length * 12, MAX_HOLE_LIST_MIB);
      this.#options.overhead.spend(TAR_BLOCK);
      const block = await this.#exactly(TAR_BLOCK);
      const numbers = sparseFields(block, 0, 21);
      if (numbers.length === 0 && block[504]) throw this.#damaged("a list of holes is malformed");
      map.push(...numbers);
      more = block[504];
    }
    return { size: this.#count(numberField(header, 483, 12)), map };
  }

  /** Covers the three PAX sparse formats, and a plain file as one run. */
  async #paxMap(
    pax: Map<string, string>,
    records: [string, string][],
  ): Promise<{ size: number; map: number[] }> {
    const claimed = pax.get("GNU.sparse.realsize") ?? pax.get("GNU.sparse.size");
    if (claimed === undefined) return { size: this.#unread, map: [0, this.#unread] };
    const numbers =
      pax.get("GNU.sparse.major") === "1"
        ? await this.#leadingMap()
        : (pax.get("GNU.sparse.map")?.split(",") ??
          records.filter(([key]) => /^GNU\.sparse\.(offset|numbytes)$/.test(key)).map(([, value]) => value));
    return { size: this.#count(claimed), map: numbers.map(Number) };
  }

  /** A count of runs and then their numbers, one to a line, before the file's data. */
  async #leadingMap(): Promise<string[]> {
    const lines: string[] = [];
    let partial = "";
    for (let read = 0; lines.length === 0 || lines.length <= 2 * this.#count(lines[0]); read += TAR_BLOCK) {
      this.#checkHeaderSize(read, MAX_HOLE_LIST_MIB);
      this.#options.overhead.spend(TAR_BLOCK);
      if (this.#unread < TAR_BLOCK || partial.length > 20)
        throw this.#damaged("a list of holes is malformed");
      this.#unread -= TAR_BLOCK;
      lines.push(...(partial + (await this.#exactly(TAR_BLOCK)).toString("latin1")).split("\n"));
      partial = lines.pop() ?? "";
    }
    return lines.slice(1, 1 + 2 * Number(lines[0]));
  }

  #checkMap(map: number[], size: number, path: Buffer): void {
    let end = 0;
    let total = 0;
    for (let at = 0; at < map.length; at += 2) {
      const offset = this.#count(map[at]);
      const length = this.#count(map[at + 1]);
      end = offset < end ? Infinity : offset + length;
      total += length;
    }
    if (end > size || total !== this.#unread)
      throw this.#damaged(`the holes of ${quote(path)} do not add up`);
  }

  async *#content(map: number[]): AsyncGenerator<Piece> {
    for (let at = 0; at < map.length; at += 2) {
      let offset = map[at] as number;
      for (const end = offset + (map[at + 1] as number); offset < end; ) {
        const data = await this.#body(end - offset);
        yield { offset, data };
        offset += data.length;
      }
    }
  }

  async #body(limit: number): Promise<Buffer> {
    const data = await this.#input.some(limit);
    if (data.length === 0) throw this.#cutShort();
    this.#unread -= data.length;
    return data;
  }

  async #extension(size: number): Promise<Buffer> {
    this.#checkHeaderSize(size, MAX_HEADER_MIB);
    this.#options.overhead.spend(size);
    return (await this.#exactly(size + padding(size))).subarray(0, size);
  }

  async #exactly(length: number): Promise<Buffer> {
    const bytes = await this.#input.read(length);
    if (bytes.length < length) throw this.#cutShort();
    return bytes;
  }

  #checkHeaderSize(bytes: number, maxMib: number): void {
    const { label, errors } = this.#options;
    if (bytes > maxMib * 2 ** 20) throw errors.overLimit(`${label} has a header of more than ${maxMib} MiB`);
  }

  #count(field: string | number | undefined): number {
    const value = Number(field);
    return Number.isInteger(value) && value >= 0 ? value : this.#fail("a header holds an invalid number");
  }

  #fail(reason: string): never {
    throw this.#damaged(reason);
  }

  #damaged(reason: string): ForkdError {
    return this.#options.errors.damaged(`${this.#options.label} is damaged: ${reason}`);
  }

  #cutShort(): ForkdError {
    return this.#damaged("it is cut short");
  }
}

function padding(size: number): number {
  return (TAR_BLOCK - (size % TAR_BLOCK)) % TAR_BLOCK;
}
