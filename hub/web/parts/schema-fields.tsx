import type { Child } from "hono/jsx";
import { WithCode } from "./basics.js";

/** As much of JSON Schema as the hub's OpenAPI document uses. */
export interface JsonSchema {
  $ref?: string;
  type?: string | string[];
  format?: string;
  enum?: unknown[];
  default?: unknown;
  description?: string | undefined;
  items?: JsonSchema;
  properties?: Record<string, JsonSchema>;
  required?: string[];
  allOf?: JsonSchema[];
  anyOf?: JsonSchema[];
  oneOf?: JsonSchema[];
}

interface SchemaField {
  /** The path from the top, such as `links[].id`. Empty for the top itself. */
  name: string;
  required?: boolean | undefined;
  schema: JsonSchema;
}

export function schemaAnchor(name: string): string {
  return `type-${name}`;
}

/** Every field at every depth. A named type is not opened, since it has an entry of its own. */
export function fieldsOf(schema: JsonSchema, path = ""): SchemaField[] {
  if (schema.$ref) return path ? [] : [{ name: "", schema }];
  if (schema.items) return fieldsOf(schema.items, `${path}[]`);
  const own = Object.entries(schema.properties ?? {}).flatMap(([key, inner]) => {
    const name = path ? `${path}.${key}` : key;
    return [{ name, required: schema.required?.includes(key), schema: inner }, ...fieldsOf(inner, name)];
  });
  // The variants of a union share a row for each field that they have in common.
  const merged = new Map<string, SchemaField>();
  for (const field of [...partsOf(schema).flatMap((part) => fieldsOf(part, path)), ...own]) {
    const values = merged.get(field.name)?.schema.enum;
    const union = values && { enum: [...values, ...(field.schema.enum ?? [])] };
    merged.set(field.name, { ...field, schema: { ...field.schema, ...union } });
  }
  return [...merged.values()];
}

export function Fields({ fields, isInput }: { fields: SchemaField[]; isInput?: boolean }) {
  return (
    <dl class="fields">
      {fields.map(({ name, required, schema }) => {
        const description = schema.description ?? schema.allOf?.find((part) => part.description)?.description;
        return (
          <div>
            <dt>{name ? <code>{name}</code> : "The fields of"}</dt>
            <dd>
              <span class="quiet">
                {typeOf(schema)}
                {isInput && required && ", required"}
                {isInput && schema.default !== undefined && `, by default ${JSON.stringify(schema.default)}`}
              </span>
              {description && (
                <p>
                  <WithCode text={description} />
                </p>
              )}
            </dd>
          </div>
        );
      })}
    </dl>
  );
}

function partsOf({ allOf, anyOf, oneOf }: JsonSchema): JsonSchema[] {
  return allOf ?? anyOf ?? oneOf ?? [];
}

function typeOf(schema: JsonSchema): Child {
  const name = schema.$ref?.split("/").at(-1);
  if (name) return <a href={`#${schemaAnchor(name)}`}>{name}</a>;
  if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(" | ");
  const types = [schema.type ?? []].flat();
  if (schema.items) return ["array of ", typeOf(schema.items), types.includes("null") && " or null"];
  if (schema.allOf?.[0]) return typeOf(schema.allOf[0]);
  const variants = [...new Set(partsOf(schema).map(typeOf))];
  if (variants.length > 0) return variants.map((variant, at) => [at > 0 && " or ", variant]);
  return types.map((type) => (type === "string" && schema.format) || type).join(" or ") || "any";
}
