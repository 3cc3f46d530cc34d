import { type CommandOutline, contextFunction, quote, type Word } from "./outline.js";

export function bashScript(commands: CommandOutline[]): string {
  const arms = (kind: string, wordsOf: (command: CommandOutline) => Word[]): string[] =>
    commands
      .filter((command) => wordsOf(command).length > 0)
      .map((command) => {
        const names = wordsOf(command).map(({ name }) => quote(name));
        return `    ${quote(`${kind} ${command.path}`)}) choices=(${names.join(" ")}) ;;`;
      });
  return `# Completion of forkd for bash. Load it with: source <(forkd completion bash)
${contextFunction(commands)}

_forkd() {
  local at kind current choice choices=() words=() line=\${COMP_LINE:0:COMP_POINT}
  # COMP_WORDS is split at colons too, and references hold them.
  read -a words <<< "$line"
  [[ $line == *[^\\\\][[:space:]] ]] && words+=("")
  current=\${words[\${#words[@]} - 1]}
  words=("\${words[@]:1:\${#words[@]} - 2}")
  if [[ $current == --*=* ]]; then words+=("\${current%%=*}") current=\${current#*=}; fi
  _forkd_context "\${words[@]}"

  COMPREPLY=()
  case "$kind $at" in
${[...arms("commands", (command) => command.subcommands), ...arms("flags", (command) => command.flags)].join("\n")}
    tags*) while read -r choice; do choices+=("$choice"); done < <(forkd completion --tags 2> /dev/null) ;;
    files*) compopt -o default 2> /dev/null ;;
  esac
  # Readline replaces only what follows the last colon.
  local kept=
  [[ $current == *:* && $COMP_WORDBREAKS == *:* ]] && kept=\${current%:*}:
  for choice in "\${choices[@]}"; do
    [[ $choice == "$current"* ]] && COMPREPLY+=("\${choice#"$kept"}")
  done
  return 0
}

complete -F _forkd forkd
`;
}
