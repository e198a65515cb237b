// Finds the checks that a project holds a change to beside its tests: linters, type checkers, format checks and builds.

import { posix } from 'node:path';
import { AdlcError, CONFIG, isWithin, loadSettings, oneLine, shellQuote, type Workspace } from '../../repo/index.ts';
import { type CiStep, readCiSteps } from './ci-steps.ts';
import { isUnsafe, LINTER, lineOf, NEEDS_CI, PYTHON_TOOL, REACHES_OUT, TEST_RUN, withLauncher } from './commands.ts';
import { Folder, foldersWith, listFiles, PYTHON_MANIFESTS, packageManager } from './project.ts';
import {
  folderAt,
  type ProjectScript,
  packageScripts,
  type Reached,
  recipesOf,
  ScriptReader,
  type Statement,
  statementsOf,
  toxCommands,
} from './scripts.ts';
import { testCommandOf } from './test-command.ts';

export interface ProjectCheck {
  /** As run from the root. */
  readonly command: string;
  /** Found in the project's files, and not named by the setting `checks`. */
  readonly isFound: boolean;
  /** For a found check. A slow one is a further run of the tests. */
  readonly kind?: CheckKind;
  /** For a script that no CI runs: the paths that its words could name. */
  readonly operands?: readonly string[];
}

/** In the order in which they run, where no CI gives one: a linter or a type checker may read what a build wrote. */
const RUN_ORDER = ['build', 'quick', 'slow'] as const;
const KINDS = ['quick', 'build', 'slow'] as const;
type CheckKind = (typeof KINDS)[number];

const MOST: Readonly<Record<CheckKind, number>> = { quick: 30, build: 10, slow: 4 };

// These patterns are matched against one command, as its words with spaces between them.

const BUILDER =
  /^((vue-)?ts(c|go)|tsup|tsdown|unbuild|rollup|webpack|(vite|next|cargo|go|dotnet|swift) build|cargo doc)( |$)/;
const FURTHER_TEST_RUN = /^cargo test .*--(features|all-features|no-default-features)\b|^go test .*-tags\b/;

/** Variables that change no result, or that only make sense on the CI's machine. */
const IDLE_VARIABLE =
  /COLOR|TOKEN|CACHE|_VERSION$|_HOME$|^(CI|PATH|HOME|TERM|RUST_BACKTRACE|CARGO_INCREMENTAL)$|^(GIT|TURBO|NX|RUSTUP)_|^(?!npm_)[a-z]|\W/;

// These are matched against a script's name.

const QUICK_NAME =
  /(^|[:_-])(lint|typecheck|type-check|check-types|types|typing|vet|clippy)($|[:_-])|^(check|style)$|^check:|(format|fmt|prettier)[:_-]?check|check[:_-]?(format|fmt)/;
const BUILD_NAME = /^(build|compile)$/;
/** The scripts that count as checks although no workflow runs them. */
const USUAL_NAME =
  /^(lint(:check)?|type-?check|(check|test|lint)[:-]types?|typing|check|vet|clippy|(format|fmt|prettier)[:_-]?check|check[:_-](format|fmt)|build)$/;

/** A tool's own settings show that the project uses it. */
const CONFIGURED_TOOLS: readonly (readonly [command: string, isConfigured: (folder: Folder) => unknown])[] = [
  ['ruff check .', (folder) => folder.has('ruff.toml', '.ruff.toml') || folder.value('pyproject.toml', 'tool', 'ruff')],
  ['mypy .', (folder) => folder.has('mypy.ini', '.mypy.ini') || folder.value('pyproject.toml', 'tool', 'mypy')],
  ['flake8', (folder) => folder.has('.flake8') || /^\[flake8\]/m.test(folder.text('setup.cfg', 'tox.ini'))],
  ['cargo fmt --all --check', (folder) => folder.has('rustfmt.toml', '.rustfmt.toml')],
  [
    'cargo clippy',
    (folder) => folder.has('clippy.toml', '.clippy.toml') || /lints\.clippy/.test(folder.text('Cargo.toml')),
  ],
  ['golangci-lint run', (folder) => folder.names().some((name) => name.startsWith('.golangci.'))],
];

/** A piece of work that a check does: a known tool's run, or a script of the project whose name says what it is. */
interface CheckJob {
  readonly kind: CheckKind;
  readonly folder: string;
  readonly tool: string;
  readonly line: string;
}

function toolJobs(reached: Reached): CheckJob[] {
  const line = lineOf(reached).replace(/ (--verbose|-v|--locked)\b/g, '');
  const kind = FURTHER_TEST_RUN.test(line) ? 'slow' : LINTER.test(line) ? 'quick' : BUILDER.test(line) && 'build';
  const tool = /^(cargo|go|ruff|deno) \S+|^\S*/.exec(line)?.[0] ?? '';
  return kind ? [{ kind, folder: reached.folder.path, tool, line }] : [];
}

