import { LRUCache } from "lru-cache";
import { ForkdError } from "../../schemas/errors.js";
import type { HttpError } from "../../server/errors.js";
import { ReadBudget } from "../../store/disk/read-budget.js";
import { AnonymousWork, type Requester } from "../anonymous-work.js";
import { hubError } from "../errors.js";

/** With names of 255 bytes, so many directory entries take some 70 MiB. */
export const MAX_ITEMS = 200_000;
const MAX_CACHED_CHARACTERS = 16 << 20;
/** A push can mend a damaged blob, and a slow storage can recover. */
const SETBACK_MS = 10 * 60_000;
const DISK_FAULTS = ["FORKD_NO_SUCH_FILE", "FORKD_BAD_IMAGE", "FORKD_LIMIT", "FORKD_CORRUPT"];

/** Anyone who may read a snapshot can ask for these. Each kind has its own queue, so that browsing stays quick. */
export const KINDS = {
  browse: { queue: new AnonymousWork({ rests: true }), steps: 500_000, ms: 10_000 },
  scan: { queue: new AnonymousWork({ rests: true }), steps: 5_000_000, ms: 30_000 },
};

const outcomes = new LRUCache<string, object>({
  maxSize: MAX_CACHED_CHARACTERS,
  sizeCalculation: (outcome, key) =>
    key.length + (outcome instanceof Error ? 4096 : JSON.stringify(outcome).length),
});

type Work<T> = (budget: ReadBudget) => Promise<T>;

/** Whether the disk, or what was asked of it, is the cause. The subclasses are the hub's own refusals and outages. */
export function isDiskFault(error: unknown): error is ForkdError {
  return error instanceof ForkdError && error.constructor === ForkdError && DISK_FAULTS.includes(error.code);
}

/** Runs `work` in its turn, within the limits of its kind. `key` must decide the result. */
export async function onDisk<T>(
  kind: keyof typeof KINDS,
  key: string,
  requester: Requester,
  work: Work<T>,
): Promise<T> {
  const known = outcomes.get(key);
  if (known instanceof Error) throw known;
  const { queue, steps, ms } = KINDS[kind];
  return queue.run(key, requester, () =>
    work(new ReadBudget(steps, { ms, items: MAX_ITEMS })).catch((error) => {
      if (!isDiskFault(error)) throw error;
      const refusal =
        error.code === "FORKD_NO_SUCH_FILE" ? hubError("NOT_FOUND", error.message) : cannotRead(error);
      outcomes.set(key, refusal, { ttl: SETBACK_MS });
      throw refusal;
    }),
  );
}

/** `onDisk` for a result that is kept, as a refusal is. Callers must not change it. */
export async function cachedOnDisk<T extends object>(
  kind: keyof typeof KINDS,
  key: string,
  requester: Requester,
  work: Work<T>,
): Promise<T> {
  const known = outcomes.get(key);
  if (known && !(known instanceof Error)) return known as T;
  return onDisk(kind, key, requester, async (budget) => {
    const result = await work(budget);
    outcomes.set(key, result, { ttl: "truncated" in result && result.truncated ? SETBACK_MS : 0 });
    return result;
  });
}

export function cannotRead({ code, message, hint }: ForkdError): HttpError {
  const instead = "`forkd files`, `forkd cat` and `forkd diff` have higher limits than a hub.";
  return hubError("UNSUPPORTED", message, { status: 422, hint: code === "FORKD_LIMIT" ? instead : hint });
}
