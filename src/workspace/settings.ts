// The key `pi` of .adlc/config.json.

import { PHASES, type Phase } from '../../machines/vocabulary.ts';
import { AdlcError, catching, isBadInput } from '../base/errors.ts';
import { readJson, stampOf } from '../base/files.ts';
import { isRecord, type JsonObject } from '../base/json.ts';
import { repoPath } from '../base/paths.ts';
import { didYouMean, folded } from '../base/text.ts';
import { at } from '../git/repo.ts';
import { CONFIG } from './layout.ts';
import { cachedBy, type Workspace } from './workspace.ts';

export const LENSES = ['correctness', 'security', 'contract', 'diff', 'tests'] as const;
export type Lens = (typeof LENSES)[number];

/** A kind of value: how an error names it, how it is checked, and the same check in JSON Schema. */
interface Kind<T> {
  readonly expected: string;
  readonly accepts: (value: unknown) => value is T;
  readonly schema: JsonObject;
}

type Setting<T = unknown> = readonly [kind: Kind<T>, description: string, byDefault?: T];
export type Group = { readonly [key: string]: Setting | Group };
export const isSetting = (node: Setting | Group): node is Setting => Array.isArray(node);

const text = (expected: string, pattern: RegExp): Kind<string> => ({
  expected,
  accepts: (value): value is string => typeof value === 'string' && pattern.test(value),
  schema: { type: 'string', pattern: pattern.source },
});

const between = (minimum: number, maximum: number, type: 'number' | 'integer' = 'number'): Kind<number> => ({
  expected: `a ${type === 'integer' ? 'whole number' : 'number'} from ${minimum} to ${maximum}`,
  accepts: (value): value is number =>
    typeof value === 'number' && value >= minimum && value <= maximum && (type === 'number' || Number.isInteger(value)),
  schema: { type, minimum, maximum },
});

const PATH = text('a path', /\S/);
const MODEL = text('"provider/model"', /.[/]./);
/** A no-break space, pasted from a web page, looks like a space but joins two words for the shell. */
const COMMAND = text('a command without no-break spaces', /^(?=\s*\S)[^\u00A0]*$/);
const FLAG: Kind<boolean> = {
  expected: 'true or false',
  accepts: (value) => typeof value === 'boolean',
  schema: { type: 'boolean' },
};
const COMMANDS: Kind<readonly string[]> = {
  expected: 'a list of commands without no-break spaces',
  accepts: (value): value is string[] => Array.isArray(value) && value.every(COMMAND.accepts),
  schema: { type: 'array', items: COMMAND.schema },
};
const FORMAT: Kind<string | Formatters> = {
  expected: 'a command, or an object of globs and commands, without no-break spaces',
  accepts: (value): value is Formatters => (isRecord(value) ? Object.values(value) : [value]).every(COMMAND.accepts),
  schema: { anyOf: [COMMAND.schema, { type: 'object', additionalProperties: COMMAND.schema }] },
};
const MODELS = Object.fromEntries<Setting<string>>(
  [...LENSES, 'verifier'].map((role) => [role, [MODEL, `The "provider/model" that takes the ${role} role.`]]),
) as Record<Lens | 'verifier', Setting<string>>;
const PHASE_MODELS = Object.fromEntries<Setting<string>>(
  PHASES.map((phase) => [phase, [MODEL, `The "provider/model" that the session uses in ${phase}.`]]),
) as Record<Phase, Setting<string>>;

