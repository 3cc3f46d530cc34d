import { z } from "zod";
import * as api from "../../schemas/daemon-api.js";
import { endingOf, infoOf, logsOf, statsOf } from "../sandboxes/describe.js";
import { wrongState } from "../sandboxes/errors.js";
import type { Services } from "../services.js";
import { admitSpawn } from "../users/admit-spawn.js";
import { maySee } from "../users/user.js";
import { type Endpoint, endpoint } from "./endpoint.js";
import { WHEN_FETCHING } from "./errors.js";

const events = api.streamEventSchema;
const [one, many] = [api.sandboxInfoSchema, z.array(api.sandboxInfoSchema)];
const MAX_ENDED = 1000;

export function sandboxEndpoints({ sandboxes, branch, records, hub }: Services): Endpoint[] {
  return [
    endpoint({
      id: "listSandboxes",
      method: "get",
      path: "/sandboxes",
      summary: "Running and paused sandboxes, by id",
      answer: many,
      handle: async ({ caller }) =>
        (await sandboxes.survey(caller?.owner)).map(infoOf).sort((a, b) => (a.id < b.id ? -1 : 1)),
    }),
    endpoint({
      id: "spawn",
      method: "post",
      path: "/sandboxes",
      summary:
        "Start sandboxes from a snapshot, which is fetched if need be. Either all start, or none is left",
      body: api.spawnRequestSchema,
      answer: many,
      status: 201,
      events,
      statuses: WHEN_FETCHING,
      handle: async ({ body, reply, caller }) =>
        (await sandboxes.spawn(...(await admitSpawn(hub, caller, body, reply.work)))).map(infoOf),
    }),
    endpoint({
      id: "getSandbox",
      method: "get",
      path: "/sandboxes/{id}",
      summary: "One sandbox",
      answer: one,
      async handle({ params }) {
        const { record } = await sandboxes.recall(params.id);
        if (record.ending) throw wrongState(record);
        return infoOf(sandboxes.get(record.id));
      },
    }),
    endpoint({
      id: "listEndedSandboxes",
      method: "get",
      path: "/ended-sandboxes",
      summary: `The last ${MAX_ENDED} that ended, latest first, and why`,
      answer: z.array(api.endedSandboxSchema),
      handle: async ({ caller }) =>
        (await records.listEnded(MAX_ENDED, { owner: caller?.owner })).map(endingOf),
    }),
    endpoint({
      id: "getLogs",
      method: "get",
      path: "/sandboxes/{id}/logs",
      summary: "A sandbox's history, console and programs' output; or why it ended",
      answer: api.sandboxLogsSchema,
      handle: async ({ params }) => logsOf(await sandboxes.recall(params.id)),
    }),
    endpoint({
      id: "getStats",
      method: "get",
      path: "/sandboxes/{id}/stats",
      summary: "The memory and CPU time that a sandbox takes",
      answer: api.sandboxStatsSchema,
      handle({ params }) {
        const { record, launched } = sandboxes.get(params.id);
        if (!launched) throw wrongState(record);
        return statsOf(record, launched);
      },
    }),
    endpoint({
      id: "listStats",
      method: "get",
      path: "/stats",
      summary: "The memory and CPU time of each running sandbox",
      answer: z.array(api.sandboxStatsSchema),
      handle: ({ caller }) =>
        Promise.all(
          sandboxes
            .list()
            .flatMap(({ record, launched }) =>
              launched && maySee(caller, record) ? [statsOf(record, launched)] : [],
            ),
        ),
    }),
    endpoint({
      id: "killSandbox",
      method: "delete",
      path: "/sandboxes/{id}",
      summary: "End a sandbox, running or paused",
      handle: ({ params }) => sandboxes.kill(params.id),
    }),
    endpoint({
      id: "ping",
      method: "post",
      path: "/sandboxes/{id}/ping",
      summary: "Check that a sandbox answers",
      answer: api.pongSchema,
      handle: ({ params }) => sandboxes.get(params.id).ping(),
    }),
    endpoint({
      id: "setLifetime",
      method: "post",
      path: "/sandboxes/{id}/lifetime",
      summary: "Set the time that a sandbox has left",
      body: api.lifetimeRequestSchema,
      answer: one,
      async handle({ params, body }) {
        const sandbox = sandboxes.get(params.id);
        await sandbox.setLifetime(body.ttl_secs);
        return infoOf(sandbox);
      },
    }),
    endpoint({
      id: "pause",
      method: "post",
      path: "/sandboxes/{id}/pause",
      summary: "Store a sandbox and free its memory",
      description:
        "A request that is under way gets 5 seconds from its start to finish, and then 502: what it began goes on after a resume. A later request gets 409, and nothing of it has run",
      answer: one,
      handle: async ({ params }) => infoOf(await sandboxes.pause(params.id)),
    }),
    endpoint({
      id: "resume",
      method: "post",
      path: "/sandboxes/{id}/resume",
      summary: "Run a paused sandbox again, under the same id",
      body: api.resumeRequestSchema,
      answer: one,
      handle: async ({ params, body }) => infoOf(await sandboxes.resume(params.id, body)),
    }),
    endpoint({
      id: "fork",
      method: "post",
      path: "/sandboxes/{id}/fork",
      summary: "Make children of a sandbox as it is now, with no tag",
      body: api.forkRequestSchema,
      answer: many,
      status: 201,
      handle: async ({ params, body, reply }) =>
        (await sandboxes.fork(params.id, body, reply.work)).map(infoOf),
    }),
    endpoint({
      id: "branch",
      method: "post",
      path: "/sandboxes/{id}/branch",
      summary: "Store a sandbox under a tag while it keeps running; 202 if not waited for",
      description:
        "After a 202, `GET /v1/snapshots/{tag}` reports `writing`, and later `ready`, or `failed` with a `warning`",
      body: api.branchRequestSchema,
      answer: api.snapshotInfoSchema,
      status: 201,
      async handle({ params, body, reply, caller }) {
        if (body.wait === false) reply.status = 202;
        return branch(params.id, body, caller);
      },
    }),
  ];
}
