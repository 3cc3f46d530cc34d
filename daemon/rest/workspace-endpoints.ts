import { z } from "zod";
import * as api from "../../schemas/daemon-api.js";
import type { Services } from "../services.js";
import { admitSpawn } from "../users/admit-spawn.js";
import { type Endpoint, endpoint } from "./endpoint.js";
import { WHEN_FETCHING } from "./errors.js";

export function workspaceEndpoints({ workspaces, captures, hub }: Services): Endpoint[] {
  const [answer, events] = [api.workspaceInfoSchema, api.streamEventSchema];
  const statuses = { ...WHEN_FETCHING, FORKD_WRONG_STATE: 400 };
  return [
    endpoint({
      id: "listWorkspaces",
      method: "get",
      path: "/workspaces",
      summary: "Workspaces, by name",
      answer: z.array(answer),
      handle: ({ caller }) => workspaces.survey(caller?.owner),
    }),
    endpoint({
      id: "createWorkspace",
      method: "post",
      path: "/workspaces",
      summary: "Start a named sandbox that outlasts the daemon",
      body: api.workspaceRequestSchema,
      answer,
      status: 201,
      events,
      statuses,
      handle: async ({ body, reply, caller }) =>
        workspaces.create(...(await admitSpawn(hub, caller, body, reply.work))),
    }),
    endpoint({
      id: "getWorkspace",
      method: "get",
      path: "/workspaces/{name}",
      summary: "One workspace",
      answer,
      handle: ({ params }) => workspaces.get(params.name),
    }),
    endpoint({
      id: "deleteWorkspace",
      method: "delete",
      path: "/workspaces/{name}",
      summary: "Remove a workspace, with its sandbox and its state",
      handle: ({ params }) => workspaces.delete(params.name),
    }),
    endpoint({
      id: "suspendWorkspace",
      method: "post",
      path: "/workspaces/{name}/suspend",
      summary: "Store a workspace's sandbox, and end it",
      answer,
      statuses,
      handle({ params }) {
        if (workspaces.get(params.name).status === "running") captures.checkRoom();
        return workspaces.suspend(params.name);
      },
    }),
    endpoint({
      id: "resumeWorkspace",
      method: "post",
      path: "/workspaces/{name}/resume",
      summary: "Start a new sandbox from a workspace's last state",
      query: z.object({ reboot: z.stringbool().optional() }),
      answer,
      events,
      statuses,
      handle: ({ params, query, reply, caller }) =>
        workspaces.resume(params.name, { ...reply.work, ...query, hubToken: caller?.hubToken }),
    }),
  ];
}
