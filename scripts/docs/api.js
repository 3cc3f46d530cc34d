import { importBuilt } from "../run.js";
import { escaped, linkTo, list, sentence } from "./markdown.js";

/** @typedef {import("../../server/read-openapi.js").JsonSchema} JsonSchema */
/** @typedef {import("../../server/read-openapi.js").SchemaField} SchemaField */
/** @typedef {import("../../server/read-openapi.js").DocumentedOperation} Operation */

/** @type {typeof import("../../server/read-openapi.js")} */
const { descriptionOf, fieldsOf, groupsOf, namedTypesOf, queryOf, typeOf } =
  await importBuilt("server/read-openapi.js");

const JSON_TYPE = "application/json";

/** @param {any} document An OpenAPI document. */
export async function apiBlocks(document) {
  const groups = groupsOf(document);
  /** Where each list of fields was first shown. @type {Map<string, string>} */
  const shown = new Map();
  const [failure] = groups[0][1].map(({ responses }) => responses.default.content?.[JSON_TYPE].schema ?? {});
  return [
    document.info.description,
    list([...groups.map(([group]) => group), "Types"].map((heading) => linkTo(heading))),
    ...bodyBlocks("A refusal or failure has an [error code](errors.md) in its body", failure, false),
    ...groups.flatMap(([group, operations]) => [
      `## ${group}`,
      ...operations.flatMap((operation) => operationBlocks(operation, shown)),
    ]),
    "## Types",
    ...namedTypesOf(document).flatMap(([name, schema]) => [
      `### ${name}`,
      schema.description ? sentence(schema.description) : "",
      fieldList(fieldsOf(schema), false),
    ]),
  ];
}

/** @param {Operation} operation @param {Map<string, string>} shown */
function operationBlocks(operation, shown) {
  const { method, path, summary, description, requestBody, responses } = operation;
  const heading = `${method.toUpperCase()} ${path}`;
  /** Many routes give the same long answer. @param {string[]} blocks */
  const once = ([label, fields = ""]) => {
    const first = shown.get(fields);
    if (first) return [label.replace(/:$/, `, as for ${linkTo(first)}.`)];
    if (fields.split("\n").length > 3) shown.set(fields, heading);
    return [label, fields];
  };
  /** @param {string} label @param {Operation["requestBody"]} body @param {boolean} isInput */
  const side = (label, { content = {} } = {}, isInput = false) => {
    const { [JSON_TYPE]: json, ...others } = content;
    const plain = Object.entries(others).map(([type, { schema = {} }]) => {
      const text = schema.$ref ? `a stream of ${typeOf(schema, linkTo).join("")}` : "bytes";
      return json ? `With \`Accept: ${type}\`, the answer is ${text}.` : `${label}: ${text}.`;
    });
    return [...(json?.schema ? once(bodyBlocks(label, json.schema, isInput)) : []), ...plain];
  };
  const query = queryOf(operation);
  return [
    `### ${heading}`,
    [summary, description].flatMap((text) => (text ? sentence(text) : [])).join(" "),
    ...(query.length > 0 ? ["Query:", fieldList(query, true)] : []),
    ...side("Body", requestBody, true),
    ...Object.entries(responses)
      .filter(([status]) => status !== "default")
      .flatMap(([status, answer]) =>
        answer.content ? side(`Answer ${status}`, answer) : `Answer ${status}, with no body.`,
      ),
  ];
}

/** @param {string} label @param {JsonSchema} schema @param {boolean} isInput */
function bodyBlocks(label, schema, isInput) {
  const item = schema.items ?? schema;
  if (item.$ref) return [`${label}: ${typeOf(schema, linkTo).join("")}.`];
  return [`${label}${schema.items ? ", an array of objects" : ""}:`, fieldList(fieldsOf(item), isInput)];
}

/** @param {SchemaField[]} fields @param {boolean} isInput */
function fieldList(fields, isInput) {
  return list(
    fields.map(({ name, required, onlyFor, schema }) => {
      const type = typeOf(schema, linkTo).join("");
      if (!name) return `All the fields of ${type}`;
      const facts = isInput
        ? [type, ...rulesOf(schema), required && "required"]
        : [type, !required && "optional"];
      if (onlyFor) facts.push(`for ${onlyFor.map((value) => `"${value}"`).join(" or ")}`);
      const description = descriptionOf(schema);
      return `\`${name}\` (${facts.filter(Boolean).join(", ")})${description ? `: ${escaped(description)}` : ""}`;
    }),
  );
}

/** @param {JsonSchema} schema */
function rulesOf({ minimum, maximum, maxLength, maxItems, default: usual }) {
  const most = maximum === Number.MAX_SAFE_INTEGER ? undefined : maximum;
  return [
    most !== undefined && (minimum === undefined ? `up to ${most}` : `${minimum} to ${most}`),
    maxLength !== undefined && `up to ${maxLength} characters`,
    maxItems !== undefined && `up to ${maxItems}`,
    usual !== undefined && `default ${JSON.stringify(usual)}`,
  ];
}
