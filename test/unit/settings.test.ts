import { readFileSync } from 'node:fs';
import { Ajv } from 'ajv';
import { expect, it } from 'vitest';
import { configSchema, SCHEMA_FILE } from '../../scripts/config-schema.ts';
import { packagePath } from '../../src/repo/package.ts';
import { parseSettings } from '../../src/repo/settings.ts';

const published = readFileSync(packagePath(SCHEMA_FILE), 'utf8');
const fitsSchema = new Ajv({ allowUnionTypes: true }).compile(JSON.parse(published));

it('the published schema is up to date (npm run docs)', () => expect(published).toBe(configSchema()));

it('defaults fill in what is absent or null', () => {
  expect(parseSettings({ pi: { test: null, bands: { warn: 40, hard: null } } })).toStrictEqual({
    timeoutSeconds: 600,
    reachSeconds: 30,
    freshBuild: true,
    sandbox: false,
    models: {},
    forge: {},
    work: { localFiles: [], sandbox: true, writable: [] },
    bands: { warn: 40, handoff: 60, hard: 80, tokens: 250_000 },
    review: { concurrency: 8, dryRounds: 2, maxRounds: 5, verifiers: 1, models: {} },
  });
});

it.each([
  {},
  { $schema: './config.schema.json', version: 1, pi: null },
  { pi: { $schema: 'x', '//': 1, _note: [], comments: 'x', gone: null, review: null } },
  { pi: { test: ' npm test\n', checks: ['tsc'], format: 'fmt', report: 'a.xml', timeoutSeconds: 0.1 } },
  { pi: { format: { '*.go': 'gofmt -w' }, sandbox: true, review: { verifiers: 9, models: { diff: 'a/b' } } } },
])('the checker and the schema both accept %j', (config) => {
  expect(() => parseSettings(config)).not.toThrow();
  expect(fitsSchema(config)).toBe(true);
});

it.each([
  [null, 'must contain a JSON object'],
  [{ PI: {} }, 'Did you mean "pi"?'],
  [{ pi: [] }, '"pi" must be an object'],
  [{ pi: { tset: 'x' } }, '"pi.tset" is not a setting. Did you mean "test"?'],
  [{ pi: { bands: { constructor: 1 } } }, 'There are: warn, handoff, hard, tokens.'],
  [{ pi: { test: ' ' } }, '"pi.test" must be a command'],
  [{ pi: { checks: ['a\u00A0b'] } }, 'without no-break spaces'],
  [{ pi: { format: { '*': null } } }, '"pi.format" must be a command, or an object'],
  [{ pi: { format: ['fmt'] } }, '"pi.format" must be a command, or an object'],
  [{ pi: { checks: 'tsc' } }, '"pi.checks" must be a list of commands, not "tsc"'],
  [{ pi: { report: '' } }, 'must be a path'],
  [{ pi: { sandbox: 'true' } }, 'must be true or false, not "true"'],
  [{ pi: { timeoutSeconds: 0 } }, 'a number from 0.1 to 86400, not 0'],
  [{ pi: { review: { concurrency: 8, dryRounds: 1.5 } } }, 'a whole number from 1 to 10'],
  [{ pi: { review: { models: { diff: 'gpt' } } } }, '"pi.review.models.diff" must be "provider/model"'],
])('the checker and the schema both reject %j', (config, message) => {
  expect(() => parseSettings(config)).toThrow(message);
  expect(fitsSchema(config)).toBe(false);
});
