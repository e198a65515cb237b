// `init`: the files that set a repository up.

import { mkdirSync } from 'node:fs';
import { realPath } from '../../src/guard/index.ts';
import {
  ADLC,
  AdlcError,
  at,
  attempt,
  CONFIG,
  EVIDENCE,
  FINDINGS,
  type Host,
  type JsonObject,
  joinLines,
  LENSES,
  listFirst,
  listNames,
  loadSettings,
  lstat,
  type Outcome,
  oneLine,
  packagePath,
  parseSettings,
  passed,
  pretty,
  readBytes,
  readJson,
  requirePerson,
  requireText,
  SHARDED_ARCHIVE,
  SHARDED_STORE,
  SPECS,
  stat,
  WORKFLOW,
  type Workspace,
  writeAtomic,
} from '../../src/repo/index.ts';
import { readCharter } from '../../src/review/index.ts';
import { checksOf, describeChecks, findFormatters, findSetupCommand, findTestCommand } from '../../src/tests/index.ts';
import {
  ACTIVE_FORMAT,
  ARCHIVE_FORMAT,
  isLegacy,
  locateStore,
  SEGMENT_MARKER,
  STORE_MARKER,
  segmentMarker,
} from '../../src/ticket/index.ts';
import { tryTestCommands } from './test-trial.ts';
import { sourceOfThisCopy, workflowFor } from './workflows.ts';

// What `init` tells the project's other tools about .adlc/: git, GitHub's diff view, and the formatters.

export const BIOME_CONFIG = `${ADLC}/biome.json`;

/** Specs, lessons and the settings are for people to read, so a pull request still shows them. */
const ATTRIBUTES = [
  `${ADLC}/manifest* linguist-generated`,
  `${ADLC}/manifest.d/** linguist-generated`,
  `${ADLC}/tickets*.json linguist-generated`,
  `${ADLC}/ticket*/** linguist-generated`,
  `${EVIDENCE}/** linguist-generated`,
  `${FINDINGS} linguist-generated merge=union`,
  // The record is chained and named by its bytes, so git must not convert its line ends.
  ...[`${ADLC}/manifest*`, `${ADLC}/manifest.d/**`, `${EVIDENCE}/**`].map((pattern) => `${pattern} -text`),
];

/** `old` is the file read as Latin-1, so that whatever bytes it holds stay as they are. */
export function withLines(old: string, heading: string, missing: readonly string[]): Buffer {
  const newline = old.includes('\r\n') ? '\r\n' : '\n';
  const lead = old === '' ? '' : old.endsWith('\n') ? newline : newline + newline;
  return Buffer.from(missing.length === 0 ? old : old + lead + [heading, ...missing, ''].join(newline), 'latin1');
}

export const linesOf = (text: string): string[] =>
  text.split(/\r?\n/).map((line) => line.replace(/^\xEF\xBB\xBF/, '').trim());

const textOf = (ws: Workspace, path: string): string => readBytes(at(ws, path))?.toString('latin1') ?? '';

export function gitAttributes(ws: Workspace): Buffer {
  const old = textOf(ws, '.gitattributes');
  const present = new Set(linesOf(old));
  return withLines(
    old,
    '# ADLC record',
    ATTRIBUTES.filter((line) => !present.has(line)),
  );
}

/** Undefined where the project shows no sign of Prettier, or of oxfmt, which reads the same file. */
export function prettierIgnore(ws: Workspace): Buffer | undefined {
  const isUsed =
    listNames(ws.root).some((name) => /^(\.prettier|prettier\.config\.|\.oxfmtrc)/.test(name)) ||
    /\b(prettier|oxfmt)\b/.test(textOf(ws, 'package.json') + textOf(ws, '.pre-commit-config.yaml'));
  if (!isUsed) return undefined;
  const old = textOf(ws, '.prettierignore');
  const isIgnored = linesOf(old).some((line) => /^(\*\*)?\/?\.adlc(\/\*{0,2})?$/.test(line));
  return withLines(old, '# ADLC record', isIgnored ? [] : [`${ADLC}/`]);
}

/** Biome has no ignore file, but takes a folder's own configuration. Undefined where the project has no Biome. */
export function biomeConfig(ws: Workspace): string | undefined {
  const off = { enabled: false };
  const isUsed = ['biome.json', 'biome.jsonc'].some((name) => lstat(at(ws, name)));
  return isUsed ? pretty({ root: false, formatter: off, linter: off, assist: off }) : undefined;
}

/** Formatters that take their exclusions only from the project's own configuration, which `init` does not edit. */
const OTHER_FORMATTERS: readonly (readonly [file: RegExp, key: string])[] = [
  [/^\.?dprint\.jsonc?$/, 'excludes'],
  [/^deno\.jsonc?$/, 'exclude'],
];

