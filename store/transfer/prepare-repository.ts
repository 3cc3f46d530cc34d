import { ForkdError } from "../../schemas/errors.js";
import {
  repositoryChangeSchema,
  repositorySchema,
  type Visibility,
} from "../../schemas/hub-api/repositories.js";
import type { WorkOptions } from "../../schemas/progress.js";
import { unscannedWarning } from "../../schemas/scan.js";
import { callHub } from "../registry/call-hub.js";
import type { Registry } from "../registry/registry.js";
import { hasStatus } from "../registry/registry-error.js";
import type { Snapshot } from "../types.js";
import { type ConfirmExposure, checkExposure, linksIn } from "./exposure.js";

export interface Publication {
  /** Makes the repository public. Otherwise it stays as it is, and a new one is private. */
  isPublic?: boolean | undefined;
  description?: string | undefined;
  /** Without it, a push that would publish links of private repositories is refused. */
  confirmExposure?: ConfirmExposure | undefined;
}

export interface Preparation extends Publication, WorkOptions {
  /** Runs before anything changes, if anyone will be able to pull the snapshot. Throws to refuse that. */
  beforePublishing(): Promise<void>;
}

/** Settles visibility and description before any upload, so that a refusal comes early. Only a hub has them. */
export async function prepareRepository(
  registry: Registry,
  repository: string,
  snapshot: Snapshot,
  { isPublic, description, confirmExposure, onProgress, beforePublishing }: Preparation,
): Promise<Visibility | undefined> {
  if (!(await registry.isHub())) {
    const message = `${registry.host} is no forkd hub: set visibility and description in its own settings.`;
    if (isPublic || description !== undefined) onProgress?.({ kind: "notice", message });
    if (isPublic) await beforePublishing();
    return undefined;
  }
  const change = repositoryChangeSchema.safeParse({
    description,
    visibility: isPublic ? "public" : undefined,
  });
  if (!change.success) {
    throw new ForkdError(
      "FORKD_BAD_INPUT",
      `the description is refused: ${change.error.issues[0]?.message}`,
      {
        hint: "Give one short line.",
      },
    );
  }
  const call = { path: `repositories/${repository}`, answer: repositorySchema };
  const before = await callHub(registry, { ...call, method: "GET" }).catch((error) => {
    if (!hasStatus(error, 404)) throw error;
  });
  const opensEarlierVersions = isPublic && before?.visibility === "private" && before.latest !== null;
  if (isPublic || before?.visibility === "public") {
    await beforePublishing();
    // A snapshot holds its whole chain, so publishing it publishes its ancestors.
    const earlier = opensEarlierVersions ? await linksIn(registry, repository) : [];
    await checkExposure(
      registry,
      repository,
      [...snapshot.links.map((link) => link.id), ...earlier],
      confirmExposure,
    );
  }
  if (!isPublic && description === undefined) return before?.visibility ?? "private";

  const after = await callHub(registry, { ...call, method: "PATCH", body: change.data });
  if (opensEarlierVersions) {
    onProgress?.({ kind: "notice", message: `${repository} is now public, with its earlier versions.` });
    const warning = unscannedWarning(after);
    if (warning) onProgress?.({ kind: "notice", message: `Warning: ${warning}` });
  }
  return after.visibility;
}
