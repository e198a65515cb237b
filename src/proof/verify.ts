// Judges a commit in a clean copy, and believes no recorded result. `verify` and `accept --merge` both ask here.

import type { TicketContext, Waiver } from '../../machines/vocabulary.ts';
import {
  AdlcError,
  at,
  bullets,
  CONFIG,
  type CommandResult,
  commitOf,
  commitTree,
  describeEnding,
  forkPoint,
  type Host,
  joinBlocks,
  joinLines,
  listFirst,
  loadSettings,
  oneLine,
  plural,
  printable,
  readObjects,
  reportPathOf,
  runCommand,
  type Settings,
  specPathOf,
  splitLines,
  succeeded,
  type Tree,
  type Workspace,
  withTempFolder,
  writeAtomic,
} from '../repo/index.ts';
import {
  approvedCommands,
  type Build,
  buildsAmong,
  censusWithin,
  checksToRun,
  completeRed,
  copyFiles,
  copyLocalSettings,
  criteriaEvidence,
  criteriaOf,
  describeMarks,
  describeReach,
  describeTestHold,
  EXIT_CODE_ONLY,
  excerptOf,
  filesOf,
  findChecks,
  findSetupCommand,
  findTestCommand,
  type GreenFacts,
  gatherFacts,
  judgeBuild,
  judgeRed,
  listTests,
  localSettings,
  measureReach,
  quotedByCriteria,
  quoteOutput,
  redContent,
  requestOf,
  requiredPasses,
  runAlone,
  runTests,
  type Testbed,
  type TestHold,
  type TestOptions,
  type TestRun,
  testCommandOf,
  testWaiverKey,
  waiverFor,
  withCleanCopy,
  writtenIn,
  writtenPaths,
} from '../tests/index.ts';

import {
  type ActiveTicket,
  changeBetween,
  ignoredWrites,
  isActive,
  loadTicketState,
  mergeFreezes,
  readSpec,
  type TreeChange,
} from '../ticket/index.ts';
import { backstop } from './ci/backstop.ts';
import { error, type Remark } from './ci/pull-request.ts';
import { checkedReports, type Report, ticketsOnBranch, withMarks } from './report.ts';
import { inline } from './report-text.ts';

export interface CommitToJudge {
  readonly head: string;
  /** The tip of the trusted branch, whose settings count. */
  readonly base: string;
  /** Without it, every ticket that was worked since the base. */
  readonly ticket?: string;
  /** More files that count as trust roots. */
  readonly trustRoots?: readonly string[];
  /** Also finds what the tests reach, which holds nothing. */
  readonly withReach?: boolean;
}

export interface CommitVerdict {
  readonly head: string;
  readonly fork: string;
  /** What `rails-guard-ci` finds. */
  readonly remarks: readonly Remark[];
  readonly holds: readonly TestHold[];
  /** What was found just now too, and a waiver on the record covers. */
  readonly waived: readonly TestHold[];
  /** A sentence for each thing that was run and passed. */
  readonly ran: readonly string[];
  readonly notChecked: readonly string[];
  readonly reports: readonly Report[];
}

type Judgement = Pick<CommitVerdict, 'holds' | 'waived' | 'ran' | 'notChecked' | 'reports'>;

export const hasPassed = ({ remarks, holds }: CommitVerdict): boolean =>
  holds.length === 0 && remarks.every(({ level }) => level !== 'error');

const once = <T>(start: () => Promise<T>): (() => Promise<T>) => {
  let started: Promise<T> | undefined;
  return () => (started ??= start());
};

