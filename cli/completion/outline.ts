import type { Argument, Command, Option } from "commander";

/** What may be typed as a value: one of these words, a local tag, a file, or anything. */
export type Values = readonly string[] | "tags" | "files" | "any";

export interface Word {
  name: string;
  description: string;
}

export interface CommandOutline {
  /** The words that lead to it, from `forkd` on. */
  path: string;
  subcommands: Word[];
  /** `values` is undefined for a switch. */
  flags: (Word & { values: Values | undefined })[];
  /** The last stands for all that follow, if `isVariadic`. */
  operands: Values[];
  isVariadic: boolean;
}

/** Every command that `--help` shows, with its flags and operands. */
export function outline(command: Command, path = command.name()): CommandOutline[] {
  const help = command.createHelp();
  const subcommands = help.visibleCommands(command);
  const own: CommandOutline = {
    path,
    subcommands: subcommands.flatMap((sub) =>
      namesOf(sub).map((name) => ({ name, description: help.subcommandDescription(sub) })),
    ),
    flags: help.visibleOptions(command).flatMap((option) => {
      const placeholder = /[<[](.+)[>\]]/.exec(option.flags)?.[1];
      const values = placeholder === undefined ? undefined : valuesOf(option, placeholder, path);
      const names = [option.long, option.short].filter((name) => name !== undefined);
      return names.map((name) => ({ name, description: option.description, values }));
    }),
    operands: command.registeredArguments.map((operand) => valuesOf(operand, operand.name(), path)),
    isVariadic: command.registeredArguments.at(-1)?.variadic ?? false,
  };
  return [
    own,
    ...subcommands.flatMap((sub) => namesOf(sub).flatMap((name) => outline(sub, `${path} ${name}`))),
  ];
}

function namesOf(command: Command): string[] {
  return [command.name(), ...command.aliases()];
}

/** A value's placeholder says what it is. */
function valuesOf({ argChoices }: Option | Argument, placeholder: string, path: string): Values {
  if (argChoices) return argChoices;
  if (/file|dir|path|folder|image|recipe/i.test(placeholder)) return "files";
  // A hub's tags are not those of the local store.
  return /^(tag|reference|snapshot|source)\b/i.test(placeholder) && !path.startsWith("forkd hub")
    ? "tags"
    : "any";
}

/** One word for bash or zsh, whatever it holds. */
export function quote(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

/**
 * Defines `_forkd_context`, in the syntax that both shells share. Given the finished words, it sets `at` to
 * the command and `kind` to what comes next. It also sets `choices`, if `kind` is that.
 */
export function contextFunction(commands: CommandOutline[]): string {
  const expect = (values: Values): string =>
    typeof values === "string" ? `kind=${values}` : `kind=choices choices=(${values.map(quote).join(" ")})`;
  const arms = (rows: [string, string][]): string => {
    const patterns = new Map<string, string[]>();
    for (const [pattern, action] of rows) patterns.set(action, [...(patterns.get(action) ?? []), pattern]);
    return [...patterns].map(([action, all]) => `    ${all.join(" | ")}) ${action} ;;`).join("\n");
  };
  const flagRows = commands.flatMap(({ path, flags }) =>
    flags.flatMap(({ name, values }): [string, string][] =>
      values ? [[quote(`${path} ${name}`), expect(values)]] : [],
    ),
  );
  const operandRows = commands.flatMap(({ path, subcommands, operands, isVariadic }): [string, string][] => {
    if (subcommands.length > 0) return [[quote(`${path}:0`), "kind=commands"]];
    return operands.map((values, position) => [
      isVariadic && operands.length === 1 ? `${quote(`${path}:`)}*` : quote(`${path}:${position}`),
      expect(values),
    ]);
  });
  return `_forkd_flag_value() {
  case "$at $1" in
${arms(flagRows)}
    *) return 1 ;;
  esac
}

_forkd_context() {
  local word count=0
  at=forkd kind=
  for word in "$@"; do
    if [[ -n $kind ]]; then kind=
    elif [[ $word == -- ]]; then kind=files; return
    elif [[ $word == -?* ]]; then _forkd_flag_value "$word"
    else
      case "$at $word" in
        ${commands.map(({ path }) => quote(path)).join(" | ")}) at="$at $word" ;;
        *) count=$((count + 1)) ;;
      esac
    fi
  done
  [[ -n $kind ]] && return
  if [[ $current == -* ]]; then kind=flags; return; fi
  case "$at:$count" in
${arms(operandRows)}
    *) kind=flags ;;
  esac
}`;
}
