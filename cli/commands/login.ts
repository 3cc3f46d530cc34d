import type { Command } from "commander";
import type { RegistryOptions } from "../../registry/settings.js";
import { ForkdError } from "../../schemas/errors.js";
import { hubOption, jsonOption } from "../options/common.js";
import { readText } from "../options/read-text.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine } from "../terminal/output.js";
import { showProgress } from "../terminal/progress.js";
import { ask } from "../terminal/prompt.js";

const MAX_SECRET_BYTES = 64 << 10;

interface Options {
  hub?: string;
  username?: string;
  web?: boolean;
  ci?: boolean;
  passwordStdin?: boolean;
  json?: boolean;
}

export function define(command: Command): void {
  command
    .summary("save a token or password for a hub or registry")
    .description(
      "check a token, or with --username a password, and save it for later commands. It is asked for on a terminal, and read from standard input otherwise. On a terminal, a hub with single sign-on sends you to the browser instead.",
    )
    .argument("[address]", "the hub or registry (default: --hub)")
    .option("-u, --username <name>", "log in with this user's password")
    .option(
      "--password-stdin",
      "read it from standard input, which is the default when that is not a terminal",
    )
    .option("--web", "confirm the login in a browser, on any machine")
    .option("--no-web", "ask for a token even if the hub has single sign-on")
    .option("--ci", "in GitHub Actions: log in with the job's own identity")
    .addOption(hubOption())
    .addOption(jsonOption())
    .action(run);
  addNotes(
    command,
    "Logins are saved in ~/.config/forkd/logins/. A hub exchanges a password for a token. For another registry, the password itself is saved.",
  );
  addVariables(command, "hub");
  addExamples(
    command,
    "forkd login hub.example.com",
    "forkd login hub.example.com --username ada",
    "forkd login hub.example.com < token.txt",
    "forkd login hub.example.com --ci",
  );
}

async function run(address: string | undefined, options: Options): Promise<void> {
  const { url, user, path } = await logIn(
    { hub: address ?? options.hub, onProgress: showProgress() },
    options,
  );
  if (process.env.FORKD_HUB_TOKEN?.trim()) {
    process.stderr.write("FORKD_HUB_TOKEN is set, and goes before a saved login for the default hub.\n");
  }
  if (options.json) printJson({ url, user: user ?? null, path });
  else printLine(`Logged in to ${url}${user ? ` as ${user}` : ""}. Saved in ${path}`);
}

async function logIn(where: RegistryOptions, options: Options) {
  const { login, loginByBrowser, loginInGitHubActions } = await import("../../store/transfer/login.js");
  const { askHub } = await import("../../store/transfer/login-methods.js");
  if ([options.ci, options.web, options.username || options.passwordStdin].filter(Boolean).length > 1) {
    throw new ForkdError("FORKD_USAGE", "--ci, --web and a password are different ways to log in", {
      hint: "Choose one.",
    });
  }
  if (options.ci) return loginInGitHubActions(where);
  const username = options.username?.trim() || undefined;
  const isOpen = process.stdin.isTTY && username === undefined && !options.passwordStdin;
  if (options.web ?? (isOpen && (await askHub(where))?.sign_on)) {
    return loginByBrowser(where, (url, code) =>
      process.stderr.write(`Open this in a browser, and confirm the code ${code}:\n\n  ${url}\n\nWaiting…\n`),
    );
  }
  return login(username, await readSecret(username === undefined ? "Token" : "Password"), where);
}

async function readSecret(what: string): Promise<string> {
  const secret = process.stdin.isTTY ? await ask(`${what}: `, { isSecret: true }) : await readLine();
  if (secret !== "") return secret;
  throw new ForkdError("FORKD_USAGE", `no ${what.toLowerCase()} was given`, {
    hint: "Type it at the prompt, or pipe it in. For a password, add --username.",
  });
}

async function readLine(): Promise<string> {
  const text = await readText(process.stdin, "the input", MAX_SECRET_BYTES);
  // Spaces may be part of a password, but line ends around it are not.
  return text.replace(/^[\r\n]+|[\r\n]+$/g, "");
}