export const formatterWarnings = (ws: Workspace): string[] =>
  OTHER_FORMATTERS.flatMap(([file, key]) =>
    listNames(ws.root)
      .filter((name) => file.test(name) && lstat(at(ws, name))?.isFile() && !textOf(ws, name).includes(ADLC))
      .map((name) => `Add "${ADLC}/" to "${key}" in ${name}, or its formatter will rewrite approved specs.`),
  );

// Scaffolds .adlc/. It adds what is missing and changes nothing else, so it is safe to repeat.

/** The order matters, because a later line overrides an earlier one. The ADLC toolkit's own lines come first. */
const IGNORE_LINES = [
  '.adlc/*',
  '!.adlc/config.json',
  '!.adlc/tickets.json',
  '!.adlc/tickets/',
  '!.adlc/tickets/**',
  '!.adlc/ticket-archive/',
  '!.adlc/ticket-archive/**',
  '!.adlc/specs/',
  '!.adlc/manifest.jsonl',
  '!.adlc/manifest.d/',
  '!.adlc/manifest.d/**',
  '.adlc/manifest.d/.lineage',
  '.adlc/manifest.d/*.lock',
  '.adlc/manifest.d/*.tmp-*',
  '!.adlc/tickets.archive.json',
  '!.adlc/lessons/',
  '!.adlc/lenses/',
  '!.adlc/evidence/',
];

export class Scaffold {
  readonly created: string[] = [];
  readonly updated: string[] = [];
  readonly unchanged: string[] = [];
  readonly notes: string[] = [];
  readonly warnings: string[] = [];
  readonly #ws: Workspace;

  constructor(ws: Workspace) {
    this.#ws = ws;
  }

