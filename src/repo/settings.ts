// The key `pi` of .adlc/config.json.

import * as v from 'valibot';
import { PHASES } from '../../machines/vocabulary.ts';
import { AdlcError, catching, isBadInput } from './errors.ts';
import { readJson, repoPath, stampOf } from './files.ts';
import { at } from './git.ts';
import { isRecord, type JsonObject } from './json.ts';
import { CONFIG } from './layout.ts';
import { didYouMean, folded, isNearMiss } from './text.ts';
import { cachedBy, type Workspace } from './workspace.ts';

export const LENSES = ['correctness', 'security', 'contract', 'diff', 'tests'] as const;
export type Lens = (typeof LENSES)[number];

/** JSON has no comments, so keys like these are skipped. That also admits `$schema`. */
export const COMMENT_KEY = /^([/][/]|[$_]|comment)/;

type Schema<T> = v.GenericSchema<unknown, T>;

const expecting = <T>(expected: string, schema: Schema<T>): Schema<T> =>
  v.message(schema, ({ input }) => `must be ${expected}, not ${JSON.stringify(input)}.`);
const text = (expected: string, pattern: RegExp): Schema<string> =>
  expecting(expected, v.pipe(v.string(), v.regex(pattern)));
const between = (least: number, most: number): Schema<number> =>
  expecting(`a number from ${least} to ${most}`, v.pipe(v.number(), v.minValue(least), v.maxValue(most)));
const count = (most: number): Schema<number> =>
  expecting(`a whole number from 1 to ${most}`, v.pipe(v.number(), v.integer(), v.minValue(1), v.maxValue(most)));

/** valibot's own objects and records would take a list too. */
const OBJECT = v.custom<JsonObject>(isRecord, 'must be an object.');
const FLAG = expecting('true or false', v.boolean());
const PATH = text('a path', /\S/);
const MODEL = text('"provider/model"', /.[/]./);
/** A no-break space, pasted from a web page, looks like a space but joins two words for the shell. */
const COMMAND = text('a command without no-break spaces', /^(?=\s*\S)[^\u00A0]*$/);
const COMMANDS = expecting<readonly string[]>('a list of commands', v.array(COMMAND));
const FORMAT = expecting<string | Formatters>(
  'a command, or an object of globs and commands',
  v.union([COMMAND, v.pipe(OBJECT, v.record(v.string(), COMMAND))]),
);

const optional = <T>(schema: Schema<T>, description: string): Schema<T | undefined> =>
  v.optional(v.pipe(schema, v.description(description)));
const withDefault = <T>(schema: Schema<T>, byDefault: T, description: string): Schema<T> =>
  v.optional(v.pipe(schema, v.description(description)), byDefault) as Schema<T>;

/** An object of settings. Comments and nulls count as absent, and any other unknown key is an error. */
function group<Entries extends v.ObjectEntries>(
  entries: Entries,
): Schema<v.InferOutput<v.ObjectSchema<Entries, undefined>>> {
  const known = Object.keys(entries);
  const isMeant = ([key, value]: [string, unknown]): boolean => value !== null && !COMMENT_KEY.test(key);
  const schema = v.pipe(
    OBJECT,
    v.transform((given) => Object.fromEntries(Object.entries(given).filter(isMeant))),
    v.rawTransform(({ dataset: { value: input }, addIssue }) => {
      for (const key of Object.keys(input).filter((each) => !known.includes(each))) {
        const message = `is not a setting.${didYouMean(key, known) || ` There are: ${known.join(', ')}.`}`;
        addIssue({ message, path: [{ type: 'object', origin: 'key', input, key, value: input[key] }] });
      }
      return input as v.InferInput<v.ObjectSchema<Entries, undefined>>;
    }),
    v.object(entries),
  );
  return v.optional(schema, {});
}

function modelsFor<Key extends string>(
  keys: readonly Key[],
  use: (key: Key) => string,
): Schema<Partial<Record<Key, string>>> {
  const entries = keys.map((key) => [key, optional(MODEL, `The "provider/model" that ${use(key)}.`)]);
  return group(Object.fromEntries(entries)) as Schema<Partial<Record<Key, string>>>;
}

