// `adlc-pi work`: the plan, the person's one yes, the live lines, and the table at the end.

import { phaseOf, ticketMeta } from '../../machines/snapshot.ts';
import {
  clockTime,
  currentPlan,
  DEFAULT_MAX_COST,
  DEFAULT_MAX_TOKENS,
  type Job,
  Night,
  type NightOptions,
  parseUntil,
  runAll,
  SHAPE,
  stayAwake,
  TicketRun,
  Tracker,
  Watch,
  type WorkRow,
  workRow,
} from '../../src/flow/index.ts';
import { describeFence, fenceProblem } from '../../src/guard/index.ts';
import {
  AdlcError,
  blankRecord,
  branchOf,
  type Host,
  isCallInFlight,
  joinBlocks,
  joinLines,
  listFirst,
  listWorkRecords,
  oneLine,
  plural,
  readWorkRecord,
  requirePerson,
  sharedPath,
  undecided,
  type Workspace,
} from '../../src/repo/index.ts';
import { setupCommandOf } from '../../src/tests/index.ts';
import { describeSpent, dollars, tokenCount } from '../../src/ticket/index.ts';
import { type Call, flag, type Reply, repeatable, TICKET, type Verbs, verdict } from './verb.ts';

const DEFAULT_JOBS = 4;
const DRAW_EVERY_MS = 500;

/** The last cell of a row is a note, which gets a line of its own. */
function table(rows: readonly (readonly [string, string, string, note?: string | null])[]): string {
  const widest = (column: 0 | 1): number => rows.reduce((most, row) => Math.max(most, row[column].length), 0);
  const [first, second] = [widest(0), widest(1)];
  return rows
    .map(([a, b, c, note]) =>
      joinLines(`${a.padEnd(first)}  ${b.padEnd(second)}  ${c}`.trimEnd(), note && `    ${note}`),
    )
    .join('\n');
}

const isDue = ({ cause, errand }: Job): boolean => !cause && errand?.standing.isDue !== false;

const describePlan = (jobs: readonly Job[]): string =>
  table(
    jobs.map(({ ticket, route, phase, after, waitsFor, cause }) => [
      oneLine(ticket.id),
      [route, waitsFor ? `awaits ${waitsFor}` : phase && `from ${phase}`].filter(Boolean).join(', '),
      `${oneLine(ticket.title, 60)}${after.length > 0 ? ` (after ${listFirst(after, 3)})` : ''}`,
      cause && `Not taken: ${cause}`,
    ]),
  );

/** The record is newer than the run, since the person may have answered meanwhile. A run that left none speaks for itself. */
function rowOf(ws: Workspace, { job, snapshot, isOnRecord }: TicketRun): WorkRow {
  const { id, title } = job.ticket;
  const row = workRow(ws, readWorkRecord(ws, id) ?? blankRecord(id, title));
  const { cause } = snapshot.context;
  // Another machine has built it.
  const elsewhere = !row.worktree && job.errand?.standing.snapshot;
  if (elsewhere && !cause) return { ...row, phase: phaseOf(elsewhere), place: ticketMeta(elsewhere).pill };
  return isOnRecord || !cause ? row : { ...row, cause, place: `${row.phase ?? ''} stopped`.trim() };
}

const isOver = ({ snapshot }: TicketRun): boolean => snapshot.status === 'done';
const hasBegun = ({ snapshot }: TicketRun): boolean => !snapshot.matches('queued');
const placeOf = (run: TicketRun, row: WorkRow): string => (!isOver(run) && run.doing) || row.place;

/** One line for each ticket. On a screen that is too short, those that have ended make room. */
function liveLines(ws: Workspace, runs: readonly TicketRun[]): string[] {
  const begun = runs.filter(hasBegun);
  const room = Math.max(1, (process.stderr.rows || 24) - 2);
  const visible =
    begun.length > room ? begun.toSorted((a, b) => Number(isOver(b)) - Number(isOver(a))).slice(-room) : begun;
  const cells = visible.map((run) => {
    const row = rowOf(ws, run);
    return [
      oneLine(row.id),
      (row.cost ? dollars(row.cost) : tokenCount(row.tokens)).padStart(6),
      [placeOf(run, row), row.pull].filter(Boolean).join('  '),
    ] as const;
  });
  const queued = runs.flatMap((run) => (hasBegun(run) ? [] : run.job.ticket.id));
  const state =
    queued.length > 0
      ? `Waiting for a turn, or for a ticket that shares a file: ${listFirst(queued, 2)}. `
      : runs.every(isOver)
        ? 'Nothing is running. '
        : '';
  return [...table(cells).split('\n'), `${state}Ctrl-C stops, and loses nothing.`];
}

