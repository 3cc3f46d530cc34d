import { AnonymousWork } from "../anonymous-work.js";
import { tryLater } from "../errors.js";

const WINDOW_MS = 60_000;
/** `client` is an address too, counted apart for generated tokens, which are no guesses at any other secret. */
export const MAX_FAILURES = { address: 10, account: 30, client: 10 };

/** Counts different wrong secrets, so that one stale token, however often it is sent, locks nobody out. */
export class LoginLimiter {
  /** Oldest first. */
  readonly #windows = new Map<string, { endsAt: number; guesses: Set<string> }>();
  /** Runs the slow hashes. A guess is its own key, since its repeats are not counted and must cost nothing. */
  readonly checks = new AnonymousWork();

  /**
   * Counts a guess before it is checked, since many may arrive at once, or refuses it if there were too
   * many. Returns what to call if it proves right.
   */
  attempt(guess: string, by: Partial<Record<keyof typeof MAX_FAILURES, string | undefined>>): () => void {
    const now = performance.now();
    for (const [key, { endsAt }] of this.#windows) {
      if (endsAt > now) break;
      this.#windows.delete(key);
    }
    const kinds = (["address", "account", "client"] as const).filter((kind) => by[kind] !== undefined);
    const windows = kinds.map((kind) => {
      const key = `${kind} ${by[kind]}`;
      const window = this.#windows.get(key) ?? { endsAt: now + WINDOW_MS, guesses: new Set<string>() };
      this.#windows.set(key, window);
      if (window.guesses.size < MAX_FAILURES[kind]) return window;
      const seconds = Math.ceil((window.endsAt - now) / 1000);
      throw tryLater("TOOMANYREQUESTS", `there were too many failed logins for this ${kind}`, seconds);
    });
    for (const { guesses } of windows) guesses.add(guess);
    return () => {
      for (const { guesses } of windows) guesses.delete(guess);
    };
  }
}
