import { z } from "zod";
import * as api from "../../schemas/daemon-api.js";
import { inventoryOf } from "../../store/operations/inventory.js";
import type { Services } from "../services.js";
import { listOnHub } from "../users/hub-snapshots.js";
import { type Endpoint, endpoint } from "./endpoint.js";

export function snapshotEndpoints({ engine, snapshots, hub }: Services): Endpoint[] {
  const [answer, events, flag] = [api.snapshotInfoSchema, api.streamEventSchema, z.stringbool().optional()];
  return [
    endpoint({
      id: "listSnapshots",
      method: "get",
      path: "/snapshots",
      summary: "Snapshots, by tag. For a user, those that the hub lets them read",
      answer: z.array(answer),
      handle: ({ caller }) => (caller ? listOnHub(hub, caller) : snapshots.list()),
    }),
    endpoint({
      id: "createSnapshot",
      method: "post",
      path: "/snapshots",
      summary: "Boot a root file system, and store the running machine",
      body: api.bootRequestSchema,
      answer,
      status: 201,
      events,
      statuses: { FORKD_TAG_EXISTS: 400 },
      handle: ({ body, reply }) => snapshots.boot(body, reply.work),
    }),
    endpoint({
      id: "pull",
      method: "post",
      path: "/snapshots/pull",
      summary: "Fetch a snapshot from a hub",
      body: api.pullRequestSchema,
      answer: api.transferResultSchema,
      events,
      handle: ({ body, reply }) => snapshots.pull(body, reply.work),
    }),
    endpoint({
      id: "pushReference",
      method: "post",
      path: "/snapshots/push",
      summary: "Send a snapshot to a hub; its tag may be left out",
      body: api.pushRequestSchema,
      answer: api.transferResultSchema,
      events,
      handle: ({ body, reply }) => snapshots.push(body, reply.work),
    }),
    endpoint({
      id: "removeSnapshots",
      method: "post",
      path: "/snapshots/remove",
      summary: "Remove tags, even with dependents, and free their space at once",
      body: api.removeRequestSchema,
      answer: api.removeResultSchema,
      handle: ({ body }) => snapshots.remove(body),
    }),
    endpoint({
      id: "getSnapshot",
      method: "get",
      path: "/snapshots/{tag}",
      summary: "One snapshot, even while it is written",
      answer,
      handle: ({ params }) => snapshots.get(params.tag),
    }),
    endpoint({
      id: "deleteSnapshot",
      method: "delete",
      path: "/snapshots/{tag}",
      summary: "Remove a tag",
      description:
        "If tags were baked over it, this is 409 without `force` or `cascade`. With `force` they go on working",
      query: z.object({ cascade: flag, force: flag }),
      handle: ({ params, query }) => snapshots.delete(params.tag, query),
    }),
    endpoint({
      id: "describeSnapshot",
      method: "get",
      path: "/snapshots/{tag}/info",
      summary: "A snapshot's sizes, links and relatives",
      query: api.describeQuerySchema,
      answer: z.union([api.snapshotDetailSchema, api.remoteDetailSchema]),
      events,
      handle: ({ params, query, reply }) => snapshots.describe(params.tag, query, reply.work),
    }),
    endpoint({
      id: "compactSnapshot",
      method: "post",
      path: "/snapshots/{tag}/compact",
      summary: "Merge a snapshot's links, under a new tag",
      body: api.compactRequestSchema,
      answer,
      events,
      handle: ({ params, body, reply }) => snapshots.compact(params.tag, body, reply.work),
    }),
    endpoint({
      id: "push",
      method: "post",
      path: "/snapshots/{tag}/push",
      summary: "Send this snapshot to a hub",
      body: api.pushRequestSchema.omit({ tag: true }),
      answer: api.transferResultSchema,
      events,
      handle: ({ params, body, reply }) => snapshots.push({ ...body, tag: params.tag }, reply.work),
    }),
    endpoint({
      id: "describeStore",
      method: "get",
      path: "/store",
      summary: "The tags with their files and blobs, and what else takes space",
      answer: api.inventorySchema,
      handle: () => inventoryOf(engine.store),
    }),
  ];
}