/** In a pipe, a line is added whenever a ticket's phase changes. */
function progressOf({ ws, progress }: Host, runs: readonly TicketRun[]): () => void {
  if (process.stderr.isTTY) return () => progress?.(liveLines(ws, runs));
  const shown = new WeakMap<TicketRun, string>();
  const finished = new WeakSet<TicketRun>();
  return () => {
    for (const run of runs.filter((each) => hasBegun(each) && !finished.has(each))) {
      const [place = ''] = placeOf(run, rowOf(ws, run)).split(' …');
      if (shown.get(run) !== place) process.stderr.write(`${oneLine(run.job.ticket.id)}: ${oneLine(place)}\n`);
      shown.set(run, place);
      if (isOver(run)) finished.add(run);
    }
  };
}

/** While no worker runs, or all wait for a provider, no file is read until a pause or the plan changes. */
function unlessPaused(runs: readonly TicketRun[], draw: () => void, watch?: Watch): () => void {
  let drawn = '';
  return () => {
    const active = runs.filter((run) => hasBegun(run) && !isOver(run));
    const pauses = active.every(({ pause }) => pause)
      ? [watch?.plans, runs.filter(isOver).length, ...active.map(({ pause }) => pause?.until)].join()
      : '';
    if (pauses === '' || pauses !== drawn) draw();
    drawn = pauses;
  };
}

function wholeNumber(call: Call, name: string): number | undefined {
  const value = call.number(name, 1);
  if (value === undefined || Number.isInteger(value)) return value;
  throw new AdlcError(`--${name} must be a whole number.`);
}

function limitsOf(call: Call): NightOptions {
  const until = call.has('until') ? parseUntil(call.required('until')) : undefined;
  return { maxCost: call.number('max-cost'), maxTokens: wholeNumber(call, 'max-tokens'), until };
}

/** What is left of the budgets of the tickets that are taken. */
function costOf(ws: Workspace, jobs: readonly Job[], { maxCost = DEFAULT_MAX_COST }: NightOptions): number {
  const spent = new Map(listWorkRecords(ws).map((record) => [record.id, workRow(ws, record).cost]));
  const left = ({ ticket }: Job): number => Math.max(0, maxCost - (spent.get(ticket.id) ?? 0));
  return jobs.reduce((sum, job) => sum + (isDue(job) ? left(job) : 0), 0);
}

function describeLimits(ws: Workspace, jobs: readonly Job[], limits: NightOptions): string {
  const { maxCost = DEFAULT_MAX_COST, maxTokens, until } = limits;
  const tokens = maxTokens
    ? ` and ${maxTokens} tokens`
    : ` (${tokenCount(DEFAULT_MAX_TOKENS)} tokens where pi knows no price)`;
  return joinLines(
    `Each may spend ${dollars(maxCost)}${tokens}, reviewers included.`,
    jobs.some(isDue) &&
      `At pi's prices these cost at most ${dollars(costOf(ws, jobs, limits))}, plus the replies under way when a budget runs out.`,
    until !== undefined && `The run ends at ${clockTime(until)}.`,
  );
}

