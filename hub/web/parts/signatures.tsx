import { shortDigest } from "../../../schemas/digest.js";
import type { HeldSignature } from "../../catalogue/signatures.js";
import { Section, Time } from "./basics.js";

export function Signatures({ signatures }: { signatures: HeldSignature[] }) {
  return (
    <Section title="Signatures">
      {signatures.map(({ key, pushedBy, pushedAt }) => (
        <p>
          Signed by <b>{pushedBy}</b> <Time value={pushedAt} />
          {key && [" with the key ", <code title={key}>{shortDigest(key)}</code>]}
        </p>
      ))}
      <p class="note">
        {signatures.length > 0
          ? "The hub knows who uploaded each. To have the key checked at every pull, run "
          : "Not signed. Its publisher can run "}
        <code>{signatures.length > 0 ? "forkd trust add" : "forkd sign"}</code>.
      </p>
    </Section>
  );
}
