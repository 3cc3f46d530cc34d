import * as api from "../../schemas/hub-api.js";
import type { Hub } from "../hub.js";
import { getChanges, listPackages } from "../inside/changes.js";
import { downloadFile, listFiles } from "../inside/files.js";
import { type Endpoint, endpoint } from "./endpoint.js";

const SNAPSHOT = "/repositories/{repository}/-/snapshots/{version}";

export function insideEndpoints(hub: Hub): Endpoint[] {
  return [
    endpoint({
      id: "listFiles",
      method: "get",
      path: `${SNAPSHOT}/files`,
      summary: "A path on a snapshot's disk, and what it holds if it is a directory",
      query: api.listingQuerySchema,
      answer: api.fileListingSchema,
      handle: ({ caller, signal, params, query }) => listFiles({ hub, caller, signal, ...params }, query),
    }),
    endpoint({
      id: "getFile",
      method: "get",
      path: `${SNAPSHOT}/file`,
      summary: "The content of a regular file on a snapshot's disk, up to 64 MiB",
      query: api.fileQuerySchema,
      bytes: "answer",
      handle: ({ caller, signal, params, query }) => downloadFile({ hub, caller, signal, ...params }, query),
    }),
    endpoint({
      id: "listPackages",
      method: "get",
      path: `${SNAPSHOT}/packages`,
      summary: "The Debian, Python and npm packages on a snapshot's disk",
      query: api.diskQuerySchema,
      answer: api.diskPackagesSchema,
      handle: ({ caller, signal, params, query }) => listPackages({ hub, caller, signal, ...params }, query),
    }),
    endpoint({
      id: "getChanges",
      method: "get",
      path: `${SNAPSHOT}/changes`,
      summary: "The files and packages that a link changed, or that differ from another snapshot's",
      description:
        "A path has changed if its type, mode, owner, content or target has. The list ends after about 5,000 changes",
      query: api.changesQuerySchema,
      answer: api.changesSchema,
      handle: ({ caller, signal, params, query }) => getChanges({ hub, caller, signal, ...params }, query),
    }),
  ];
}
