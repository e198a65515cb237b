// Writes the JSON Schema of .adlc/config.json from the table that checks the settings.
import { toJsonSchema } from '@valibot/to-json-schema';
import { writeAtomic } from '../src/repo/files.ts';
import { pretty } from '../src/repo/json.ts';
import { packagePath } from '../src/repo/package.ts';
import { COMMENT_KEY, SETTINGS } from '../src/repo/settings.ts';

export const SCHEMA_FILE = 'docs/config.schema.json';

/** A null counts as absent, whatever its key. */
const NULL = { type: 'null' } as const;

const PI = toJsonSchema(SETTINGS, {
  typeMode: 'output',
  overrideSchema: ({ valibotSchema: { type }, jsonSchema }) => {
    if (type === 'object')
      return { ...jsonSchema, patternProperties: { [COMMENT_KEY.source]: true }, additionalProperties: NULL };
    if (type !== 'optional') return undefined;
    const { description, default: byDefault, ...schema } = jsonSchema;
    return { description, default: byDefault, anyOf: [schema, NULL] };
  },
});

export const configSchema = (): string =>
  pretty({
    $schema: 'http://json-schema.org/draft-07/schema#',
    title: '.adlc/config.json',
    description: 'The settings of adlc-pi are under "pi". Other keys belong to the ADLC toolkit.',
    type: 'object',
    properties: { pi: { ...PI, $schema: undefined } },
    // Another spelling of "pi" would leave every setting unread.
    propertyNames: { anyOf: [{ const: 'pi' }, { not: { pattern: '^[\\s_-]*[pP][\\s_-]*[iI][\\s_-]*$' } }] },
  });

if (import.meta.main) writeAtomic(packagePath(SCHEMA_FILE), configSchema());
