import { appendFileSync, closeSync, openSync } from "node:fs";
import type { Logger } from "pino";

/** A private file that is only appended to. Lines that it cannot take go to the log. */
export class AuditFile {
  readonly #path: string;
  readonly #log: Logger;
  #file: number | undefined;
  #lines = "";

  constructor(path: string, log: Logger) {
    this.#path = path;
    this.#log = log;
    this.#file = openSync(path, "a", 0o600);
  }

  /** Lines are written once each turn of the event loop. */
  add(line: string): void {
    if (this.#lines === "") setImmediate(() => this.flush());
    this.#lines += `${line}\n`;
  }

  flush(): void {
    const lines = this.#lines;
    if (lines === "") return;
    this.#lines = "";
    try {
      this.#file ??= openSync(this.#path, "a", 0o600);
      appendFileSync(this.#file, lines);
    } catch (error) {
      this.#log.error({ err: error, lines }, "cannot write the audit log");
    }
  }

  /** The next line opens the file again, so this also serves after the file was rotated. */
  close(): void {
    this.flush();
    if (this.#file !== undefined) closeSync(this.#file);
    this.#file = undefined;
  }
}
