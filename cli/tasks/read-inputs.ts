import { createReadStream } from "node:fs";
import { ForkdError } from "../../schemas/errors.js";
import { formatBytes } from "../../schemas/format-bytes.js";
import { readText } from "../options/read-text.js";

const MAX_FILE_BYTES = 64 << 20;
const MAX_LINES = 100_000;
/** Linux takes 128 KiB for a variable, with its name and a NUL. */
const MAX_LINE_BYTES = (128 << 10) - "FORKD_INPUT=\0".length;

/** The lines of a file, or of stdin for `-`. Blank lines at its end, which editors add, are not inputs. */
export async function readInputs(path: string): Promise<string[]> {
  const [source, name] = path === "-" ? [process.stdin, "the input"] : [createReadStream(path), path];
  const lines = (await readText(source, name, MAX_FILE_BYTES)).split(/\r\n|\n|\r/, 2 * MAX_LINES);
  const isCut = lines.length === 2 * MAX_LINES;
  while (lines.at(-1)?.trim() === "") lines.pop();
  if (isCut || lines.length > MAX_LINES) {
    throw new ForkdError("FORKD_LIMIT", `${name} has more than ${MAX_LINES} lines`, {
      hint: "Cut it into parts, for example with `split`.",
    });
  }
  if (lines.length === 0)
    throw new ForkdError("FORKD_BAD_INPUT", `${name} has no lines`, {
      hint: "Give one line for each child.",
    });
  const tooLong = lines.findIndex((line) => Buffer.byteLength(line) > MAX_LINE_BYTES);
  if (tooLong >= 0) {
    const message = `line ${tooLong + 1} of ${name} is longer than ${formatBytes(MAX_LINE_BYTES)}, the most for a variable`;
    throw new ForkdError("FORKD_LIMIT", message, {
      hint: "Bake large inputs into the snapshot as files, and list their names.",
    });
  }
  return lines;
}