/** A script's name speaks for it where it starts no known tool of that kind. */
function jobsOf(reached: readonly Reached[]): CheckJob[] {
  const tools = reached.flatMap(toolJobs);
  const named = reached
    .flatMap(({ scripts }) => scripts)
    .flatMap(({ name, folder, source }): CheckJob[] => {
      const kind = QUICK_NAME.test(name) ? 'quick' : BUILD_NAME.test(name) && 'build';
      return kind ? [{ kind, folder: folder.path, tool: name, line: source }] : [];
    });
  return [...tools, ...named.filter(({ kind }) => !tools.some((job) => job.kind === kind))];
}

/** Where a script's statements run. */
interface ScriptPlace {
  readonly folder: Folder;
  readonly env: CiStep['env'];
  /** The kind of script that they are taken out of. */
  readonly within?: ProjectScript['kind'];
  readonly depth?: number;
}

interface FoundCheck {
  readonly command: string;
  readonly kind: CheckKind;
  readonly jobs: readonly CheckJob[];
  readonly isInCi?: boolean;
}

/** The statement as it must be typed outside its script, where the project's programs are not on the search path. */
function runnable({ text, commands: [words = []], isSimple }: Statement, { folder, within }: ScriptPlace): string {
  const [program = ''] = words;
  const inVirtualEnv =
    PYTHON_TOOL.test(program) || /^python3?$/.test(program) ? folder.inVirtualEnv(program) : undefined;
  if (inVirtualEnv && text.startsWith(program)) return inVirtualEnv + text.slice(program.length);
  return within === 'package' && isSimple ? withLauncher(text, program, folder) : text;
}

function commandFor(text: string, { folder, env }: ScriptPlace, isSimple: boolean): string {
  const settings = Object.entries(env)
    .filter(
      ([name, value]) =>
        value !== '' &&
        !value.includes('$') &&
        !NEEDS_CI.test(value) &&
        (!IDLE_VARIABLE.test(name) || text.includes(name)),
    )
    .map(([name, value]) => `${name}=${shellQuote(value)} `);
  // CI services run a step with bash, and stop at its first failure.
  const isPlain = isSimple && !text.includes('$');
  return folder.enter(settings.join('') + (isPlain ? text : `bash -ec ${shellQuote(text)}`));
}

class CheckFinder {
  readonly #reader: ScriptReader;

  constructor(reader: ScriptReader) {
    this.#reader = reader;
  }

  jobsIn(source: string, folder: Folder): CheckJob[] {
    return jobsOf(this.#reader.reach(source, folder) ?? []);
  }

  /** Undefined unless all that the source starts is safe to run, and some of it is a check. */
  #whole(source: string, isSimple: boolean, place: ScriptPlace): FoundCheck | undefined {
    const reached = this.#reader.reach(source, place.folder);
    const isTest = (each: Reached): boolean =>
      (TEST_RUN.test(lineOf(each)) && !FURTHER_TEST_RUN.test(lineOf(each))) ||
      each.scripts.some(({ name }) => name === 'test');
    if (!reached || NEEDS_CI.test(source) || reached.some((each) => isUnsafe(each) || isTest(each))) return undefined;
    const jobs = jobsOf(reached);
    const kind = KINDS.findLast((each) => jobs.some((job) => job.kind === each));
    const starts = (launcher: string): boolean => reached.some(({ words }) => words.join(' ').startsWith(launcher));
    // Left to themselves, these two install what is missing.
    const env = {
      ...place.env,
      ...(starts('npx ') && { npm_config_yes: 'false' }),
      ...(starts('uv run ') && { UV_NO_SYNC: '1' }),
    };
    return kind && { command: commandFor(source, { ...place, env }, isSimple), kind, jobs };
  }

