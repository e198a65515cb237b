// The key `pi` of .adlc/config.json.

import { AdlcError, attempt } from '../base/errors.ts';
import { readJson, stampOf } from '../base/files.ts';
import { isRecord, isStrings, isText, type JsonObject } from '../base/json.ts';
import { repoPath } from '../base/paths.ts';
import { didYouMean, folded } from '../base/text.ts';
import { at } from '../git/repo.ts';
import { CONFIG } from './layout.ts';
import { cachedBy, type Workspace } from './workspace.ts';

export const LENSES = ['correctness', 'security', 'contract', 'diff', 'tests'] as const;
export type Lens = (typeof LENSES)[number];

export interface Bands {
  readonly warn: number;
  readonly handoff: number;
  readonly hard: number;
}

/** For each glob, the command that formats the files given after it. */
export type Formatters = Readonly<Record<string, string>>;

export interface Settings {
  readonly test?: string;
  /** One command stands for every file. */
  readonly format?: string | Formatters;
  readonly checks: readonly string[];
  readonly report?: string;
  /** A behavior-diff configuration file. */
  readonly behavior?: string;
  readonly timeoutSeconds: number;
  readonly freshBuild: boolean;
  readonly sandbox: boolean;
  readonly bands: Bands;
  readonly review: {
    readonly dryRounds: number;
    readonly maxRounds: number;
    readonly verifiers: number;
    readonly models: Readonly<Partial<Record<Lens | 'verifier', string>>>;
  };
}

export const DEFAULT_SETTINGS: Settings = {
  checks: [],
  timeoutSeconds: 600,
  freshBuild: true,
  sandbox: false,
  bands: { warn: 50, handoff: 60, hard: 80 },
  review: { dryRounds: 2, maxRounds: 5, verifiers: 1, models: {} },
};

type Rule = readonly [expected: string, holds: (value: unknown) => boolean];
type Schema = { readonly [key: string]: Rule | Schema };

const between = (least: number, most: number, kind = 'number'): Rule => [
  `a ${kind} from ${least} to ${most}`,
  (value) =>
    typeof value === 'number' && value >= least && value <= most && (kind === 'number' || Number.isInteger(value)),
];
const FLAG: Rule = ['true or false', (value) => typeof value === 'boolean'];
const PATH: Rule = ['a path', isText];
const MODEL: Rule = ['"provider/model"', (value) => isText(value) && /.\/./.test(value)];

/** A no-break space, pasted from a web page, looks like a space but joins two words for the shell. */
const isCommand = (value: unknown): boolean => isText(value) && !value.includes('\u00A0');

const SCHEMA: Schema = {
  test: ['a command without no-break spaces', isCommand],
  checks: ['a list of commands without no-break spaces', (value) => isStrings(value) && value.every(isCommand)],
  format: [
    'a command, or an object of globs and commands, without no-break spaces',
    (value) => (isRecord(value) ? Object.values(value) : [value]).every(isCommand),
  ],
  report: PATH,
  behavior: PATH,
  timeoutSeconds: between(0.1, 86_400),
  freshBuild: FLAG,
  sandbox: FLAG,
  bands: { warn: between(1, 100), handoff: between(1, 100), hard: between(1, 100) },
  review: {
    dryRounds: between(1, 10, 'whole number'),
    maxRounds: between(1, 100, 'whole number'),
    verifiers: between(1, 9, 'whole number'),
    models: Object.fromEntries([...LENSES, 'verifier'].map((role) => [role, MODEL])),
  },
};

const isRule = (node: Rule | Schema): node is Rule => Array.isArray(node);

/** `given` laid over `defaults`. A null counts as absent. */
function merge(given: unknown, schema: Schema, defaults: object, path: string): JsonObject {
  if (!isRecord(given)) throw new AdlcError(`${CONFIG}: "${path}" must be an object.`);
  const merged: JsonObject = { ...defaults };
  for (const [key, value] of Object.entries(given)) {
    if (value === null || /^(\/\/|[$_]|comment)/.test(key)) continue;
    const node = Object.hasOwn(schema, key) ? schema[key] : undefined;
    if (!node) {
      const known = Object.keys(schema);
      throw new AdlcError(
        `${CONFIG}: "${path}.${key}" is not a setting.${didYouMean(key, known) || ` There are: ${known.join(', ')}.`}`,
      );
    }
    if (isRule(node) && !node[1](value))
      throw new AdlcError(`${CONFIG}: "${path}.${key}" must be ${node[0]}, not ${JSON.stringify(value)}.`);
    merged[key] = isRule(node) ? value : merge(value, node, merged[key] as object, `${path}.${key}`);
  }
  return merged;
}

export function parseSettings(config: unknown): Settings {
  if (config === undefined) return DEFAULT_SETTINGS;
  if (!isRecord(config)) throw new AdlcError(`${CONFIG} must hold a JSON object.`);
  const misspelt = Object.keys(config).find((key) => key !== 'pi' && folded(key) === 'pi');
  if (misspelt) throw new AdlcError(`${CONFIG}: "${misspelt}" is not a setting. Did you mean "pi"?`);
  return merge(config.pi ?? {}, SCHEMA, DEFAULT_SETTINGS, 'pi') as unknown as Settings;
}

export const loadSettings: (ws: Workspace) => Settings = cachedBy(
  (ws) => stampOf(at(ws, CONFIG)),
  (ws) => parseSettings(readJson(at(ws, CONFIG), CONFIG)),
);

/** For work that must go on while the file is faulty; the fault itself locks an active ticket. */
export const settingsOrDefaults = (ws: Workspace): Settings =>
  attempt(() => loadSettings(ws)).value ?? DEFAULT_SETTINGS;

export const typedPath = (ws: Workspace, path: string): string => at(ws, path.trim().replaceAll('\\', '/'));

export function reportPathOf(ws: Workspace): string | undefined {
  const { report } = settingsOrDefaults(ws);
  return report && repoPath(ws.root, typedPath(ws, report));
}
