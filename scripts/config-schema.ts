// Writes the JSON Schema of .adlc/config.json from the table that checks the settings.
import { writeAtomic } from '../src/base/files.ts';
import { type JsonObject, pretty } from '../src/base/json.ts';
import { packagePath } from '../src/base/package.ts';
import { COMMENT_KEY, type Group, isSetting, SETTINGS } from '../src/workspace/settings.ts';

export const SCHEMA_FILE = 'docs/config.schema.json';

/** A null counts as absent, whatever its key. */
const NULL = { type: 'null' };

function schemaOf(node: Group[string]): JsonObject {
  if (isSetting(node)) {
    const [{ schema }, description, byDefault] = node;
    return { description, default: byDefault, anyOf: [schema, NULL] };
  }
  return {
    type: ['object', 'null'],
    properties: Object.fromEntries(Object.entries(node).map(([key, child]) => [key, schemaOf(child)])),
    patternProperties: { [COMMENT_KEY.source]: true },
    additionalProperties: NULL,
  };
}

export const configSchema = (): string =>
  pretty({
    $schema: 'http://json-schema.org/draft-07/schema#',
    title: '.adlc/config.json',
    description: 'The settings of adlc-pi are under "pi". Other keys belong to the ADLC toolkit.',
    type: 'object',
    properties: { pi: schemaOf(SETTINGS) },
    // Another spelling of "pi" would leave every setting unread.
    propertyNames: { anyOf: [{ const: 'pi' }, { not: { pattern: '^[\\s_-]*[pP][\\s_-]*[iI][\\s_-]*$' } }] },
  });

if (import.meta.main) writeAtomic(packagePath(SCHEMA_FILE), configSchema());