  /** Each statement that is a check. One that also does something else gives the checks among its parts. */
  checksIn(source: string, start: ScriptPlace): FoundCheck[] {
    const statements = statementsOf(source) ?? [];
    const sharesState = statements.some(
      ({ commands, isSimple }) => commands[0]?.length === 0 || (!isSimple && statements.length > 1),
    );
    const whole = sharesState && !start.within && this.#whole(source.trim(), false, start);
    if (whole) return [whole];
    const found: FoundCheck[] = [];
    let place = start;
    for (const statement of statements) {
      const { text, isSimple } = statement;
      const [words = []] = statement.commands;
      if (words[0] === 'cd') {
        const folder = folderAt(place.folder, words[1] ?? '/');
        if (!folder?.has('.')) break;
        place = { ...place, folder };
      } else if (words[0] === 'export') {
        const assigned = words.slice(1).map((word) => /^(\w+)=(["']?)(.*)\2$/.exec(word) ?? []);
        place = {
          ...place,
          env: { ...place.env, ...Object.fromEntries(assigned.map(([, name, , value]) => [name, value ?? ''])) },
        };
      }
      const { env, folder, depth = 0 } = place;
      const lacksVariable = [...text.matchAll(/\$\{?(\w+)/g)].some(
        ([, name = '']) => !(name in env) && !/^(HOME|PATH|PWD)$/.test(name),
      );
      if (lacksVariable || words.length === 0) continue;
      const check = this.#whole(runnable(statement, place), isSimple, place);
      if (check) found.push(check);
      else if (isSimple && depth < 3 && !REACHES_OUT.test(words.join(' ')))
        for (const script of this.#reader.calledBy(words, folder).filter(({ kind }) => kind !== 'file'))
          found.push(
            ...this.checksIn(script.source, { folder: script.folder, env, within: script.kind, depth: depth + 1 }),
          );
    }
    return found;
  }
}

/** The commands by which a project's own people would run its usual checks in this folder. */
function usualCommands(folder: Folder): string[] {
  const usual = (names: Iterable<string>): string[] => [...names].filter((name) => USUAL_NAME.test(name));
  return [
    ...usual(Object.keys(packageScripts(folder))).map((name) => `${packageManager(folder)} run ${name}`),
    ...['make', 'just'].flatMap((program) =>
      usual(recipesOf(folder, program).keys()).map((name) => `${program} ${name}`),
    ),
    ...['lint', 'style', 'typing', 'type', 'mypy']
      .filter((name) => toxCommands(folder, name))
      .map((name) => `tox -e ${name}`),
    ...CONFIGURED_TOOLS.filter(([, isConfigured]) => isConfigured(folder)).map(([command]) => command),
  ];
}

function ciStepsOf(ws: Workspace): CiStep[] {
  try {
    return readCiSteps(ws);
  } catch (cause) {
    if (!(cause instanceof AdlcError)) throw cause;
    const way = `The project's checks are read from it. Correct it, or list them as "checks" in ${CONFIG}.`;
    throw new AdlcError(`${cause.message} ${way}`, { cause });
  }
}

/** What CI runs comes first. A script or a tool's settings add only what CI and the test command leave out. */
export function findChecks(ws: Workspace): FoundCheck[] {
  const [root, files] = [new Folder(ws, ''), listFiles(ws)];
  const finder = new CheckFinder(new ScriptReader(root, files));
  const done = finder.jobsIn(testCommandOf(ws) ?? '', root);
  const found: FoundCheck[] = [];
  const add = (checks: readonly FoundCheck[], covers: (old: CheckJob, job: CheckJob) => boolean): void => {
    for (const check of checks) {
      if (check.jobs.every((job) => done.some((old) => covers(old, job)))) continue;
      found.push(check);
      done.push(...check.jobs);
    }
  };
  const excluded: CheckJob[] = [];
  for (const { script, folder: path, env, isExcluded } of ciStepsOf(ws)) {
    const folder = folderAt(root, path);
    if (!folder?.has('.')) continue;
    if (isExcluded) excluded.push(...finder.jobsIn(script, folder));
    else
      add(finder.checksIn(script, { folder, env }), (old, job) => old.folder === job.folder && old.line === job.line);
  }
  done.push(...excluded);
  // Where CI has checks, it has chosen which packages are checked and what is built.
  const inCi = found.map((check) => ({ ...check, isInCi: true }));
  const isChosen = inCi.length > 0;
  const folders = isChosen
    ? [root]
    : foldersWith(ws, files, ['package.json', 'Cargo.toml', 'go.mod', ...PYTHON_MANIFESTS]);
  const usual = folders
    .flatMap((folder) => usualCommands(folder).flatMap((command) => finder.checksIn(command, { folder, env: {} })))
    .filter(({ kind }) => !isChosen || kind === 'quick');
  add(usual, (old, job) => old.tool === job.tool && old.kind === job.kind && isWithin(job.folder, old.folder));
  const all = [
    ...inCi,
    ...RUN_ORDER.flatMap((kind) => found.slice(inCi.length).filter((check) => check.kind === kind)),
  ];
  const kept = new Set(KINDS.flatMap((kind) => all.filter((check) => check.kind === kind).slice(0, MOST[kind])));
  return all.filter((check) => kept.has(check)).sort((a, b) => Number(a.kind === 'slow') - Number(b.kind === 'slow'));
}

/** The words of a script's commands, and of the programs that they start, as paths. */
function operandsOf(root: Folder, { jobs }: FoundCheck): string[] {
  const pathsIn = (folder: string, text: string): string[] =>
    [...new Set(text.match(/[\w@./-]+\.\w+/g))].map((word) => posix.join(folder, word));
  return jobs.flatMap(({ folder, line }) => {
    const program = /^(node|tsx|bun|python3?|ruby|(ba)?sh) ([\w./-]+\.\w+)/.exec(line)?.[3];
    return pathsIn(folder, `${line} ${program ? root.text(posix.join(folder, program)) : ''}`);
  });
}

/** The setting `checks`, or else those that are found. Throws where a workflow does not parse. */
export function checksOf(ws: Workspace): ProjectCheck[] {
  return (
    loadSettings(ws).checks?.map((command) => ({ command, isFound: false })) ??
    findChecks(ws).map((check) => ({
      command: check.command,
      isFound: true,
      kind: check.kind,
      ...(!check.isInCi && { operands: operandsOf(new Folder(ws, ''), check) }),
    }))
  );
}

export function describeChecks(checks: readonly ProjectCheck[]): string {
  const commands = checks.map(({ command }) => `\`${oneLine(command)}\``).join(', ');
  if (commands === '') return 'none (the setting "checks" names them)';
  return checks[0]?.isFound ? `${commands} (found in the project; the setting "checks" replaces them)` : commands;
}
