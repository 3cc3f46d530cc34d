import { z } from "zod";
import * as api from "../../schemas/daemon-api.js";
import { evalCode, execCommand, follow } from "../guest/commands.js";
import type { SandboxProcess } from "../guest/process.js";
import type { Services } from "../services.js";
import { type Endpoint, endpoint } from "./endpoint.js";

export function processEndpoints({ sandboxes }: Services): Endpoint[] {
  const [events, flag] = [api.streamEventSchema, z.stringbool().optional()];
  const withProcess = <T>(
    { id, pid }: { id: string; pid: string },
    work: (process: SandboxProcess) => T | Promise<T>,
  ): Promise<T> => sandboxes.get(id).use(({ processes }) => work(processes.get(Number(pid))));
  return [
    endpoint({
      id: "exec",
      method: "post",
      path: "/sandboxes/{id}/exec",
      summary: "Run a program to its end; by default for at most 30 s",
      description:
        "At the timeout it is killed with all that it started. A disconnect does not kill it: find it under `/processes`. A streamed answer has no limit on output, and a slow reader holds the program up",
      body: api.execRequestSchema,
      answer: api.execResultSchema,
      events,
      handle: ({ params, body, reply }) => execCommand(sandboxes.get(params.id), body, reply.watcher),
    }),
    endpoint({
      id: "eval",
      method: "post",
      path: "/sandboxes/{id}/eval",
      summary: "Run code in the warm interpreter; by default for at most 30 s",
      body: api.evalRequestSchema,
      answer: api.evalResultSchema,
      events,
      handle: ({ params, body, reply }) => evalCode(sandboxes.get(params.id), body, reply.watcher),
    }),
    endpoint({
      id: "startProcess",
      method: "post",
      path: "/sandboxes/{id}/processes",
      summary: "Start a program in the background",
      body: api.processRequestSchema,
      answer: api.processInfoSchema,
      status: 201,
      handle: ({ params, body }) =>
        sandboxes.get(params.id).use(async ({ processes }) => (await processes.start(body)).info),
    }),
    endpoint({
      id: "listProcesses",
      method: "get",
      path: "/sandboxes/{id}/processes",
      summary: "A sandbox's running processes, then the latest that ended",
      description: "A sandbox runs up to 512, and remembers the last 16 that ended",
      answer: z.array(api.processInfoSchema),
      handle: ({ params }) =>
        sandboxes.get(params.id).use(({ processes }) => processes.list().map(({ info }) => info)),
    }),
    endpoint({
      id: "getProcess",
      method: "get",
      path: "/sandboxes/{id}/processes/{pid}",
      summary: "One process",
      answer: api.processInfoSchema,
      handle: ({ params }) => withProcess(params, ({ info }) => info),
    }),
    endpoint({
      id: "watchProcess",
      method: "get",
      path: "/sandboxes/{id}/processes/{pid}/output",
      summary: "Wait for a process to end; its latest output comes first, unless replay is false",
      description: "What is repeated is the last 256 KiB",
      query: z.object({ replay: flag, encoding: api.execRequestSchema.shape.encoding }),
      answer: api.execResultSchema,
      events,
      handle: ({ params, query: { replay = true, encoding }, reply }) =>
        withProcess(params, (process) =>
          follow(process, process.attach({ replay, signal: reply.signal }), { encoding }, reply.watcher),
        ),
    }),
    endpoint({
      id: "sendInput",
      method: "post",
      path: "/sandboxes/{id}/processes/{pid}/input",
      summary: "Write to a process's input, and with `close=true` close it",
      query: z.object({ close: flag }),
      bytes: "request",
      handle: ({ params, query, bytes }) =>
        withProcess(params, async (process) => {
          for await (const chunk of bytes) await process.write(chunk);
          if (query.close) await process.closeInput();
        }),
    }),
    endpoint({
      id: "sendSignal",
      method: "post",
      path: "/sandboxes/{id}/processes/{pid}/signal",
      summary: "Send a process a signal",
      body: api.signalRequestSchema,
      handle: ({ params, body }) => withProcess(params, (process) => process.signal(body.signal, body.group)),
    }),
    endpoint({
      id: "resizeTerminal",
      method: "post",
      path: "/sandboxes/{id}/processes/{pid}/resize",
      summary: "Change the size of a process's terminal",
      body: api.terminalSizeSchema,
      handle: ({ params, body }) => withProcess(params, (process) => process.resize(body.columns, body.rows)),
    }),
  ];
}