async function work(call: Call): Promise<Reply> {
  const { ws, host } = call;
  const [width = DEFAULT_JOBS, limits] = [wholeNumber(call, 'jobs'), limitsOf(call)];
  const [watches, delivers] = [call.has('watch'), call.has('pr')];
  const label = call.has('label') ? call.required('label') : undefined;
  const warn = (text: string): void => {
    host.progress?.([]);
    process.stderr.write(`${oneLine(text, 800)}\n`);
  };
  const source = label || delivers ? await Tracker.open(ws, { label, delivers, watches, warn }) : undefined;
  const jobs = await currentPlan(ws, call.list('ticket'), { source, tidies: !call.has('list') && !isCallInFlight(ws) });
  if (jobs.length === 0 && !watches) return verdict(true, 'There is no open ticket.', { tickets: [] });
  if (call.has('list')) {
    const tickets = jobs.map(({ ticket: { id, title }, route, phase, after, cause = null, errand }) => ({
      id,
      title,
      branch: branchOf(id),
      route,
      phase,
      after,
      cause,
      due: cause === null && errand?.standing.isDue !== false,
      pull: errand?.standing.pull?.url ?? null,
    }));
    return verdict(
      true,
      joinBlocks(describePlan(jobs), joinLines(describeLimits(ws, jobs, limits), describeFence(ws))),
      {
        tickets,
        maxCost: costOf(ws, jobs, limits),
      },
    );
  }

  requirePerson(ws, 'start unattended work');
  const taken = jobs.filter(isDue).length;
  const setup = setupCommandOf(ws);
  const terms = joinLines(
    `Each ticket gets a worktree and a branch, ${width} at a time${setup ? `, set up with \`${oneLine(setup)}\`` : ''}.`,
    jobs.some(({ route }) => route === SHAPE) &&
      `${SHAPE}: the model chooses the scope, rails and route. You see them at acceptance.`,
    describeLimits(ws, jobs, limits),
    describeFence(ws),
    delivers && 'Each branch is pushed to origin, and becomes a pull request. Merging that accepts it.',
    source && 'Questions are posted on the issue, and whoever may write to the repository can answer there.',
    watches &&
      !call.has('ticket') &&
      `Each ticket that you commit meanwhile${label ? ', and each issue that gets the label,' : ''} is taken too, on the same terms.`,
  );
  const question =
    taken > 0 ? `Work on ${plural(taken, 'ticket')} by these routes?` : 'Nothing is due yet. Watch for tickets?';
  if ((taken > 0 || watches) && !(await host.person?.confirm(question, joinBlocks(describePlan(jobs), terms))))
    throw new AdlcError(undecided(host, 'Nothing was started', 'work').text);

  const night = new Night({ ...limits, signal: host.signal });
  const runs = jobs.map((job) => new TicketRun(ws, job, night));
  // With --yes, nobody has seen the plan.
  if (host.person?.via === '--yes' && fenceProblem(ws)) warn(describeFence(ws));
  if (source) source.signal = night.signal;
  const ids = call.has('ticket') || !watches ? jobs.map(({ ticket }) => ticket.id) : [];
  // Nobody is there to start a run on the forge again for a ticket's slices, so it goes on until nothing is due.
  const watch =
    watches || (source && taken > 0) ? new Watch(ws, night, runs, { ids, source, endsWhenIdle: !watches }) : undefined;
  const letSleep = watches ? stayAwake((why) => warn(`This machine is not kept awake: ${why}.`)) : undefined;
  const clock = setInterval(unlessPaused(runs, progressOf(host, runs), watch), DRAW_EVERY_MS);
  await runAll(ws, runs, width, watch?.arrivals(warn)).finally(() => {
    clearInterval(clock);
    letSleep?.();
  });
  host.progress?.([]);
  const rows = runs.map((run) => rowOf(ws, run));
  const text = joinBlocks(
    table(rows.map((row) => [oneLine(row.id), row.place, describeSpent(row), row.cause ?? row.pull])),
    rows.some(({ worktree }) => worktree) &&
      `\`adlc-pi status\` lists what waits, and opens each decision. The logs are in ${sharedPath(ws, 'work')}.`,
  );
  const tickets = rows.map(({ id, branch, phase, waiting, cause, tokens, cost = null, worktree, log, pull }) => ({
    id,
    branch,
    phase,
    waiting,
    cause,
    tokens,
    cost,
    worktree,
    log,
    pull,
  }));
  return verdict(
    rows.every(({ cause }) => !cause),
    text,
    { tickets },
  );
}

export const verbs: Verbs = {
  work: {
    summary:
      'build the open tickets unattended, each in its own worktree; every decision waits for you, here or on the forge',
    takes: [
      repeatable(TICKET),
      flag('jobs', 'n'),
      flag('max-cost', 'dollars'),
      flag('max-tokens', 'n'),
      flag('until', 'time'),
      flag('label', 'name'),
      flag('pr'),
      flag('watch'),
      flag('list'),
      flag('yes'),
    ],
    run: work,
  },
};
