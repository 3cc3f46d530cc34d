import { ForkdError } from "../../schemas/errors.js";

const MIB = 2 ** 20;
const GIB = 2 ** 30;

/** What an image may cost. Each lies well above real images; docs/images.md lists them. */
export const LIMITS = {
  diskBytes: 1024 * GIB,
  /** An archive may unpack to `archiveAllowance` plus `archiveRatio` times its own size. */
  archiveAllowance: GIB,
  archiveRatio: 200,
  entries: 1_000_000,
  /** Names, link targets, extended attributes and hole lists, which stay in memory. */
  metadataBytes: 128 * MIB,
  /** Path components visited, which chains of symbolic links multiply. */
  lookups: 50_000_000,
  tarHeaderBytes: MIB,
  jsonBytes: 4 * MIB,
  layers: 256,
};

export function overLimit(message: string): ForkdError {
  return new ForkdError("FORKD_LIMIT", message, {
    hint: "Check that this is the image you meant. docs/images.md lists the limits.",
  });
}

/** A quantity that an untrusted image uses up. */
export class Budget {
  #left: number;
  readonly #complaint: string;

  constructor(total: number, complaint: string) {
    this.#left = total;
    this.#complaint = complaint;
  }

  spend(amount: number): void {
    this.#left -= amount;
    if (this.#left < 0) throw overLimit(this.#complaint);
  }
}

/** The bytes that archives of `storedBytes` in all may unpack to. */
export function unpackBudget(storedBytes: number): Budget {
  const { archiveAllowance, archiveRatio, diskBytes } = LIMITS;
  return new Budget(
    Math.min(diskBytes, archiveAllowance + archiveRatio * storedBytes),
    `The image claims to unpack to more than 1 GiB plus ${archiveRatio} times its size, or to over 1 TiB`,
  );
}
