import { callHub } from "../../registry/call-hub.js";
import type { Registry } from "../../registry/registry.js";
import { hasStatus } from "../../registry/registry-error.js";
import { ForkdError } from "../../schemas/errors.js";
import {
  type Repository,
  repositoryChangeSchema,
  repositorySchema,
  VISIBILITY_HEADER,
  type Visibility,
} from "../../schemas/hub-api/repositories.js";
import type { WorkOptions } from "../../schemas/progress.js";
import { unscannedWarning } from "../../schemas/scan.js";
import type { Snapshot } from "../snapshot.js";
import { type ConfirmExposure, checkExposure, linksIn } from "./exposure.js";

export interface Publication {
  /** Makes the repository public. Otherwise it stays as it is, and a new one is private. */
  isPublic?: boolean | undefined;
  description?: string | undefined;
  /** Without it, a push that would publish links of private repositories is refused. */
  confirmExposure?: ConfirmExposure | undefined;
}

interface Preparation extends Publication, WorkOptions {
  /** Runs if anyone will be able to pull the snapshot. Throws to refuse that. */
  beforePublishing(): Promise<void>;
  /** Runs in its place if the registry does not tell who will. */
  beforeUnknownReaders(): Promise<void>;
}

interface PreparedPublication {
  /** To send with the manifest, so that the repository turns public when the push succeeds, and not before. */
  headers: Record<string, string>;
  /** To call after the push. Only a hub tells its visibility. */
  finish(): Promise<Visibility | undefined>;
}

/** Makes every check that could refuse a push before its upload, and changes nothing. */
export async function preparePublication(
  registry: Registry,
  repository: string,
  snapshot: Snapshot,
  { isPublic, description, confirmExposure, onProgress, beforePublishing, beforeUnknownReaders }: Preparation,
): Promise<PreparedPublication> {
  const notice = (message: string): void => onProgress?.({ kind: "notice", message });
  if (!(await registry.isHub())) {
    if (isPublic || description !== undefined)
      notice(`${registry.host} is not a forkd hub: set visibility and description in its own settings.`);
    await (isPublic ? beforePublishing() : beforeUnknownReaders());
    return { headers: {}, finish: async () => undefined };
  }
  checkDescription(description);
  const call = { path: `repositories/${repository}`, answer: repositorySchema };
  const before = await callHub(registry, { ...call, method: "GET" }).catch((error) => {
    if (!hasStatus(error, 404)) throw error;
  });
  const opensEarlierVersions = isPublic && before?.visibility === "private" && before.latest !== null;
  if (opensEarlierVersions) requireAdmin(before);
  if (isPublic || before?.visibility === "public") {
    await beforePublishing();
    // A snapshot holds its whole chain, so publishing it publishes its ancestors.
    const earlier = opensEarlierVersions ? await linksIn(registry, repository) : [];
    const links = [...snapshot.links.map((link) => link.id), ...earlier];
    await checkExposure(registry, repository, links, confirmExposure);
  }
  return {
    headers: isPublic ? { [VISIBILITY_HEADER]: "public" } : {},
    async finish() {
      if (!isPublic && description === undefined) return before?.visibility ?? "private";
      const after = await callHub(
        registry,
        description === undefined
          ? { ...call, method: "GET" }
          : { ...call, method: "PATCH", body: { description } },
      );
      if (opensEarlierVersions) notice(`${repository} is now public, with its earlier versions.`);
      const warning = isPublic && before?.visibility === "private" && unscannedWarning(after);
      if (warning) notice(`Warning: ${warning}`);
      return after.visibility;
    },
  };
}

function checkDescription(description: string | undefined): void {
  const issue = repositoryChangeSchema.safeParse({ description }).error?.issues[0];
  if (!issue) return;
  throw new ForkdError("FORKD_BAD_INPUT", `the description is refused: ${issue.message}`, {
    hint: "Give one short line.",
  });
}

function requireAdmin({ name, access }: Repository): void {
  if (access === "admin") return;
  throw new ForkdError(
    "FORKD_HUB_REFUSED",
    `${name} has private versions, so only its admins can make it public`,
    {
      hint: "Leave out --public, push under a new name, or use an admin's token that has the scope admin.",
    },
  );
}