/** Every setting. The check, the defaults, the type and docs/config.schema.json (`npm run docs`) all come from here. */
export const SETTINGS = {
  test: [COMMAND, 'The test command. Without it, one is found from the project’s files.'],
  checks: [
    COMMANDS,
    'More commands that must pass in P4. Without it, they are found from the project’s CI and scripts.',
  ],
  format: [FORMAT, 'The command that formats the rails, or one command for each glob. Without it, one is found.'],
  report: [PATH, 'A JUnit file that the test command must write.'],
  behavior: [PATH, 'A behavior-diff configuration file.'],
  baseBranch: [text('a branch’s name', /^[^\s-]\S*$/), 'The trunk. Without it, origin/HEAD, else main or master.'],
  timeoutSeconds: [between(0.1, 86_400), 'How long each command may run.', 600],
  freshBuild: [FLAG, 'Start the build in a fresh session.', true],
  sandbox: [FLAG, 'Mount the guarded files read-only around the model’s shell, with bubblewrap.', false],
  bands: {
    warn: [between(1, 100), 'The percent of the context window at which the warning band starts.', 50],
    handoff: [between(1, 100), 'The percent of the context window at which the handoff band starts.', 60],
    hard: [between(1, 100), 'The percent of the context window at which the hard band starts.', 80],
  },
  review: {
    dryRounds: [between(1, 10, 'integer'), 'How many rounds in a row without a finding end a review.', 2],
    maxRounds: [between(1, 100, 'integer'), 'How many reviews with findings block the ticket.', 5],
    verifiers: [between(1, 9, 'integer'), 'How many verifiers vote on each finding.', 1],
    concurrency: [between(1, 64, 'integer'), 'How many reviewers and judges may run at once.', 8],
    models: MODELS,
  },
  models: PHASE_MODELS,
  work: {
    setup: [COMMAND, 'The command that installs the dependencies in a fresh worktree. Without it, one is found.'],
  },
} as const satisfies Group;

/** A setting without a default may be undefined. */
type ValuesOf<Node> = Node extends readonly [Kind<infer T>, ...unknown[]]
  ? T | (Node['length'] extends 3 ? never : undefined)
  : { readonly [Key in keyof Node]: ValuesOf<Node[Key]> };

export type Settings = ValuesOf<typeof SETTINGS>;
export type Bands = Settings['bands'];
/** For each glob, the command that formats the files given after it. */
export type Formatters = Readonly<Record<string, string>>;

/** JSON has no comments, so keys like these are skipped. That also admits `$schema`. */
export const COMMENT_KEY = /^([/][/]|[$_]|comment)/;

/** Checks `given` and fills in the defaults. A null counts as absent. */
function check(given: unknown, node: Setting | Group, path: string): unknown {
  const fault = (where: string, problem: string): AdlcError => new AdlcError(`${CONFIG}: "${where}" ${problem}`);
  if (isSetting(node)) {
    const [{ accepts, expected }, , byDefault] = node;
    if (given === undefined || given === null || accepts(given)) return given ?? byDefault;
    throw fault(path, `must be ${expected}, not ${JSON.stringify(given)}.`);
  }
  const values = given ?? {};
  if (!isRecord(values)) throw fault(path, 'must be an object.');
  const known = Object.keys(node);
  const stray = Object.keys(values).find(
    (key) => values[key] !== null && !COMMENT_KEY.test(key) && !known.includes(key),
  );
  if (stray !== undefined)
    throw fault(
      `${path}.${stray}`,
      `is not a setting.${didYouMean(stray, known) || ` There are: ${known.join(', ')}.`}`,
    );
  const entries = Object.entries(node).map(([key, child]) => [key, check(values[key], child, `${path}.${key}`)]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

export function parseSettings(config: unknown = {}): Settings {
  if (!isRecord(config)) throw new AdlcError(`${CONFIG} must hold a JSON object.`);
  const misspelt = Object.keys(config).find((key) => key !== 'pi' && folded(key) === 'pi');
  if (misspelt) throw new AdlcError(`${CONFIG}: "${misspelt}" is not a setting. Did you mean "pi"?`);
  return check(config.pi, SETTINGS, 'pi') as Settings;
}

export const loadSettings: (ws: Workspace) => Settings = cachedBy(
  (ws) => stampOf(at(ws, CONFIG)),
  (ws) => parseSettings(readJson(at(ws, CONFIG), CONFIG)),
);

/** Whether the project names a number of dry rounds itself, which then holds for prose too. */
export function hasOwnDryRounds(ws: Workspace): boolean {
  const config = readJson(at(ws, CONFIG), CONFIG) as { pi?: { review?: { dryRounds?: unknown } } } | undefined;
  return typeof config?.pi?.review?.dryRounds === 'number';
}

/** For work that must go on while the file is faulty. The fault is reported elsewhere: it locks an active ticket. */
export const settingsOrDefaults = (ws: Workspace): Settings =>
  catching(isBadInput, () => loadSettings(ws)) ?? parseSettings();

export const typedPath = (ws: Workspace, path: string): string => at(ws, path.trim().replaceAll('\\', '/'));

export function reportPathOf(ws: Workspace): string | undefined {
  const { report } = settingsOrDefaults(ws);
  return report && repoPath(ws.root, typedPath(ws, report));
}
