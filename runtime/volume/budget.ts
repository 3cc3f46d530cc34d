import { readFileSync } from "node:fs";

/** Of one guest, in all of its volumes. Each takes a descriptor of this process. */
export const MAX_OPEN_FILES = 4096;
const MAX_DESCRIPTORS = 131_072;

/** One holder's part of a `Budget`. */
export interface Share {
  isFull(): boolean;
  /** A negative amount gives some back. */
  add(amount: number): void;
}

interface Bounds {
  total: number;
  /** Of one holder. Up to `least`, it may draw on a third that those who have more cannot touch. */
  least: number;
  most: number;
}

/** What all guests of this process may hold of something. None gets more than it leaves for the others. */
export class Budget {
  readonly #bounds: Bounds;
  #free: number;

  constructor(bounds: Bounds) {
    this.#bounds = bounds;
    this.#free = bounds.total;
  }

  share(): Share {
    const { total, least, most } = this.#bounds;
    let held = 0;
    return {
      isFull: () => (held < least ? this.#free <= 0 : held >= Math.min(most, this.#free - total / 3)),
      add: (amount) => {
        held += amount;
        this.#free -= amount;
      },
    };
  }
}

/** In bytes, for the names that guests have looked up. A share is one volume's, and holds about 100,000. */
export const nameBudget = new Budget({ total: 384 << 20, least: 1 << 20, most: 32 << 20 });

let descriptors: Budget | undefined;

/** For one guest. A quarter of this process's descriptors stay for its other work. */
export function shareOfDescriptors(): Share {
  descriptors ??= new Budget({
    total: Math.min(descriptorLimit() * 0.75, MAX_DESCRIPTORS),
    least: 64,
    most: MAX_OPEN_FILES,
  });
  return descriptors.share();
}

function descriptorLimit(): number {
  return Number(/^Max open files +(\d+)/m.exec(readFileSync("/proc/self/limits", "latin1"))?.[1] ?? 1024);
}
