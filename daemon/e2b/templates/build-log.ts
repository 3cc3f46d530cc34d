import { StringDecoder } from "node:string_decoder";
import type { ProgressEvent } from "../../../schemas/progress.js";

const MAX_LINES = 20_000;
const MAX_LINE_LENGTH = 500;

export interface LogEntry {
  timestamp: string;
  level: "info" | "warn" | "error";
  message: string;
}

/** What a build has said, in lines. Its steps' output is untrusted, so only so much of that is kept. */
export class BuildLog {
  readonly entries: LogEntry[] = [];
  readonly #decoder = new StringDecoder();
  #unfinished = "";
  #outputLines = 0;

  add(level: LogEntry["level"], message: string): void {
    if (this.#unfinished) this.#addOutput("\n");
    this.#push(level, message);
  }

  readonly onProgress = (event: ProgressEvent): void => {
    if (event.kind === "notice") this.add("info", event.message);
    if (event.kind === "output") this.#addOutput(this.#decoder.write(event.data));
  };

  #addOutput(text: string): void {
    const lines = (this.#unfinished + text).split(/[\r\n]/);
    this.#unfinished = (lines.pop() as string).slice(0, MAX_LINE_LENGTH);
    for (const line of lines.filter(Boolean)) {
      if (this.#outputLines === MAX_LINES) this.#push("warn", "The rest of the steps' output is left out");
      // Copied, since a slice would keep its whole chunk alive.
      if (this.#outputLines++ < MAX_LINES)
        this.#push("info", Buffer.from(line.slice(0, MAX_LINE_LENGTH)).toString());
    }
  }

  #push(level: LogEntry["level"], message: string): void {
    this.entries.push({ timestamp: new Date().toISOString(), level, message });
  }
}
