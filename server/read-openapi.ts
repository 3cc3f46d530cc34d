// Reads an OpenAPI document back, for the pages that show it: the hub's web site and the manual's reference.
import type { OpenApiDocument } from "./openapi.js";

/** As much of JSON Schema as our documents use. */
export interface JsonSchema {
  $ref?: string;
  type?: string | string[];
  format?: string;
  enum?: unknown[];
  default?: unknown;
  minimum?: number;
  maximum?: number;
  maxLength?: number;
  maxItems?: number;
  description?: string | undefined;
  items?: JsonSchema;
  properties?: Record<string, JsonSchema>;
  required?: string[];
  allOf?: JsonSchema[];
  anyOf?: JsonSchema[];
  oneOf?: JsonSchema[];
}

export interface SchemaField {
  /** The path from the top, such as `links[].id`. Empty for the top itself. */
  name: string;
  required?: boolean | undefined;
  /** In a tagged union: the values of the tag for which this field exists. */
  onlyFor?: unknown[] | undefined;
  schema: JsonSchema;
}

interface Body {
  content?: Record<string, { schema?: JsonSchema }>;
}

export interface DocumentedOperation {
  path: string;
  method: string;
  operationId: string;
  tags: string[];
  summary: string;
  description?: string;
  parameters?: { name: string; in: string; required?: boolean; description?: string; schema: JsonSchema }[];
  requestBody?: Body;
  responses: Record<string, Body>;
}

/** The operations under each tag, in the document's order. */
export function groupsOf({ paths = {} }: OpenApiDocument): [string, DocumentedOperation[]][] {
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods as Record<string, DocumentedOperation>).map(([method, rest]) => ({
      ...rest,
      path,
      method,
    })),
  );
  const groups = [...new Set(operations.flatMap(({ tags }) => tags))];
  return groups.map((group) => [group, operations.filter(({ tags }) => tags.includes(group))]);
}

export function namedTypesOf({ components }: OpenApiDocument): [string, JsonSchema][] {
  return Object.entries((components?.schemas ?? {}) as Record<string, JsonSchema>);
}

export function queryOf({ parameters = [] }: DocumentedOperation): SchemaField[] {
  return parameters
    .filter((parameter) => parameter.in === "query")
    .map(({ name, required, description, schema }) => ({
      name,
      required,
      schema: { description, ...schema },
    }));
}

/** Every field at every depth. A named type is not opened, since it has an entry of its own. */
export function fieldsOf(schema: JsonSchema, path = ""): SchemaField[] {
  if (schema.$ref) return path ? [] : [{ name: "", schema }];
  if (schema.items) return fieldsOf(schema.items, `${path}[]`);
  const own = Object.entries(schema.properties ?? {}).flatMap(([key, inner]) => {
    const name = path ? `${path}.${key}` : key;
    return [{ name, required: schema.required?.includes(key), schema: inner }, ...fieldsOf(inner, name)];
  });
  const parts = partsOf(schema).flatMap((part) => {
    const fields = fieldsOf(part, path);
    const tag = schema.oneOf && fields.find((field) => field.schema.enum);
    return fields.map((field) => (tag && field !== tag ? { ...field, onlyFor: tag.schema.enum } : field));
  });
  // The variants of a union share a row for each field that they have in common.
  const merged = new Map<string, SchemaField>();
  for (const field of [...parts, ...own]) {
    const earlier = merged.get(field.name);
    const values = joined(earlier?.schema.enum, field.schema.enum);
    merged.set(field.name, {
      ...field,
      required: field.required && (!earlier || earlier.required),
      onlyFor: joined(earlier?.onlyFor, field.onlyFor),
      schema: { ...field.schema, ...(values && { enum: values }) },
    });
  }
  return [...merged.values()];
}

function joined(earlier: unknown[] | undefined, later: unknown[] | undefined): unknown[] | undefined {
  return later && [...new Set([...(earlier ?? []), ...later])];
}

export function descriptionOf(schema: JsonSchema): string | undefined {
  return schema.description ?? schema.allOf?.find((part) => part.description)?.description;
}

/** A type in words, as pieces to be joined. `link` makes the piece for a named type. */
export function typeOf<Link>(schema: JsonSchema, link: (name: string) => Link): (string | Link)[] {
  const name = schema.$ref?.split("/").at(-1);
  if (name) return [link(name)];
  if (schema.enum) return [schema.enum.map((value) => JSON.stringify(value)).join(" | ")];
  const types = [schema.type ?? []].flat();
  if (schema.items)
    return ["array of ", ...typeOf(schema.items, link), types.includes("null") ? " or null" : ""];
  if (schema.allOf?.[0]) return typeOf(schema.allOf[0], link);
  const variants = new Map(partsOf(schema).map((part) => [typeOf(part, String).join(""), part]));
  if (variants.size > 0)
    return [...variants.values()].flatMap((part) => [" or ", ...typeOf(part, link)]).slice(1);
  return [types.map((type) => (type === "string" && schema.format) || type).join(" or ") || "any"];
}

function partsOf({ allOf, anyOf, oneOf }: JsonSchema): JsonSchema[] {
  return allOf ?? anyOf ?? oneOf ?? [];
}
