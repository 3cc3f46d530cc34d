import { readdirSync } from "node:fs";
import { expect, it } from "vitest";
import { buildProgram } from "../../dist/cli/program.js";
import { packagePath } from "../../store/package-root.js";
import { commandsOf, forkdCallsIn } from "./commands.js";

const docs = readdirSync(packagePath("docs"), { recursive: true }).filter((name) => name.endsWith(".md"));
const pages = ["README.md", ...docs.map((name) => `docs/${name}`)];

/** What the command line says against these arguments, with every action left out. */
async function objectionTo(args) {
  const disarm = (command) => {
    command.configureOutput({ writeOut() {}, writeErr() {} });
    if (command.commands.length === 0) command.action(() => {});
    command.commands.forEach(disarm);
    return command;
  };
  const parsed = disarm(await buildProgram(args[0])).parseAsync(args, { from: "user" });
  return parsed.then(
    () => undefined,
    (error) => (error.exitCode === 0 ? undefined : error.message),
  );
}

it.each(pages)("the command line takes every command of %s", async (page) => {
  for (const args of commandsOf(page).flatMap(forkdCallsIn)) {
    expect.soft(await objectionTo(args), `forkd ${args.join(" ")}`).toBeUndefined();
  }
});

it.each([
  ["id=$(forkd spwan --tag a)", /unknown command/],
  ["tar c . | A=1 forkd fork --tag a \\\n  --evil 'x | y' # why", /unknown option '--evil'/],
  ["systemd-run --user forkd fork --tag a --fetch never > log &", /'never' is invalid/],
])("would find the mistake in %j", async (line, objection) => {
  expect(await Promise.all(forkdCallsIn(line).map(objectionTo))).toEqual([expect.stringMatching(objection)]);
});

it("the README shows only commands that the tutorial has, so the tutorial's test runs them", () => {
  const shown = commandsOf("README.md").filter((line) => !line.startsWith("npm "));
  expect(shown.join("\n")).toContain("-n 100");
  expect(commandsOf("docs/tutorial.md")).toEqual(expect.arrayContaining(shown));
});
