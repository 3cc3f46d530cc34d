import { type CommandOutline, contextFunction, quote, type Word } from "./outline.js";

export function zshScript(commands: CommandOutline[]): string {
  const arms = (kind: string, wordsOf: (command: CommandOutline) => Word[]): string[] =>
    commands
      .filter((command) => wordsOf(command).length > 0)
      .map((command) => {
        const lines = wordsOf(command).map(
          ({ name, description }) => `      ${quote(`${name}:${description}`)}`,
        );
        return `    ${quote(`${kind} ${command.path}`)}) choices=(\n${lines.join("\n")}\n    ) ;;`;
      });
  return `#compdef forkd
# Completion of forkd for zsh. Load it after compinit with: source <(forkd completion zsh)
${contextFunction(commands)}

_forkd() {
  local at kind current=$PREFIX
  local -a choices finished
  finished=("\${(@)words[2,CURRENT-1]}")
  if [[ $current == --*=* ]]; then
    finished+=("\${current%%=*}")
    compset -P 1 '*='
  fi
  _forkd_context "\${finished[@]}"

  case "$kind $at" in
${[...arms("commands", (command) => command.subcommands), ...arms("flags", (command) => command.flags)].join("\n")}
    tags*) choices=(\${(f)"$(forkd completion --tags 2> /dev/null)"}) ;;
  esac
  case $kind in
    commands | flags) _describe -t $kind $kind choices ;;
    files) _files ;;
    *) compadd -a choices ;;
  esac
}

# As a file named _forkd on fpath, this is the body of the function.
if [[ $funcstack[1] == _forkd ]]; then _forkd "$@"; else compdef _forkd forkd; fi
`;
}
