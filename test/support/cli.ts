import { spawn } from "node:child_process";
import { packagePath } from "../../store/package-root.js";

export const CLI = packagePath("dist/bin/forkd.js");

/**
 * Starts the built command line, through `wrapper` if there is one. The caller's own FORKD_* settings stay out,
 * but for the tool cache. So do its extra authorities, whose reading would double the time of most commands.
 */
export function startForkd(args, env = {}, { wrapper = [], cli = CLI, ...options } = {}) {
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^FORKD_|^NODE_EXTRA_CA_CERTS$/.test(name) || name === "FORKD_CACHE",
  );
  const [program, ...rest] = [...wrapper, process.execPath, cli, ...args];
  return spawn(program, rest, {
    env: { ...Object.fromEntries(inherited), ...env },
    ...options,
  });
}

/** Runs the built command line to its end. `json` is its parsed stdout. */
export async function forkd(args, env = {}, { input, ...options } = {}) {
  const child = startForkd(args, env, options);
  child.stdin.on("error", () => {}).end(input);
  const text = async (stream) => Buffer.concat(await stream.toArray()).toString();
  const [stdout, stderr, code] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    new Promise((resolve) => child.on("close", resolve)),
  ]);
  return {
    code,
    stdout,
    stderr,
    get json() {
      return JSON.parse(stdout);
    },
  };
}

/** Like `forkd`, for a command that has to succeed. */
export async function forkdOk(args, env = {}, options = {}) {
  const result = await forkd(args, env, options);
  if (result.code !== 0) throw new Error(`forkd ${args.join(" ")} exited ${result.code}:\n${result.stderr}`);
  return result;
}
