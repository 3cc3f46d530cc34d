import { descriptionOf, type SchemaField, typeOf } from "../../../server/read-openapi.js";
import { WithCode } from "./basics.js";

export function schemaAnchor(name: string): string {
  return `type-${name}`;
}

export function Fields({ fields, isInput }: { fields: SchemaField[]; isInput?: boolean }) {
  return (
    <dl class="fields">
      {fields.map(({ name, required, schema }) => {
        const description = descriptionOf(schema);
        return (
          <div>
            <dt>{name ? <code>{name}</code> : "The fields of"}</dt>
            <dd>
              <span class="quiet">
                {typeOf(schema, (type) => (
                  <a href={`#${schemaAnchor(type)}`}>{type}</a>
                ))}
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
