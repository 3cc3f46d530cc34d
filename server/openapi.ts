import type { OpenAPIHono } from "@hono/zod-openapi";
import { z } from "zod";
import { BYTES_TYPE, EVENTS_TYPE } from "../schemas/daemon-defaults.js";

export interface Operation {
  id: string;
  method: "get" | "post" | "put" | "patch" | "delete";
  path: string;
  summary: string;
  /** What else a caller must know, in sentences. */
  description?: string;
  query?: z.ZodObject;
  body?: z.ZodType;
  /** Without one, and without bytes to send, the status is 204. */
  answer?: z.ZodType;
  status?: 201;
  /** One line of the stream that a client may ask for in place of `answer`. */
  events?: z.ZodType;
  /** Which side is plain bytes. */
  bytes?: "request" | "answer";
}

interface ApiFacts {
  root: string;
  title: string;
  /** Paragraphs of Markdown. */
  description: string[];
  errorBody: z.ZodType;
}

export type OpenApiDocument = ReturnType<OpenAPIHono["getOpenAPI31Document"]>;

/** An OpenAPI 3.1 document. Each group's name becomes its operations' tag. */
export async function describeOperations(
  groups: Record<string, Operation[]>,
  facts: ApiFacts,
): Promise<OpenApiDocument> {
  const { OpenAPIHono } = await import("@hono/zod-openapi");
  const described = new OpenAPIHono();
  const registry = described.openAPIRegistry;
  const json = (schema: z.ZodType) => ({ "application/json": { schema } });
  const binary = { [BYTES_TYPE]: { schema: { type: "string", format: "binary" } as const } };
  registry.registerComponent("securitySchemes", "token", { type: "http", scheme: "bearer" });
  for (const [tag, operations] of Object.entries(groups)) {
    for (const {
      id,
      method,
      path,
      summary,
      description,
      query,
      body,
      answer,
      events,
      bytes,
      status = 200,
    } of operations) {
      const names = [...path.matchAll(/{(\w+)}/g)].map((match) => [match[1], z.string()]);
      const sent = bytes === "request" ? binary : body && json(body);
      const stream = events && { [EVENTS_TYPE]: { schema: events } };
      const content = bytes === "answer" ? binary : answer && { ...json(answer), ...stream };
      registry.registerPath({
        operationId: id,
        tags: [tag],
        method,
        path: facts.root + path,
        summary,
        description,
        request: {
          params: z.object(Object.fromEntries(names)),
          query,
          body: sent && { required: true, content: sent },
        },
        responses: {
          [content ? status : 204]: { description: "Success", ...(content && { content }) },
          default: { description: "A refusal, or a failure", content: json(facts.errorBody) },
        },
      });
    }
  }
  return described.getOpenAPI31Document({
    openapi: "3.1.0",
    info: { title: facts.title, version: "1", description: facts.description.join("\n\n") },
    security: [{ token: [] }, {}],
  });
}
