/** Buffers for what guests read are used again. New ones would spend most of a read's time in the collector. */
import type { FileHandle } from "node:fs/promises";
import { MAX_DATA } from "./fuse.js";

const MAX_SPARE = 32;
const spare: Buffer[] = [];
/** By the part of it that was read. */
const lent = new WeakMap<Buffer, Buffer>();

export async function readData(file: FileHandle, offset: number, size: number): Promise<Buffer[]> {
  const buffer = spare.pop() ?? Buffer.allocUnsafe(MAX_DATA);
  const data = buffer.subarray(0, (await file.read(buffer, 0, size, offset)).bytesRead);
  lent.set(data, buffer);
  return [data];
}

/** Once an answer has been sent. */
export function recycle(answer: Buffer[]): void {
  for (const part of answer) {
    const buffer = lent.get(part);
    if (buffer && spare.length < MAX_SPARE) spare.push(buffer);
  }
}
