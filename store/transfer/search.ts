import { callHub } from "../../registry/call-hub.js";
import type { RegistryOptions } from "../../registry/settings.js";
import { withRegistry } from "../../registry/with-registry.js";
import { ForkdError } from "../../schemas/errors.js";
import { MAX_PAGE_SIZE } from "../../schemas/hub-api/common.js";
import { type SearchPage, type SearchQuery, searchPageSchema } from "../../schemas/hub-api/repositories.js";

export type Search = Omit<SearchQuery, "limit" | "cursor"> & { limit: number };

/** Up to `limit` repositories of the default hub that the caller may read, and whether there are more. */
export function search(
  { limit, ...filters }: Search,
  options: RegistryOptions,
): Promise<{ repositories: SearchPage["repositories"]; hasMore: boolean }> {
  return withRegistry(undefined, options, async (registry) => {
    if (!(await registry.isHub())) {
      throw new ForkdError(
        "FORKD_HUB_REFUSED",
        `${registry.host} is not a forkd hub, so it cannot be searched`,
        {
          hint: "Name a hub with --hub, or use that registry's own tools.",
        },
      );
    }
    const repositories: SearchPage["repositories"] = [];
    let cursor: string | undefined;
    do {
      const query = { ...filters, cursor, limit: Math.min(limit - repositories.length, MAX_PAGE_SIZE) };
      const page = await callHub(registry, {
        method: "GET",
        path: "search",
        query,
        answer: searchPageSchema,
      });
      repositories.push(...page.repositories);
      cursor = (page.repositories.length > 0 && page.next_cursor) || undefined;
    } while (cursor !== undefined && repositories.length < limit);
    return {
      repositories: repositories.slice(0, limit),
      hasMore: cursor !== undefined || repositories.length > limit,
    };
  });
}
