import { isDigest } from "../../schemas/digest.js";
import { isModeChange } from "../build/change-mode.js";
import { UNKNOWN } from "../build/check-plan.js";
import type { AddStep, Origin, Source } from "../build/plan.js";
import { flagOf, type Instruction } from "./parse.js";
import { refuse } from "./refuse.js";
import { wordsOf } from "./settings.js";
import type { StageDraft } from "./stage-draft.js";

const GIT_ADDRESS = /^(git@|git:\/\/|ssh:\/\/)|^https?:\/\/.*\.git(#.*)?$/;

/** What `--from` names; with nothing, the context. */
export type FindOrigin = (name: string | undefined) => Promise<Origin>;

/** `COPY` and `ADD`. */
export async function copyStep(
  draft: StageDraft,
  instruction: Instruction,
  findOrigin: FindOrigin,
): Promise<AddStep> {
  const { keyword, hereDocuments } = instruction;
  const flag = (name: string): string | undefined => {
    const value = flagOf(instruction, name);
    return (value && draft.expand(value, instruction)) || undefined;
  };
  const keepsParents = (flag("parents") ?? "false") !== "false";
  const exclude = instruction.flags.flatMap(([name, value]) =>
    name === "exclude" ? draft.expand(value, instruction) : [],
  );
  const chmod = flag("chmod");
  const words = wordsOf(instruction);
  const last = words.pop() ?? "";
  if (words.length === 0 || last.startsWith("<<"))
    throw refuse(`${keyword} needs a source and a destination`);
  const destination = draft.expand(last, instruction);
  const origin = await findOrigin(flag("from"));
  const documents = [...hereDocuments];
  const sources = words.map((word): Source => {
    if (word === documents[0]?.word) {
      const { name, text, isQuoted } = documents.shift() as (typeof documents)[number];
      return {
        kind: "text",
        name,
        text: isQuoted ? text : draft.expand(text, instruction, true),
        mode: 0o644,
      };
    }
    const text = draft.expand(word, instruction);
    return /^(\w+:\/\/|git@)/.test(text)
      ? urlSource(keyword, text, flag("checksum"))
      : { kind: "files", origin, pattern: text, keepsParents, exclude };
  });
  const hasUrl = sources.some(({ kind }) => kind === "url");
  if (flag("checksum") && (!hasUrl || sources.length > 1)) throw refuse("--checksum goes with one URL");
  if (flag("unpack") === "true" && hasUrl)
    throw refuse("ADD --unpack of a URL is not supported", "Unpack it with RUN.");
  return {
    kind: "add",
    sources,
    destination: draft
      .absolute(destination)
      .replace(/(?<!\/)$/, /(^|\/)\.{0,2}$/.test(destination) ? "/" : ""),
    // A number alone is the group's too.
    owner: flag("chown")?.replace(/^\d+$/, "$&:$&"),
    mode: chmod && isModeChange(chmod) ? chmod : modeOf("--chmod", chmod),
    unpacks: keyword === "ADD" && flag("unpack") !== "false",
  };
}

export function modeOf(name: string, text: string | undefined): number | undefined {
  if (text === undefined || text.includes(UNKNOWN)) return undefined;
  if (!/^0*[0-7]{1,4}$/.test(text)) throw refuse(`${name}=${text} is not a mode`, "Write it like 755.");
  return Number.parseInt(text, 8);
}

function urlSource(keyword: string, url: string, checksum: string | undefined): Source {
  if (GIT_ADDRESS.test(url)) throw refuse("ADD of a git repository is not supported", "Clone it with RUN.");
  if (keyword !== "ADD") throw refuse("COPY takes no URL", "Use ADD.");
  if (!/^https?:/.test(url) || !(url.includes(UNKNOWN) || URL.canParse(url)))
    throw refuse("ADD takes only a valid HTTP or HTTPS address");
  if (checksum && !checksum.includes(UNKNOWN) && !isDigest(checksum))
    throw refuse("a checksum is sha256: and 64 hex digits");
  return { kind: "url", url, checksum };
}
