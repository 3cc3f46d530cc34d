import {
  type DocumentedOperation,
  fieldsOf,
  groupsOf,
  namedTypesOf,
  queryOf,
} from "../../../server/read-openapi.js";
import { API_ROOT } from "../../http/endpoint.js";
import { Copyable, WithCode } from "../parts/basics.js";
import { Fields, schemaAnchor } from "../parts/schema-fields.js";
import type { View, Visit } from "../visit.js";

export async function apiDocsPage({ openApi, origin }: Visit): Promise<View> {
  const document = await openApi();
  const [lead = "", ...basics] = document.info.description?.split("\n\n") ?? [];
  const groups = groupsOf(document);
  const body = (
    <>
      <header class="head ruled">
        <h1>API reference</h1>
        <p class="lead">
          <WithCode text={lead} />
        </p>
      </header>
      <div class="reference">
        <nav aria-label="On this page">
          {["Basics", ...groups.map(([group]) => group), "Types"].map((group) => (
            <a href={`#${group.toLowerCase()}`}>{group}</a>
          ))}
        </nav>
        <div>
          <section id="basics" class="stack">
            <h2>Basics</h2>
            {basics.map((text) => (
              <p>
                <WithCode text={text} />
              </p>
            ))}
            <p>
              Every refusal has a body of the type <a href={`#${schemaAnchor("Errors")}`}>Errors</a>. This
              page is made from the <a href={`${API_ROOT}/openapi.json`}>OpenAPI document</a>.
            </p>
            <Copyable text={`curl '${origin}${API_ROOT}/search?q=python'`} what="the example" isCommand />
          </section>
          {groups.map(([group, operations]) => (
            <section id={group.toLowerCase()}>
              <h2>{group}</h2>
              {operations.map((operation) => (
                <OperationEntry {...operation} />
              ))}
            </section>
          ))}
          <section id="types">
            <h2>Types</h2>
            {namedTypesOf(document).map(([name, schema]) => (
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

function OperationEntry(operation: DocumentedOperation) {
  const { operationId, method, path, summary, description, requestBody, responses } = operation;
  const query = queryOf(operation);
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
      {description && (
        <p>
          <WithCode text={`${description}.`} />
        </p>
      )}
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
