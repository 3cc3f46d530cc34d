// Both ends of a spawn or a resume: one node chooses, and the chosen one has the last word.
import { NoRoom, NoVolume } from "../sandboxes/errors.js";
import { type Call, relay } from "./call.js";
import { type Lack, noRoom, noVolumes } from "./errors.js";
import type { FleetParts } from "./parts.js";
import type { Need } from "./placement.js";

/** Tries one node after another. Resolves to what `here` gives, or to true once another node has answered. */
export async function place(
  c: Call,
  { member, placement, forwarder }: FleetParts,
  need: Need,
  here: () => Promise<boolean>,
): Promise<boolean> {
  member.checkAvailable();
  const [tried, lacks] = [new Set<string>(), new Set<Lack>()];
  async function* nodes() {
    yield* placement.candidates(need);
    // The database does not know who has which folder, so a sample is not enough.
    if (lacks.has("volumes")) yield* placement.candidates(need, { isExhaustive: true });
  }
  for (const candidates = nodes(); ; ) {
    const { done, value: node } = await member.read(() => candidates.next());
    if (done) throw lacks.has("volumes") && !lacks.has("room") ? noVolumes() : noRoom(need.n);
    if (tried.has(node.id)) continue;
    tried.add(node.id);
    if (node.id !== member.id) {
      if (await relay(c, forwarder, node, (lack) => lacks.add(lack))) return true;
    } else if (member.status().room >= need.n) {
      const isAnswered = await here();
      const lack = lackOf(c);
      if (!lack) return isAnswered;
      lacks.add(lack);
    }
  }
}

/** After the handler of a request that was placed here: lets the node that chose try another. */
export function throwIfLacking(c: Call, n: number): void {
  const lack = lackOf(c);
  if (lack) throw lack === "room" ? noRoom(n) : noVolumes();
}

function lackOf({ error, env }: Call): Lack | undefined {
  const causes = env.outgoing.headersSent ? [] : [error, error?.cause];
  if (causes.some((cause) => cause instanceof NoRoom)) return "room";
  return causes.some((cause) => cause instanceof NoVolume) ? "volumes" : undefined;
}
