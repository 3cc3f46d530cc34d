import { once } from "node:events";
import { availableParallelism } from "node:os";
import { Worker } from "node:worker_threads";
import type { BlobRef } from "../../schemas/manifest.js";
import { packagePath } from "../package-root.js";
import type { CryptAnswer, CryptJob } from "./worker.js";

export const CRYPT_THREADS = Math.min(availableParallelism(), 16);

const idle: Worker[] = [];

/**
 * Runs a job on a thread of its own, since the cipher is JavaScript, and resolves to what it read and wrote.
 * The caller limits how many run at once. Idle threads keep no process alive.
 */
export async function cryptFile(
  job: CryptJob,
  signal?: AbortSignal,
): Promise<{ read: BlobRef; written: BlobRef }> {
  const worker =
    idle.pop() ?? new Worker(packagePath("dist/store/encrypt/worker.js"), { execArgv: ["--no-warnings"] });
  worker.ref();
  worker.postMessage(job);
  const [answer] = (await once(worker, "message", { signal }).catch(async (error) => {
    await worker.terminate();
    throw error;
  })) as [CryptAnswer];
  worker.unref();
  idle.push(worker);
  if ("failure" in answer) throw Object.assign(new Error(), answer.failure);
  return answer;
}
