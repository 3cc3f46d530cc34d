import type { FileHandle } from "node:fs/promises";
import { type Reader, u32 } from "../monitor/wire.js";
import * as fuse from "./fuse.js";
import { Opcode, type Request, refusal } from "./fuse.js";
import { readData } from "./read-buffers.js";

/** Answers one guest's FUSE requests about a disk image: a single file, of which only the bytes can change. */
export class ImageServer {
  readonly #image: FileHandle;
  readonly #isReadOnly: boolean;
  #size: number | undefined;

  /** The caller closes `image`. */
  constructor(image: FileHandle, isReadOnly: boolean) {
    this.#image = image;
    this.#isReadOnly = isReadOnly;
  }

  answer(message: Reader): Promise<Buffer[]> {
    return fuse.answer(message, (request) => this.#serve(request));
  }

  async #serve(request: Request): Promise<Buffer[] | undefined> {
    switch (request.opcode) {
      case Opcode.getattr:
        return fuse.attributesAnswer(await this.#image.stat({ bigint: true }), request);
      case Opcode.open:
        return fuse.openAnswer(1, "file");
      case Opcode.read: {
        const [, offset, size] = fuse.readRange(request.body);
        return readData(this.#image, offset, size);
      }
      case Opcode.write: {
        const { data, offset } = fuse.readWrite(request.body);
        if (this.#isReadOnly) throw refusal("EROFS");
        this.#size ??= (await this.#image.stat()).size;
        if (offset + data.length > this.#size) throw refusal("ENOSPC");
        return [u32((await this.#image.write(data, 0, data.length, offset)).bytesWritten), u32(0)];
      }
      case Opcode.fsync:
        return void (await this.#image.datasync());
      case Opcode.release:
        return undefined;
      default:
        throw refusal("ENOSYS");
    }
  }
}
