// `adlc-pi work`: the plan, the person's one yes, the live lines, and the table at the end.

import { AdlcError } from '../../src/base/errors.ts';
import { joinBlocks, joinLines, listFirst, oneLine, plural } from '../../src/base/text.ts';
import { setupCommandOf } from '../../src/runners/setup-command.ts';
import { tokenCount } from '../../src/state/spend.ts';
import { flag, repeatable, TICKET } from '../../src/verbs/parameters.ts';
import { type Call, type Reply, type Verbs, verdict } from '../../src/verbs/verb.ts';
import { type WorkRow, workRow } from '../../src/work/overview.ts';
import { type Job, planWork } from '../../src/work/plan.ts';
import { runAll } from '../../src/work/schedule.ts';
import { TicketRun } from '../../src/work/ticket-run.ts';
import { requirePerson } from '../../src/workspace/authority.ts';
import { type Host, undecided } from '../../src/workspace/host.ts';
import { sharedPath } from '../../src/workspace/shared-state.ts';
import { branchOf, readWorkRecord } from '../../src/workspace/work-records.ts';
import type { Workspace } from '../../src/workspace/workspace.ts';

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

const describePlan = (jobs: readonly Job[]): string =>
  table(
    jobs.map(({ ticket, route, phase, after, waitsFor, cause }) => [
      oneLine(ticket.id),
      [route, waitsFor ? `awaits ${waitsFor}` : phase && `from ${phase}`].filter(Boolean).join(', '),
      `${oneLine(ticket.title, 60)}${after.length > 0 ? ` (after ${listFirst(after, 3)})` : ''}`,
      cause && `Not taken: ${cause}`,
    ]),
  );

function rowOf(ws: Workspace, { job, snapshot }: TicketRun): WorkRow {
  const { id, title } = job.ticket;
  const row = workRow(ws, readWorkRecord(ws, id) ?? { id, title, path: '', checkout: '', builtOn: [], tokens: 0 });
  const { cause } = snapshot.context;
  return { ...row, cause, ...(cause && !row.waitsFor && { place: `${row.phase ?? ''} stopped`.trim() }) };
}

/** On a terminal each ticket has a live line. In a pipe, a line is added whenever a ticket's phase changes. */
function progressOf({ ws, progress }: Host, runs: readonly TicketRun[]): () => void {
  const shown = new Map<TicketRun, string>();
  const lastRows = new Map<TicketRun, WorkRow>();
  return () => {
    const begun = runs.filter(({ snapshot }) => !snapshot.matches('queued'));
    const rows = begun.map((run) => {
      const row = lastRows.get(run) ?? rowOf(ws, run);
      const isOver = run.snapshot.status === 'done';
      if (isOver) lastRows.set(run, row);
      return { run, row, isOver, place: (!isOver && run.doing) || row.place };
    });
    if (process.stderr.isTTY) {
      const visible = rows
        .toSorted((a, b) => Number(b.isOver) - Number(a.isOver))
        .slice(2 - (process.stderr.rows || 24));
      const lines = table(
        visible.map(({ row, place }) => [oneLine(row.id), tokenCount(row.tokens).padStart(6), place]),
      );
      const queued = runs.length - begun.length;
      return progress?.([
        ...lines.split('\n'),
        `${queued > 0 ? `${queued} more to start. ` : ''}Ctrl-C stops, and loses nothing.`,
      ]);
    }
    for (const { run, row, place } of rows) {
      const brief = place.split(' …')[0] ?? '';
      if (shown.get(run) !== brief) process.stderr.write(`${oneLine(row.id)}: ${oneLine(brief)}\n`);
      shown.set(run, brief);
    }
  };
}

function wholeNumber(call: Call, name: string): number | undefined {
  const value = call.number(name, 1);
  if (value === undefined || Number.isInteger(value)) return value;
  throw new AdlcError(`--${name} must be a whole number.`);
}

async function work(call: Call): Promise<Reply> {
  const { ws, host } = call;
  const [width = DEFAULT_JOBS, maxTokens] = [wholeNumber(call, 'jobs'), wholeNumber(call, 'max-tokens')];
  const jobs = await planWork(ws, call.list('ticket'));
  if (jobs.length === 0) return verdict(true, 'There is no open ticket.', { tickets: [] });
  if (call.has('list')) {
    const tickets = jobs.map(({ ticket: { id, title }, route, phase, after, cause = null }) => ({
      id,
      title,
      branch: branchOf(id),
      route,
      phase,
      after,
      cause,
    }));
    return verdict(true, describePlan(jobs), { tickets });
  }

  requirePerson(ws, 'start unattended work');
  const taken = jobs.filter(({ cause }) => !cause).length;
  const setup = setupCommandOf(ws);
  const terms = joinLines(
    `Each gets a worktree and a branch, ${width} at a time${setup ? `, set up with \`${oneLine(setup)}\`` : ''}.`,
    maxTokens ? `Each may use ${maxTokens} tokens.` : 'There is no budget; --max-tokens sets one for each ticket.',
  );
  const question = `Work on ${plural(taken, 'ticket')} by these routes?`;
  if (taken > 0 && !(await host.person?.confirm(question, joinBlocks(describePlan(jobs), terms))))
    throw new AdlcError(undecided(host, 'Nothing was started', 'work').text);

  const { signal } = host;
  const runs = jobs.map((job) => new TicketRun(ws, job, { maxTokens, signal }));
  const clock = setInterval(progressOf(host, runs), DRAW_EVERY_MS);
  await runAll(ws, runs, width, signal).finally(() => clearInterval(clock));
  host.progress?.([]);
  const rows = runs.map((run) => rowOf(ws, run));
  const text = joinBlocks(
    table(
      rows.map(({ id, place, tokens, cause }) => [
        oneLine(id),
        place,
        tokens > 0 ? `${tokenCount(tokens)} tokens` : '',
        cause,
      ]),
    ),
    rows.some(({ worktree }) => worktree) &&
      `\`adlc-pi status\` lists what waits, and opens each decision. The logs are in ${sharedPath(ws, 'work')}.`,
  );
  const tickets = rows.map(({ id, branch, phase, waiting, cause, tokens, worktree, log }) => ({
    id,
    branch,
    phase,
    waiting,
    cause,
    tokens,
    worktree,
    log,
  }));
  return verdict(
    rows.every(({ cause }) => !cause),
    text,
    { tickets },
  );
}

export const verbs: Verbs = {
  work: {
    summary: 'build the open tickets unattended, each in its own worktree; every decision waits for you',
    takes: [repeatable(TICKET), flag('jobs', 'n'), flag('max-tokens', 'n'), flag('list'), flag('yes')],
    run: work,
  },
};
