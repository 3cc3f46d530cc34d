import { isUtf8 } from "node:buffer";
import { setTimeout } from "node:timers/promises";
import type { McpServer } from "@modelcontextprotocol/server";
import { z } from "zod";
import type { Controller } from "../typescript/index.js";
import { cut, MAX_TEXT } from "./answers.js";
import { addTool, READS, sandboxId } from "./tool.js";

const TAIL_BYTES = 4096;
const EXCERPT_LENGTH = 256;
const path = z.string().min(1).describe("In the sandbox. A relative one starts at its user's home");
const encoding = z.enum(["utf8", "base64"]);

export function addFileTools(server: McpServer, controller: Controller): void {
  addTool(server, "read_file", {
    description: `Reads up to ${MAX_TEXT} bytes of a file in a sandbox. If there is more, the answer has a next_offset. What is not UTF-8 comes as base64.`,
    input: { sandbox_id: sandboxId, path, offset: z.int().min(0).default(0).describe("In bytes") },
    annotations: READS,
    async run({ sandbox_id, path, offset }, { signal }) {
      const bytes = await readRange(
        controller.files(sandbox_id).stream(path, { signal }),
        offset,
        MAX_TEXT + 1,
      );
      const hasMore = bytes.length > MAX_TEXT;
      // A page of text ends between two characters.
      const ends = hasMore ? [0, 1, 2, 3].map((back) => MAX_TEXT - back) : [bytes.length];
      const textEnd = ends.find((end) => isUtf8(bytes.subarray(0, end)));
      const page = bytes.subarray(0, textEnd ?? MAX_TEXT);
      const encoding = textEnd === undefined ? "base64" : "utf8";
      const more = {
        next_offset: offset + page.length,
        note: "The file was cut here. Read on from next_offset.",
      };
      return { content: page.toString(encoding), encoding, ...(hasMore && more) };
    },
  });

  addTool(server, "write_file", {
    description:
      "Writes a file in a sandbox, in place of any that is there, and makes the folders that it needs.",
    input: { sandbox_id: sandboxId, path, content: z.string(), encoding: encoding.default("utf8") },
    async run({ sandbox_id, path, content, encoding }, { signal }) {
      // Node would skip what it cannot read.
      if (encoding === "base64" && !/^[\w+/\s-]*={0,2}\s*$/.test(content))
        throw new Error("content is not base64");
      const bytes = Buffer.from(content, encoding);
      await controller.files(sandbox_id).write(path, bytes, { signal });
      return { path, bytes: bytes.length };
    },
  });

  addTool(server, "wait_for_text", {
    description: `Waits until the last ${TAIL_BYTES} bytes of a file in a sandbox hold a text, such as a server's "ready" in its log. The file need not exist yet. Use it before forking or branching a sandbox whose service is still starting.`,
    input: {
      sandbox_id: sandboxId,
      path: path.describe("In the sandbox. A relative one starts where commands do"),
      marker: z.string().min(1).describe("Plain text, not a pattern"),
      timeout_secs: z.number().min(0).max(3600).default(60),
      poll_interval_ms: z.int().min(10).default(200),
    },
    annotations: READS,
    async run({ sandbox_id, path, marker, timeout_secs, poll_interval_ms }, { signal }) {
      const start = performance.now();
      for (;;) {
        const tail = await controller.execCommand(
          sandbox_id,
          ["tail", "-c", String(TAIL_BYTES), "--", path],
          { signal },
        );
        if (tail.error) throw new Error(`cannot watch ${path}: ${tail.error}`);
        const found = tail.stdout.includes(marker);
        const elapsed_ms = Math.round(performance.now() - start);
        const leftMs = timeout_secs * 1000 - elapsed_ms;
        if (found || leftMs <= 0) {
          return {
            found,
            elapsed_ms,
            last_excerpt: tail.stdout.slice(-EXCERPT_LENGTH),
            error: cut(tail.stderr.trim()) || undefined,
          };
        }
        await setTimeout(Math.min(poll_interval_ms, leftMs), undefined, { signal });
      }
    },
  });
}

async function readRange(chunks: AsyncIterable<Uint8Array>, offset: number, length: number): Promise<Buffer> {
  const kept: Uint8Array[] = [];
  let position = 0;
  for await (const chunk of chunks) {
    if (position + chunk.length > offset) kept.push(chunk.subarray(Math.max(0, offset - position)));
    position += chunk.length;
    if (position >= offset + length) break;
  }
  return Buffer.concat(kept).subarray(0, length);
}
