import type { Digest } from "../../schemas/digest.js";
import { shortDigest } from "../../schemas/digest.js";
import { ForkdError } from "../../schemas/errors.js";
import {
  repositoryChangeSchema,
  repositorySchema,
  type Visibility,
} from "../../schemas/hub-api/repositories.js";
import { exposureSchema } from "../../schemas/hub-api/snapshots.js";
import type { WorkOptions } from "../../schemas/progress.js";
import { callHub } from "../registry/call-hub.js";
import type { Registry } from "../registry/registry.js";
import { hasStatus } from "../registry/registry-error.js";
import type { Snapshot } from "../types.js";

/** A link that the hub holds only in private repositories. */
export interface ExposedLink {
  id: Digest;
  repositories: string[];
}

/** Is shown what would become public, as text and as data, and says whether to go on. */
export type ConfirmExposure = (warning: string, links: ExposedLink[]) => boolean | Promise<boolean>;

export interface Publication {
  /** Makes the repository public. Otherwise it stays as it is, and a new one is private. */
  isPublic?: boolean | undefined;
  description?: string | undefined;
  /** Without it, a push that would publish links of private repositories is refused. */
  confirmExposure?: ConfirmExposure | undefined;
}

/** Settles visibility and description before any upload, so that a refusal comes early. Only a hub has them. */
export async function prepareRepository(
  registry: Registry,
  repository: string,
  snapshot: Snapshot,
  { isPublic, description, confirmExposure, onProgress }: Publication & WorkOptions,
): Promise<Visibility | undefined> {
  if (!(await registry.isHub())) {
    const message = `${registry.host} is no forkd hub: set visibility and description in its own settings.`;
    if (isPublic || description !== undefined) onProgress?.({ kind: "notice", message });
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
  if (isPublic || before?.visibility === "public")
    await checkExposure(registry, repository, snapshot, confirmExposure);
  if (!isPublic && description === undefined) return before?.visibility ?? "private";

  const after = await callHub(registry, { ...call, method: "PATCH", body: change.data });
  if (before?.latest && before.visibility !== after.visibility) {
    onProgress?.({ kind: "notice", message: `${repository} is now public, with its earlier versions.` });
  }
  return after.visibility;
}

/** A snapshot holds its whole chain, so publishing it publishes its ancestors. Throws unless that is wanted. */
async function checkExposure(
  registry: Registry,
  repository: string,
  snapshot: Snapshot,
  confirm: ConfirmExposure | undefined,
): Promise<void> {
  const { links } = await callHub(registry, {
    method: "POST",
    path: "exposure",
    body: { links: snapshot.links.map((link) => link.id) },
    answer: exposureSchema,
  });
  const exposed = links
    .filter((link) => !link.public)
    .map((link) => ({
      id: link.id,
      repositories: link.private_repositories.filter((name) => name !== repository),
    }))
    .filter((link) => link.repositories.length > 0);
  if (exposed.length === 0) return;

  const list = exposed.map(({ id, repositories }) => `link ${shortDigest(id)} of ${repositories.join(", ")}`);
  const warning = `pushing to the public ${repository} lets anyone read what is private today: ${list.join("; ")}`;
  if (await confirm?.(warning, exposed)) return;
  throw new ForkdError("FORKD_NOT_CONFIRMED", warning, {
    hint: "Nothing was pushed. If their memory and disk hold no secret, push again with --yes.",
  });
}
