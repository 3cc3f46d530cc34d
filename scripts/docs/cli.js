import { importBuilt } from "../run.js";
import { escaped, linkTo, list, sentence } from "./markdown.js";

/** @typedef {import("commander").Command} Command */

/** An option that this many commands have, with the same words, is described once. */
const SHARED_BY = 6;

export async function cliBlocks() {
  /** @type {Command} */
  const program = await (await importBuilt("cli/program.js")).buildProgram();
  const commands = subcommandsOf(program);
  const options = commands.flatMap(withSubcommands).flatMap(optionsOf);
  const shared = new Set(
    options
      .map(({ line }) => line)
      .filter((line) => options.filter((other) => other.line === line).length >= SHARED_BY),
  );
  const groups = [...new Set(commands.map((command) => command.helpGroup()))].map((heading) => ({
    title: heading.replace(/:$/, ""),
    members: commands.filter((command) => command.helpGroup() === heading),
  }));
  /** @param {Command} command */
  const entry = (command) => linkTo(pathOf(command), `\`${command.name()}\``);
  return [
    "Results go to standard output, and progress to standard error. The exit code is 0 for success, 1 for a [failure](errors.md) and 2 for a mistake in the command, unless a command says otherwise.",
    list(groups.map(({ title, members }) => `${title}: ${members.map(entry).join(", ")}`)),
    ...addedHelpOf(program),
    "## Shared options",
    list([...shared]),
    ...groups.flatMap(({ title, members }) => [
      `## ${title}`,
      ...members.flatMap(withSubcommands).flatMap((command) => commandBlocks(command, shared)),
    ]),
  ];
}

/** @param {Command} command @param {Set<string>} shared */
function commandBlocks(command, shared) {
  const help = command.createHelp();
  const aliases = command.aliases().map((alias) => `\`${alias}\``);
  const options = optionsOf(command);
  const common = options.filter(({ line }) => shared.has(line)).map(({ flag }) => `\`${flag}\``);
  const isGroup = subcommandsOf(command).length > 0;
  return [
    `### ${pathOf(command)}`,
    isGroup ? "" : `\`${pathOf(command)} ${command.usage()}\``,
    sentence(command.description()) + (aliases.length > 0 ? ` Also spelled ${aliases.join(" or ")}.` : ""),
    list([
      ...help
        .visibleArguments(command)
        .map((argument) => `\`${argument.name()}\`: ${escaped(help.argumentDescription(argument))}`),
      ...options.map(({ line }) => line).filter((line) => !shared.has(line)),
      ...(common.length > 0 ? [`${linkTo("Shared options")}: ${common.join(", ")}`] : []),
    ]),
    // A group's examples are those of its subcommands.
    ...addedHelpOf(command).filter((block) => !(isGroup && block.startsWith("```sh"))),
  ];
}

/** What `addHelpText` puts around the usual help. @param {Command} command */
function addedHelpOf(command) {
  let text = "";
  command.configureHelp({ ...command.configureHelp(), formatHelp: () => "\n" });
  command.configureOutput({ writeOut: (more) => (text += more) }).outputHelp();
  const paragraphs = text.split(/\n{2,}/).map((paragraph) => paragraph.replace(/^\n+|\n+$/g, ""));
  return paragraphs.map((paragraph) => {
    const [first, ...rest] = paragraph.split("\n");
    if (first === "Examples:") return ["```sh", ...rest.map((line) => line.slice(2)), "```"].join("\n");
    return /^ /m.test(paragraph) ? `\`\`\`text\n${paragraph}\n\`\`\`` : escaped(paragraph);
  });
}

/** @param {Command} command */
function optionsOf(command) {
  const help = command.createHelp();
  return command.options
    .filter(({ hidden }) => !hidden)
    .map((option) => ({
      flag: option.long ?? option.flags,
      line: `\`${option.flags}\`: ${escaped(help.optionDescription(option))}`,
    }));
}

/** Without the hidden ones, and `help`. @param {Command} command */
function subcommandsOf(command) {
  return command
    .createHelp()
    .visibleCommands(command)
    .filter((each) => command.commands.includes(each));
}

/** @param {Command} command @returns {Command[]} */
function withSubcommands(command) {
  return [command, ...subcommandsOf(command).flatMap(withSubcommands)];
}

/** @param {Command} command @returns {string} */
function pathOf(command) {
  return command.parent ? `${pathOf(command.parent)} ${command.name()}` : command.name();
}
