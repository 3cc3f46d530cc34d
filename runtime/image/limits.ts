import { ForkdError } from "../../schemas/errors.js";

const MIB = 2 ** 20;
const GIB = 2 ** 30;

/** What an image may cost. Each lies well above real images; docs/reference/limits.md lists them. */
export const LIMITS = {
  diskBytes: 1024 * GIB,
  /** An archive may unpack to `archiveAllowance` plus `archiveRatio` times its own size. */
  archiveAllowance: GIB,
  archiveRatio: 200,
  entries: 1_000_000,
  /** Names, targets of symbolic links, extended attributes and hole lists, which stay in memory. */
  metadataBytes: 128 * MIB,
  /** Path components visited, which chains of symbolic links multiply. */
  lookups: 50_000_000,
  jsonBytes: 4 * MIB,
  jsonValues: 50_000,
  layers: 256,
};

export function overLimit(message: string): ForkdError {
  return new ForkdError("FORKD_LIMIT", message, {
    hint: "Check that this is the image you meant. docs/reference/limits.md lists the limits.",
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
    this.#left = Math.min(this.#left - amount, LIMITS.diskBytes);
    if (this.#left < 0) throw overLimit(this.#complaint);
  }
}

/** The bytes that an image may unpack to, which grow with the bytes that it really takes. */
export class UnpackBudget extends Budget {
  readonly #isFixed: boolean;
  readonly #layers = new Set<string>();

  /** `archiveBytes` is the size of the one file that holds everything, if there is one. */
  constructor(archiveBytes?: number) {
    super(
      Math.min(LIMITS.diskBytes, LIMITS.archiveAllowance + LIMITS.archiveRatio * (archiveBytes ?? 0)),
      `the image unpacks to more than 1 GiB plus ${LIMITS.archiveRatio} times its own size, or to over 1 TiB`,
    );
    this.#isFixed = archiveBytes !== undefined;
  }

  /** Makes room for a layer that has arrived. One listed twice, or inside an archive, earns nothing more. */
  allowFor(layerBytes: number, id: string): void {
    if (!this.#isFixed && !this.#layers.has(id)) this.spend(-LIMITS.archiveRatio * layerBytes);
    this.#layers.add(id);
  }
}
