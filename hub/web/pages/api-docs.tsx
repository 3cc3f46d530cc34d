import { API_ROOT } from "../../http/endpoint.js";
import { Copyable, WithCode } from "../parts/basics.js";
import { Fields, fieldsOf, type JsonSchema, schemaAnchor } from "../parts/schema-fields.js";
import type { View, Visit } from "../visit.js";

interface Body {
  content?: Record<string, { schema?: JsonSchema }>;
}

/** As much of an OpenAPI operation as this page shows. */
interface Operation {
  operationId: string;
  tags: string[];
  summary: string;
  parameters?: { name: string; in: string; required?: boolean; description?: string; schema: JsonSchema }[];
  requestBody?: Body;
  responses: Record<string, Body>;
}

export async function apiDocsPage({ openApi, origin }: Visit): Promise<View> {
  const { info, paths = {}, components } = await openApi();
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods as Record<string, Operation>).map(([method, rest]) => ({ path, method, ...rest })),
  );
  const groups = [...new Set(operations.flatMap(({ tags }) => tags))];
  const types = Object.entries((components?.schemas ?? {}) as Record<string, JsonSchema>);
  const body = (
    <>
      <header class="head ruled">
        <h1>API reference</h1>
        <p class="lead">{info.description}</p>
      </header>
      <div class="reference">
        <nav aria-label="On this page">
          {["Basics", ...groups, "Types"].map((group) => (
            <a href={`#${group.toLowerCase()}`}>{group}</a>
          ))}
        </nav>
        <div>
          <section id="basics" class="stack">
            <h2>Basics</h2>
            <p>
              Bodies are JSON. Send a token as <code>Authorization: Bearer TOKEN</code>; public repositories
              need none. Every refusal has a body of the type{" "}
              <a href={`#${schemaAnchor("Errors")}`}>Errors</a>. This page is made from the{" "}
              <a href={`${API_ROOT}/openapi.json`}>OpenAPI document</a>.
            </p>
            <Copyable text={`curl '${origin}${API_ROOT}/search?q=python'`} what="the example" isCommand />
          </section>
          {groups.map((group) => (
            <section id={group.toLowerCase()}>
              <h2>{group}</h2>
              {operations
                .filter(({ tags }) => tags.includes(group))
                .map((operation) => (
                  <OperationEntry {...operation} />
                ))}
            </section>
          ))}
          <section id="types">
            <h2>Types</h2>
            {types.map(([name, schema]) => (
              <div class="type" id={schemaAnchor(name)}>
                <h3>{name}</h3>
                <Fields fields={fieldsOf(schema)} />
              </div>
            ))}
          </section>
        </div>
      </div>
    </>
  );
  return { title: "API reference", body };
}

function OperationEntry(operation: Operation & { path: string; method: string }) {
  const { operationId, method, path, summary, parameters = [], requestBody, responses } = operation;
  const query = parameters
    .filter((parameter) => parameter.in === "query")
    .map(({ name, required, description, schema }) => ({
      name,
      required,
      schema: { description, ...schema },
    }));
  const request = requestBody?.content?.["application/json"]?.schema;
  return (
    <details class="operation" id={operationId}>
      <summary>
        <span class={`method ${method}`}>{method.toUpperCase()}</span>
        <code>{path.split(/(?=\/)/).map((part) => [<wbr />, part])}</code>
        <span class="quiet">
          <WithCode text={summary} />
        </span>
      </summary>
      {query.length > 0 && <h3>Query</h3>}
      {query.length > 0 && <Fields fields={query} isInput />}
      {request && <h3>Body</h3>}
      {request && <Fields fields={fieldsOf(request)} isInput />}
      {Object.entries(responses)
        .filter(([status]) => status !== "default")
        .map(([status, { content }]) => {
          const schema = content?.["application/json"]?.schema;
          return (
            <>
              <h3>Answer: {status}</h3>
              {schema ? (
                <Fields fields={fieldsOf(schema)} />
              ) : (
                <p class="note">{content ? Object.keys(content).join(", ") : "No body."}</p>
              )}
            </>
          );
        })}
    </details>
  );
}