  write(path: string, content: string | Buffer): void {
    const absolute = realPath(at(this.#ws, path));
    const old = readBytes(absolute);
    const isSame = old?.equals(Buffer.from(content));
    if (!isSame) writeAtomic(absolute, content, { mode: old && (stat(absolute)?.mode ?? 0o644) & 0o777 });
    (isSame ? this.unchanged : old ? this.updated : this.created).push(path);
  }

  add(path: string, content: string): void {
    if (lstat(at(this.#ws, path))) this.unchanged.push(path);
    else this.write(path, content);
  }

  describe(): string {
    const listed = (verb: string, paths: readonly string[]): string | false =>
      paths.length > 0 && `${verb} ${paths.join(', ')}.`;
    return joinLines(
      listed('Created', this.created),
      listed('Updated', this.updated),
      this.created.length + this.updated.length === 0 && 'Everything is in place.',
      ...this.notes,
      ...this.warnings,
    );
  }
}

/** Works on bytes, so that whatever the file holds stays as it is. */
function withIgnoreLines(old: Buffer | undefined, wanted: readonly string[]): Buffer {
  const text = (old?.toString('latin1') ?? '').replace(
    /^(\xEF\xBB\xBF)?(?:\*\*)?\/?\.adlc\/?(?:\*\*)?[ \t]*(?=\r?$)/gm,
    '$1.adlc/*',
  );
  const lines = linesOf(text);
  const lastCatchAll = lines.lastIndexOf('.adlc/*');
  const present = new Set(lastCatchAll < 0 ? [] : lines.slice(lastCatchAll));
  // Appending the line that tracks manifest.d/ overrides the ignores above it, so those are appended again.
  if (!present.has('!.adlc/manifest.d/**'))
    for (const line of present) if (line.startsWith('.adlc/manifest.d/')) present.delete(line);
  const missing = wanted.filter((line) => !present.has(line));
  return withLines(text, '# ADLC runtime', missing);
}

/** Makes every change outside .adlc/. */
function prepareProject(ws: Workspace): Scaffold {
  if (!ws.gitDir) throw new AdlcError(`${ws.root} is not in a git repository. Run \`git init\` first.`);
  // Bad settings stop it before anything is written.
  loadSettings(ws);
  const scaffold = new Scaffold(ws);
  const [prettier, biome] = [prettierIgnore(ws), biomeConfig(ws)];
  if (prettier) scaffold.write('.prettierignore', prettier);
  if (biome) scaffold.add(BIOME_CONFIG, biome);
  const ignoreLines = biome ? [...IGNORE_LINES, `!${BIOME_CONFIG}`] : IGNORE_LINES;
  scaffold.write('.gitignore', withIgnoreLines(readBytes(at(ws, '.gitignore')), ignoreLines));
  scaffold.write('.gitattributes', gitAttributes(ws));
  return scaffold;
}

/** Writes the settings and the stores, and returns the test command. */
function addOwnFiles(ws: Workspace, scaffold: Scaffold, tried?: string): string | undefined {
  const existing = readJson(at(ws, CONFIG), CONFIG);
  const configured = parseSettings(existing);
  const test = configured.test ?? tried ?? findTestCommand(ws);
  const formatters = configured.format === undefined ? findFormatters(ws) : {};
  const addsFormat = Object.keys(formatters).length > 0;
  const setup = configured.work.setup === undefined ? findSetupCommand(ws) : undefined;
  const store = locateStore(ws) ?? SHARDED_STORE;
  const config = (existing as JsonObject | undefined) ?? { version: 1, securityMode: 'unsigned-fallback' };
  if (existing !== undefined && test === configured.test && !addsFormat && !setup) scaffold.unchanged.push(CONFIG);
  else {
    const found = { test, ...(addsFormat && { format: formatters }), ...(setup && { work: { setup } }) };
    const pi = { ...(config.pi as JsonObject | undefined), ...found };
    scaffold.write(CONFIG, pretty({ ...config, pi }));
  }
  if (addsFormat) {
    const commands = [...new Set(Object.values(formatters))].map((command) => `\`${oneLine(command)}\``);
    scaffold.notes.push(`A ticket's files are formatted with ${listFirst(commands)} (the setting "format").`);
  }
  if (setup) scaffold.notes.push(`A fresh worktree is set up with \`${oneLine(setup)}\` (the setting "work.setup").`);
  const checks = attempt(() => describeChecks(checksOf(ws)));
  if (checks.error === undefined) scaffold.notes.push(`The checks beside the tests: ${checks.value}.`);
  else scaffold.warnings.push(checks.error);
  if (!test) scaffold.warnings.push(`No test command was found. Set "pi": {"test": "…"} in ${CONFIG}.`);

  if (isLegacy(store)) scaffold.add(store, pretty({ tickets: [] }));
  else {
    scaffold.add(`${store}/${STORE_MARKER}`, pretty({ format: ACTIVE_FORMAT, version: 1 }));
    scaffold.add(`${SHARDED_ARCHIVE}/${STORE_MARKER}`, pretty({ format: ARCHIVE_FORMAT, version: 1 }));
  }
  scaffold.add(SEGMENT_MARKER, segmentMarker(ws));
  mkdirSync(at(ws, SPECS), { recursive: true });
  scaffold.warnings.push(...formatterWarnings(ws));
  return test;
}

export function init(ws: Workspace): { scaffold: Scaffold; test: string | undefined } {
  const scaffold = prepareProject(ws);
  return { scaffold, test: addOwnFiles(ws, scaffold) };
}

/** As `init`, but a test command that is newly found is run first. */
export async function initAndTry(host: Host): Promise<Scaffold> {
  const { ws } = host;
  // The trial then runs on the content that the first ticket begins from.
  const scaffold = prepareProject(ws);
  const trial = loadSettings(ws).test === undefined ? await tryTestCommands(host) : undefined;
  const test = addOwnFiles(ws, scaffold, trial?.command);
  if (test) scaffold.notes.push(`The test command is \`${test}\`.`);
  if (trial) (trial.isProven ? scaffold.notes : scaffold.warnings).push(trial.text);
  return scaffold;
}

// /adlc-init: sets a repository up, and may offer the CI workflow.

export async function setUpRepository(host: Host, offersWorkflow: boolean): Promise<Outcome> {
  const { ws, person } = host;
  requirePerson(ws, 'set a repository up');
  const made = await initAndTry(host);
  // The workflow must install adlc-pi from somewhere, so it is offered only where this copy knows its source.
  const source = offersWorkflow && !lstat(at(ws, WORKFLOW)) && sourceOfThisCopy();
  const body = `${WORKFLOW} checks every pull request's rails, tickets and ledger.`;
  if (source && (await person?.confirm('Add a GitHub workflow?', body))) made.add(WORKFLOW, workflowFor(source));
  return passed(
    joinLines(
      made.describe(),
      source === undefined && 'To check pull requests too: `adlc-pi init --ci --source <git URL of adlc-pi>`.',
      offersWorkflow && 'Next: commit this, then /adlc-ticket new <request>.',
    ),
  );
}

// Writes the reviewers' instructions as agents and a skill for the GitHub Copilot CLI.

export function addCopilotReview(scaffold: Scaffold): void {
  for (const role of [...LENSES, 'verifier']) {
    const name = `adlc-prosecutor-${role}`;
    const charter = readCharter(name);
    const description = charter.split('\n\n')[1]?.replace(/\s+/g, ' ').trim();
    const frontMatter = `name: ${name}\ndescription: ${JSON.stringify(description)}\ntools: ["read", "search"]`;
    scaffold.add(`.github/agents/${name}.agent.md`, `---\n${frontMatter}\n---\n\n${charter}`);
  }
  const skill = requireText(packagePath('skills', 'copilot', 'adlc-prosecute.md'));
  scaffold.add('.github/skills/adlc-prosecute/SKILL.md', skill);
}
