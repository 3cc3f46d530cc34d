import { settle } from "../runtime/bench/forks.js";
import { run } from "./workbench.js";

/**
 * Before a round of forks: uses and frees as much memory as they will need. A host that is itself a virtual
 * machine may hand free memory back to its own host, and whoever touches it next would pay for that.
 */
export async function makeRoom(children: number): Promise<void> {
  await settle();
  // The kernel keeps enough at hand for a few, and this would only empty the CPU's caches.
  if (children <= 100) return;
  await run(["dd", "if=/dev/zero", "of=/dev/null", `bs=${children * 2}M`, "count=1"]);
}
