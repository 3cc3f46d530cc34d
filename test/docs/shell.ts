import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect, onTestFinished } from "vitest";
import { tempDir } from "../support/temp.js";

/**
 * One bash, until the test ends. The returned function types a line into it, fails unless the line succeeds, and
 * gives its stdout. After a line that starts a server, it waits for the address, as a reader is told to.
 */
export function openShell(options) {
  const bash = spawn("bash", { ...options, detached: true, stdio: ["pipe", "pipe", "inherit"] });
  onTestFinished(() => void process.kill(-bash.pid));
  const statuses = createInterface(bash.stdout)[Symbol.asyncIterator]();
  return async (line) => {
    const folder = tempDir();
    const printed = (name) => readFileSync(join(folder, name), "utf8");
    bash.stdin.write(`{ ${line}\n} </dev/null >'${folder}/out' 2>'${folder}/err'; echo $?\n`);
    const { value: status } = await statuses.next();
    console.log(`$ ${line}`);
    expect(status, `${line}\n${printed("out")}${printed("err")}`).toBe("0");
    if (line.endsWith("&")) {
      await expect.poll(() => printed("out") + printed("err"), { timeout: 120_000 }).toContain("http://");
    }
    return printed("out");
  };
}