/** Every setting. The check, the defaults, the type and docs/config.schema.json (`npm run docs`) all come from here. */
const SETTING_ENTRIES = {
  test: optional(COMMAND, 'The test command. Without it, one is found from the project’s files.'),
  checks: optional(
    COMMANDS,
    'More commands that must pass in P4. Without it, they are found from the project’s CI and scripts.',
  ),
  format: optional(
    FORMAT,
    'The command that formats a ticket’s files, or one command for each glob. Without it, one is found.',
  ),
  report: optional(PATH, 'A JUnit file that the test command must write.'),
  behavior: optional(PATH, 'A behavior-diff configuration file.'),
  baseBranch: optional(
    text('a branch’s name', /^[^\s-]\S*$/),
    'The trunk. Without it, origin/HEAD, else main or master.',
  ),
  timeoutSeconds: withDefault(between(0.1, 86_400), 600, 'How long each command may run.'),
  reachSeconds: withDefault(
    between(0, 86_400),
    30,
    'How long the P4 gate and verify may spend on finding what the tests reach. 0 turns that off.',
  ),
  freshBuild: withDefault(FLAG, true, 'Start the build in a fresh session.'),
  sandbox: withDefault(FLAG, false, 'Mount the guarded files read-only around the model’s shell, with bubblewrap.'),
  bands: group({
    warn: withDefault(between(1, 100), 50, 'The percent of the context window at which the warning band starts.'),
    handoff: withDefault(between(1, 100), 60, 'The percent of the context window at which the handoff band starts.'),
    hard: withDefault(between(1, 100), 80, 'The percent of the context window at which the hard band starts.'),
    tokens: withDefault(
      count(100_000_000),
      250_000,
      'The tokens of context at which the handoff band starts, in any window.',
    ),
  }),
  review: group({
    dryRounds: withDefault(count(10), 2, 'How many rounds in a row without a finding end a review.'),
    maxRounds: withDefault(count(100), 5, 'How many reviews with findings block the ticket.'),
    verifiers: withDefault(count(9), 1, 'How many verifiers vote on each finding.'),
    concurrency: withDefault(count(64), 8, 'How many reviewers and judges may run at once.'),
    models: modelsFor([...LENSES, 'verifier'], (role) => `takes the ${role} role`),
  }),
  models: modelsFor(PHASES, (phase) => `the session uses in ${phase}`),
  forge: group({
    kind: optional(
      expecting('"github" or "gitea"', v.picklist(['github', 'gitea'] as const)),
      'The forge that holds the issues and pull requests; "gitea" is Forgejo too. Without it, it is found from origin.',
    ),
    url: optional(
      text('an http or https address', /^https?:\/\/\S+$/),
      'The forge’s address, where origin does not give it.',
    ),
  }),
  work: group({
    notify: optional(COMMAND, 'The command that is run when a ticket comes to wait for you. It gets $ADLC_MESSAGE.'),
    sandbox: withDefault(FLAG, true, 'Have the system hold the fence around a worker’s commands, where it can.'),
    writable: withDefault(
      expecting<readonly string[]>('a list of paths', v.array(PATH)),
      [],
      'More files and folders that a worker may write, beside its repository, temporary folders and tool caches.',
    ),
    setup: optional(
      COMMAND,
      'The command that installs the dependencies in a fresh worktree. Without it, one is found.',
    ),
    localFiles: withDefault(
      expecting<readonly string[]>('a list of globs', v.array(PATH)),
      [],
      'Ignored files that the tests need, beside .env files. They are copied to each worker and to the merge.',
    ),
  }),
};
export const SETTINGS = group(SETTING_ENTRIES);

export type Settings = v.InferOutput<typeof SETTINGS>;
export type Bands = Settings['bands'];
/** For each glob, the command that formats the files given after it. */
export type Formatters = Readonly<Record<string, string>>;

export function parseSettings(config: unknown = {}): Settings {
  if (!isRecord(config)) throw new AdlcError(`${CONFIG} must contain a JSON object.`);
  const misspelt = Object.keys(config).find((key) => key !== 'pi' && folded(key) === 'pi');
  if (misspelt) throw new AdlcError(`${CONFIG}: "${misspelt}" is not a setting. Did you mean "pi"?`);
  const result = v.safeParse(v.object({ pi: SETTINGS }), { pi: config.pi ?? {} });
  if (result.success) return result.output.pi;
  throw new AdlcError(`${CONFIG}: "${v.getDotPath(result.issues[0])}" ${result.issues[0].message}`);
}

/** The keys beside `pi` are the toolkit's, so one of ours there locks no ticket. It is refused where work begins. */
export function rejectStraySettings(ws: Workspace): void {
  const settings = Object.keys(SETTING_ENTRIES);
  loadSettings(ws);
  const config = (readJson(at(ws, CONFIG), CONFIG) ?? {}) as JsonObject;
  for (const key of Object.keys(config).filter((each) => !COMMENT_KEY.test(each))) {
    const meant = settings.find((name) => isNearMiss(key.replace(/^pi\./, '').replace(/\..*/, ''), name));
    if (meant && !(isRecord(config.pi) && meant in config.pi))
      throw new AdlcError(
        `${CONFIG}: "${key}" stands beside "pi", where it does nothing. Write {"pi": {"${meant}": …}}.`,
      );
  }
}

export const loadSettings: (ws: Workspace) => Settings = cachedBy(
  (ws) => stampOf(at(ws, CONFIG)),
  (ws) => parseSettings(readJson(at(ws, CONFIG), CONFIG)),
);

/** Whether the project names a number of dry rounds itself, which then applies to prose too. */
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
