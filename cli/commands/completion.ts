import { Argument, type Command, Option } from "commander";
import { addNotes } from "../terminal/help.js";
import { addExamples, printLines } from "../terminal/output.js";

export function define(command: Command, wholeProgram: () => Promise<Command>): void {
  command
    .description("print a script that completes commands, flags and tags")
    .addArgument(new Argument("[shell]", "the shell (default: from SHELL)").choices(["bash", "zsh"]))
    .addOption(new Option("--tags", "list the local tags, as the scripts do").hideHelp())
    .action(async (shell, { tags }) => (tags ? printTags() : printScript(await wholeProgram(), shell)));
  addNotes(command, "Load it from your shell's start-up file. In zsh, do that after compinit.");
  addExamples(
    command,
    "source <(forkd completion bash)",
    "forkd completion bash > ~/.local/share/bash-completion/completions/forkd",
    `forkd completion zsh > "\${fpath[1]}/_forkd"`,
  );
}

async function printTags(): Promise<void> {
  const store = await (await import("../../store/open-store.js")).openStore();
  printLines((await store.listTags()).map(({ tag }) => tag));
}

async function printScript(program: Command, shell: string | undefined): Promise<void> {
  const commands = (await import("../completion/outline.js")).outline(program);
  process.stdout.write(
    (shell ?? process.env.SHELL)?.endsWith("zsh")
      ? (await import("../completion/zsh.js")).zshScript(commands)
      : (await import("../completion/bash.js")).bashScript(commands),
  );
}