/** The commit's copy and the base's. Every command is the base's, so that a branch cannot choose how it is judged. */
class CleanTestbed implements Testbed {
  readonly runSuite: (() => Promise<TestRun>) | undefined;
  readonly #host: Host;
  readonly #settings: Settings;
  readonly #base: Workspace;
  readonly #build: Build;
  readonly #localFiles: readonly string[];
  /** The base's tests and checks may read what its builds write, as the commit's do. */
  readonly #installBase = once(async () => {
    await this.install(this.#base);
    for (const build of buildsAmong(this.#build.checks)) await runCommand(build, this.#options(this.#base, build));
  });
  #red: Promise<TestRun> | undefined;
  #census: Promise<TestRun> | undefined;

  constructor(host: Host, base: Workspace, build: Build, localFiles: readonly string[]) {
    this.#host = host;
    this.#settings = loadSettings(base);
    this.#base = base;
    this.#build = build;
    this.#localFiles = localFiles;
    // A base with no tests yet has no command. What is found is one of the few that `init` knows, never the branch's text.
    const command = testCommandOf(base) ?? findTestCommand(build.ws);
    this.runSuite = command === undefined ? undefined : () => runTests(command, this.#options(build.ws, command));
  }

  #options(copy: Workspace, command: string): TestOptions {
    const { signal, progress, ws } = this.#host;
    progress?.([`Running \`${oneLine(command)}\` on the ${copy === this.#base ? 'base' : 'commit'}…`]);
    const { timeoutSeconds } = this.#settings;
    return {
      cwd: copy.root,
      env: { ADLC_CHECKOUT: ws.root },
      report: reportPathOf(this.#base),
      timeoutSeconds,
      signal,
    };
  }

  /** Returns the command, where there is one. */
  async install(copy: Workspace): Promise<string | undefined> {
    copyLocalSettings(this.#host.ws, copy, this.#localFiles);
    const command = this.#settings.work.setup ?? findSetupCommand(copy);
    const result = command && (await runCommand(command, this.#options(copy, command)));
    if (!result || succeeded(result)) return command;
    const place = copy === this.#base ? 'the base' : 'the commit';
    throw new AdlcError(`The install step (work.setup) failed on ${place}: ${quoteOutput(excerptOf(result))}`);
  }

  runCheck(command: string): Promise<CommandResult> {
    return runCommand(command, this.#options(this.#build.ws, command));
  }

  async runCheckOnBase(command: string): Promise<CommandResult> {
    await this.#installBase();
    return runCommand(command, this.#options(this.#base, command));
  }

  runCriterion(command: string): Promise<TestRun> {
    return runTests(command, { ...this.#options(this.#build.ws, command), report: undefined });
  }

  runCriterionBefore(command: string): Promise<CommandResult> {
    return this.#withRails(() => runCommand(command, this.#options(this.#base, command)));
  }

  /** Lays the rails over the base for as long as `body` runs. */
  async #withRails<T>(body: () => Promise<T>): Promise<T> {
    const { ws, change, written } = this.#build;
    const [base, paths] = [this.#base, writtenPaths(written)];
    await this.#installBase();
    const { contents } = await redContent(ws, change, written);
    return withTempFolder('adlc-pi-base-', async (root) => {
      const saved = { ...base, root };
      copyFiles(base, saved, paths);
      copyFiles(ws, base, paths);
      for (const [path, bytes] of contents) writeAtomic(at(base, path), bytes, { durable: false });
      const result = await body();
      copyFiles(saved, base, paths);
      return result;
    });
  }

  #runRails(latest: TestRun): Promise<TestRun> {
    const { change, written } = this.#build;
    return this.#withRails(async () => {
      const options = this.#options(this.#base, latest.command);
      return completeRed(await runTests(latest.command, options), latest, change, written, (launch, files) =>
        runAlone(launch, files, options),
      );
    });
  }

  async red(latest: TestRun): Promise<TestRun | undefined> {
    if (writtenPaths(this.#build.written).length === 0) return undefined;
    this.#red ??= this.#runRails(latest);
    return this.#red;
  }

  async census(latest: TestRun): Promise<TestRun | undefined> {
    if (latest.ending !== 'exited') return undefined;
    const red = await this.red(latest);
    const implied = red && censusWithin(red, latest, writtenPaths(this.#build.written), this.#build.change.paths);
    if (implied) return implied;
    this.#census ??= this.#installBase().then(() =>
      runTests(latest.command, this.#options(this.#base, latest.command)),
    );
    return this.#census;
  }
}

/** The tests that P3 wrote for a ticket. Those that joined later need not fail on the base. */
const writtenInP3 = (active: ActiveTicket, change: TreeChange): string[] => {
  const { freeze } = active.snapshot.context;
  return freeze
    ? writtenPaths(writtenIn(active, freeze, change)).filter((path) => !(path in (freeze.joined ?? {})))
    : [];
};

/** Whether a ticket's new tests fail on the base's code. The run has the other tickets' tests too. */
function judgeNewTests(
  { run, census, red, isRewritten }: GreenFacts,
  written: readonly string[],
  others: readonly string[],
): TestHold[] {
  if (!red || written.length === 0) return [];
  const isOwn = ({ file = '' }: { file?: string }): boolean => written.includes(file) || !others.includes(file);
  const own = {
    ...red,
    tests: red.tests.filter(isOwn),
    loadFailures: red.loadFailures.filter(
      (failure) => isOwn(failure) || filesOf(failure).some((file) => written.includes(file)),
    ),
  };
  const { holds } = judgeRed({ run: own, census, written, rails: run.command, isRewritten, canSupply: () => true });
  // A rail that does not even load there has not passed there.
  return holds.filter(({ kind }) => kind !== 'rail-does-not-load');
}

/** Each ticket of a branch had its own lost tests waived, and here they are found together. */
function isWaived(hold: TestHold, waivers: readonly Waiver[]): boolean {
  if (waiverFor(waivers, testWaiverKey(hold))) return true;
  const lost = waivers.flatMap(({ key, text }) => (key.startsWith('tests-gone:') ? text : [])).join();
  return hold.kind === 'tests-gone' && hold.tests.every(({ id }) => lost.includes(`${oneLine(id)} (`));
}

/** The person may have agreed to rails that pass without the change: in a waiver, or in a proposal that said so. */
const mayPassOnBase = ({ waivers, amendments }: TicketContext, written: readonly string[]): boolean =>
  waivers.some(({ key }) => key.startsWith('rails-pass:')) ||
  amendments.some(({ files }) => files.some((path) => written.includes(path)));

function describeSuite(run: TestRun, flaky: readonly string[]): string {
  const count = run.tests.filter(({ status }) => status === 'passed').length;
  const read = run.runners.length > 0 ? `${plural(count, 'test')} passed (${run.runners.join(', ')})` : 'Tests';
  return `${read}: ${describeEnding(run)}.${flaky.length > 0 ? ` Flaky: ${listTests(flaky)}.` : ''}`;
}

/** `all` are the branch's tickets, and `wanted` those of them that were asked for. */
async function judgeTickets(
  host: Host,
  [copy, base]: readonly [Workspace, Workspace],
  all: readonly ActiveTicket[],
  wanted: readonly ActiveTicket[],
  reports: readonly Report[],
  withReach: boolean,
): Promise<Judgement> {
  const [before, tree] = await Promise.all([base, copy].map((place) => commitTree(place, commitOf(place, 'HEAD'))));
  const change = changeBetween(copy, before as Tree, tree as Tree);
  const frozen = all.flatMap((active) => {
    const { freeze } = active.snapshot.context;
    return freeze ? { ...freeze, ...writtenIn(active, freeze, change), joined: requiredPasses(active, freeze) } : [];
  });
  const freeze = mergeFreezes(frozen);
  const { written = [], support = [], inline = {}, joined = {} } = freeze;
  // A workflow of the branch that does not parse is named too, though only the base's checks run.
  if (!loadSettings(base).checks) findChecks(copy);
  const checks = checksToRun(
    base,
    wanted.flatMap((active) => approvedCommands(copy, active)),
  );
  const quoted = wanted.flatMap((active) => quotedByCriteria(copy, active));
  const build: Build = { ws: copy, change, freeze, written: { written, support, inline }, joined, checks, quoted };
  const modelWrote = new Set(
    all.flatMap(({ ticket }) => ignoredWrites(host.ws, ticket.id).flatMap(({ path, isNew }) => (isNew ? path : []))),
  );
  const localFiles = (await localSettings(host.ws)).filter((path) => !modelWrote.has(path));
  const testbed = new CleanTestbed(host, base, build, localFiles);
  const setup = await testbed.install(copy);
  const facts = await gatherFacts(testbed, build);
  host.signal?.throwIfAborted();
  const verdict = judgeBuild(facts);
  const waivers = all.flatMap(({ snapshot }) => snapshot.context.waivers);
  const { holds = [], waived = [] } = Object.groupBy(verdict.holds, (hold) =>
    isWaived(hold, waivers) ? 'waived' : 'holds',
  );
  const red: string[] = [];
  for (const active of wanted) {
    const own = writtenInP3(active, change);
    const found = facts.tests?.red ? judgeNewTests(facts.tests, own, writtenPaths(build.written)) : undefined;
    if (found?.length === 0 && own.length > 0)
      red.push(`Without the change, the new tests of ${active.ticket.id} fail: ${listFirst(own)}.`);
    for (const hold of found ?? [])
      (hold.kind === 'not-red' && mayPassOnBase(active.snapshot.context, own) ? waived : holds).push(hold);
  }
  const [marks, marked] = [[] as string[], new Map(reports.map((report) => [report.ticket.id, report]))];
  for (const active of wanted) {
    const [report, evidence] = [marked.get(active.ticket.id), await criteriaEvidence(active, build, facts)];
    if (!report?.verified || evidence.length === 0) continue;
    marked.set(active.ticket.id, withMarks(report, criteriaOf(copy, active.ticket, active.snapshot.context), evidence));
    marks.push(`${active.ticket.id}: ${describeMarks(evidence)}`);
  }
  const { run } = facts;
  // The record can only add to what is asked: a frozen test that ran then must run now, whatever the command has become.
  const ranThen = new Set(
    reports
      .flatMap(({ tests }) => tests.rails)
      .flatMap(({ file, after }) => (after === 'passed' && change.tree.has(file) ? file : [])),
  );
  const silent = [...ranThen].filter((file) => !run?.tests.some((test) => test.file === file));
  if (silent.length > 0 && verdict.holds.every(testWaiverKey))
    holds.unshift({ kind: 'rails-not-run', files: silent, tests: [] });
  const seconds = withReach && holds.length === 0 ? loadSettings(base).reachSeconds : 0;
  const own = verdict.own.flatMap(({ test }) => test.file ?? []);
  const request = all.map((active) => requestOf(copy, active)).join('\n');
  const reach =
    run && seconds > 0
      ? describeReach(await measureReach(host, { ws: copy, change, run, own, request }, { seconds }))
      : { gaps: [] };
  return {
    holds,
    waived,
    reports: [...marked.values()],
    ran: [
      ...(setup ? [`Installed with \`${setup}\`.`] : []),
      ...(localFiles.length > 0 ? [`Taken from this machine: ${listFirst(localFiles)}.`] : []),
      ...(run ? [describeSuite(run, facts.flaky)] : []),
      ...red,
      ...marks,
      ...(reach.mutants ? [reach.mutants] : []),
      ...verdict.passedChecks.map((command) => `\`${command}\` passed.`),
    ],
    notChecked: [
      ...(!run && testbed.runSuite ? ['No test was run, because a check failed first.'] : []),
      ...reach.gaps,
      ...verdict.notChecked,
      ...(run?.runners.length === 0 ? [EXIT_CODE_ONLY] : []),
    ],
  };
}

/** Without its approved spec, a ticket's `Check:` commands would be passed over in silence. */
const specFaultsOf = (copy: Workspace, { ticket, snapshot: { context } }: ActiveTicket): Remark[] =>
  context.approvedSpec !== null && readSpec(copy, ticket.id)?.hash !== context.approvedSpec
    ? [
        error(
          `The spec of ${ticket.id} is not the one that was approved, so its commands cannot be run.`,
          specPathOf(ticket.id),
        ),
      ]
    : [];

export function judgeCommit(
  host: Host,
  { head, base, ticket, trustRoots = [], withReach = false }: CommitToJudge,
): Promise<CommitVerdict> {
  return withCleanCopy(host.ws, head, async (copy) => {
    const fork = forkPoint(copy, base);
    const remarks = await backstop(copy, base, trustRoots);
    const ids = await ticketsOnBranch(copy, base);
    if (ticket !== undefined && !ids.includes(ticket))
      throw new AdlcError(
        `No step of ${ticket} was committed since the base. Commit it, or name an earlier base with --base.`,
      );
    const reports = await checkedReports(copy, ticket === undefined ? ids : [ticket], base);
    const all = ids
      .map((id) => loadTicketState(copy, id))
      .filter(isActive)
      .filter(({ snapshot }) => snapshot.context.freeze);
    const wanted = all.filter((active) => ticket === undefined || active.ticket.id === ticket);
    const unjudged = reports.filter((report) => !wanted.some((active) => active.ticket.id === report.ticket.id));
    const skipped = unjudged.map(
      (report) => `${report.ticket.id} has no frozen tests that can be read, so none of its own was run.`,
    );
    const found = {
      head,
      fork,
      reports,
      remarks: [...remarks, ...wanted.flatMap((active) => specFaultsOf(copy, active))],
    };
    if (wanted.length === 0) {
      const notChecked =
        ids.length === 0
          ? [
              'No ticket was worked on this branch, so no test was run. For one that is merged, name an earlier commit with --base.',
            ]
          : skipped;
      return { ...found, holds: [], waived: [], ran: [], notChecked };
    }
    return withCleanCopy(host.ws, fork, async (baseCopy) => {
      const settings = (await readObjects(copy, [`${base}:${CONFIG}`])).get(`${base}:${CONFIG}`);
      if (settings) writeAtomic(at(baseCopy, CONFIG), settings, { durable: false });
      const judgement = await judgeTickets(host, [copy, baseCopy], all, wanted, reports, withReach);
      return { ...found, ...judgement, notChecked: [...skipped, ...judgement.notChecked] };
    });
  }).finally(() => host.progress?.([]));
}

const section = (title: string, items: readonly string[]): string | false =>
  items.length > 0 && `**${title}**\n\n${bullets(items, 100)}`;

/** A test's own words are quoted line by line, so that none can pass for a command to the CI runner. */
function holdAsMarkdown(hold: TestHold): string {
  const [first = '', ...rest] = splitLines(printable(describeTestHold(hold)));
  return joinLines(inline(first), ...rest.map((line) => `  > ${line}`));
}

/** What was run just now. The tickets' reports follow it. */
export function describeVerdict(verdict: CommitVerdict): string {
  const { head, fork, remarks, holds, waived, ran, notChecked } = verdict;
  const remarksAt = (level: Remark['level']): string[] =>
    remarks.filter((remark) => remark.level === level).map(({ text }) => inline(text, 1000));
  return joinBlocks(
    `## verify ${hasPassed(verdict) ? 'passed' : 'FAILED'}`,
    `Commit ${head.slice(0, 8)} against ${fork.slice(0, 8)}, in a clean copy.`,
    section('Failed', [...holds.map(holdAsMarkdown), ...remarksAt('error')]),
    section(
      'Run just now',
      [...ran, 'The rails, tickets, ledger and trust roots were compared with the base.'].map((line) => inline(line)),
    ),
    section('Found just now, and waived on the record', waived.map(holdAsMarkdown)),
    section(
      'Not checked just now',
      notChecked.map((line) => inline(line, 1000)),
    ),
    section('To review', remarksAt('warning')),
  );
}
