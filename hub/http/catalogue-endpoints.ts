import * as api from "../../schemas/hub-api.js";
import { getLineage } from "../catalogue/lineage.js";
import { getExposure, getLink } from "../catalogue/links.js";
import { getPack } from "../catalogue/pack.js";
import { getPageMap } from "../catalogue/page-map.js";
import { changeRepository, deleteRepository, getRepository } from "../catalogue/repositories.js";
import { searchRepositories } from "../catalogue/search.js";
import { getSnapshot } from "../catalogue/snapshots.js";
import { changeTag, deleteTag, getTag, getTagHistory, listTags } from "../catalogue/tags.js";
import type { Hub } from "../hub.js";
import { type Endpoint, endpoint } from "./endpoint.js";

export function repositoryEndpoints(hub: Hub): Endpoint[] {
  return [
    endpoint({
      id: "searchRepositories",
      method: "get",
      path: "/search",
      summary: "Find repositories that you may read",
      description:
        "Every word must be found, in any case and with any accents, anywhere in a word of the name, the description or a recipe. `numpy=1.24` finds a package in that version, or one such as 1.24.2. The recipes and packages are those of `latest` and the newest tags, ten in all. Packages can be found a few seconds after a push",
      query: api.searchQuerySchema,
      answer: api.searchPageSchema,
      handle: ({ caller, query }) => searchRepositories(hub, caller, query),
    }),
    endpoint({
      id: "getRepository",
      method: "get",
      path: "/repositories/{repository}",
      summary: "A repository's description, README, settings and pull count",
      answer: api.repositorySchema,
      handle: ({ caller, params }) => getRepository(hub, caller, params.repository),
    }),
    endpoint({
      id: "changeRepository",
      method: "patch",
      path: "/repositories/{repository}",
      summary: "Change a repository's description, README or settings, making it if it is missing",
      body: api.repositoryChangeSchema,
      answer: api.repositorySchema,
      handle: ({ caller, params, body }) => changeRepository(hub, caller, params.repository, body),
    }),
    endpoint({
      id: "deleteRepository",
      method: "delete",
      path: "/repositories/{repository}",
      summary: "Delete a repository and all its tags",
      handle: ({ caller, params }) => deleteRepository(hub, caller, params.repository),
    }),
    endpoint({
      id: "listTags",
      method: "get",
      path: "/repositories/{repository}/-/tags",
      summary: "A repository's tags, with their sizes and dates",
      query: api.tagQuerySchema,
      answer: api.tagPageSchema,
      handle: ({ caller, params, query }) => listTags(hub, caller, params.repository, query),
    }),
    endpoint({
      id: "getTag",
      method: "get",
      path: "/repositories/{repository}/-/tags/{tag}",
      summary: "One tag",
      answer: api.tagSchema,
      handle: ({ caller, params }) => getTag(hub, caller, params.repository, params.tag),
    }),
    endpoint({
      id: "changeTag",
      method: "patch",
      path: "/repositories/{repository}/-/tags/{tag}",
      summary: "Make a tag immutable, or mutable again",
      body: api.tagChangeSchema,
      answer: api.tagSchema,
      handle: ({ caller, params, body }) => changeTag(hub, caller, params.repository, params.tag, body),
    }),
    endpoint({
      id: "deleteTag",
      method: "delete",
      path: "/repositories/{repository}/-/tags/{tag}",
      summary: "Delete a tag. Snapshots that derive from it stay whole",
      handle: ({ caller, params }) => deleteTag(hub, caller, params.repository, params.tag),
    }),
    endpoint({
      id: "getTagHistory",
      method: "get",
      path: "/repositories/{repository}/-/tags/{tag}/history",
      summary: "What a tag has named, newest first, and who moved it",
      query: api.pageQuerySchema,
      answer: api.tagHistorySchema,
      handle: ({ caller, params, query }) => getTagHistory(hub, caller, params.repository, params.tag, query),
    }),
  ];
}

export function snapshotEndpoints(hub: Hub): Endpoint[] {
  return [
    endpoint({
      id: "getSnapshot",
      method: "get",
      path: "/repositories/{repository}/-/snapshots/{version}",
      summary: "A snapshot's platform, and each link's recipe and bytes",
      query: api.snapshotQuerySchema,
      answer: api.snapshotInfoSchema,
      handle: ({ caller, params, query }) =>
        getSnapshot(hub, caller, params.repository, params.version, query),
    }),
    endpoint({
      id: "getPack",
      method: "get",
      path: "/repositories/{repository}/-/snapshots/{version}/pack",
      summary: "A snapshot as one file, for `forkd unpack`",
      description: "It is made while it is sent, so the answer has no length and cannot be resumed",
      query: api.packQuerySchema,
      bytes: "answer",
      handle: ({ caller, params, query }) => getPack(hub, caller, params.repository, params.version, query),
    }),
    endpoint({
      id: "getLink",
      method: "get",
      path: "/links/{id}",
      summary: "A link, its ancestors and the snapshots that hold it",
      answer: api.linkDetailSchema,
      handle: ({ caller, params }) => getLink(hub, caller, params.id),
    }),
    endpoint({
      id: "getPageMap",
      method: "get",
      path: "/links/{id}/pages",
      summary: "Where each file of a link is inherited, zero, copied or stored",
      query: api.pageMapQuerySchema,
      answer: api.pageMapSchema,
      handle: ({ caller, params, query, signal }) => getPageMap(hub, caller, params.id, query, signal),
    }),
    endpoint({
      id: "getLineage",
      method: "get",
      path: "/links/{id}/lineage",
      summary: "A link's ancestors and descendants, across the repositories that you may read",
      description: "The descendants are the nearest 200",
      query: api.lineageQuerySchema,
      answer: api.lineageSchema,
      handle: ({ caller, params, query }) => getLineage(hub, caller, params.id, query),
    }),
    endpoint({
      id: "getExposure",
      method: "post",
      path: "/exposure",
      summary: "Which links a public push would take out of private repositories",
      body: api.exposureQuerySchema,
      answer: api.exposureSchema,
      handle: ({ caller, body }) => getExposure(hub, caller, body),
    }),
  ];
}
