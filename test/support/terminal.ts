import { spawn } from "node:child_process";
import { once } from "node:events";
import { CLI } from "./cli.js";
import { findPeer } from "./peers.js";

/** Runs the command line on a terminal made by util-linux's `script`, and types `answer` once `question` shows. */
export async function onTerminal(args, env, question, answer) {
  const command = [process.execPath, CLI, ...args]
    .map((word) => `'${word.replaceAll("'", "'\\''")}'`)
    .join(" ");
  const child = spawn(findPeer("script"), ["--quiet", "--return", "--command", command, "/dev/null"], {
    env: { ...env, TERM: "xterm" },
  });
  let screen = "";
  child.stdout.on("data", (text) => {
    const wasAsked = screen.includes(question);
    screen += text;
    if (!wasAsked && screen.includes(question)) child.stdin.write(`${answer}\r`);
  });
  const [code] = await once(child, "close");
  return { code, screen };
}
