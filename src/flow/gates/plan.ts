// P2: the plan, and the order in which slices and their parent take their turns.

import { ticketMeta } from '../../../machines/snapshot.ts';
import {
  escapeName,
  type Host,
  homeOf,
  ownWorkRecord,
  plural,
  readWorkRecord,
  takeCheckpoint,
  type Workspace,
  worktreeOf,
} from '../../repo/index.ts';
import { coldstartPrompt } from '../../review/index.ts';
import { captureBehaviorFor, takeFreeze } from '../../tests/index.ts';
import {
  type ActiveTicket,
  governingSpec,
  isCompleted,
  loadTicketState,
  pointAt,
  predecessorsOf,
  recordSteps,
  requireTicket,
  slicesOf,
  type Ticket,
  ticketInEnv,
  ticketLabel,
  waves,
} from '../../ticket/index.ts';
import { describeForecast, forecastMerges } from '../forecast.ts';
import { isMerged } from '../work/branch.ts';
import type { GateRun, PhaseGate } from './gate-run.ts';
import { holdOnGaps } from './spec.ts';
import { takeCensus } from './suite.ts';

// Under `adlc-pi work`, a ticket may be built on others that still await acceptance.

export const builtOn = (ws: Workspace): readonly string[] => ownWorkRecord(ws)?.builtOn ?? [];

/** Those of them that the person has yet to accept. A merged one has no record any more. */
export function unacceptedBases(ws: Workspace): string[] {
  return builtOn(ws).filter((id) => {
    const record = readWorkRecord(ws, id);
    if (!record) return false;
    const home = homeOf(ws, record);
    return !loadTicketState(worktreeOf(ws, record) ?? home, id).snapshot.context.accepted && !isMerged(home, id);
  });
}

const unfinished = (tickets: readonly Ticket[]): Ticket[] => tickets.filter((ticket) => !isCompleted(ticket));

function stillAwaited({ ws }: GateRun, tickets: readonly Ticket[]): Ticket[] {
  const built = builtOn(ws);
  return unfinished(tickets).filter(({ id }) => !built.includes(id));
}

/** Activates the first slice that can start, or the parent once none is left. */
export async function activateNextOf(host: Host, parentId: string): Promise<string> {
  const { ws } = host;
  if (ownWorkRecord(ws)) return 'The next `adlc-pi work` takes up the slices, and then their parent.';
  const { ticket: parent, store } = requireTicket(ws, parentId);
  const open = unfinished(slicesOf(parent, waves(store.tickets).flat()));
  const next =
    open.length === 0 ? parent : open.find((slice) => unfinished(predecessorsOf(slice, store.tickets)).length === 0);
  if (!next) return `The slices of ${escapeName(parent.id)} wait for other tickets.`;
  if (ticketInEnv(ws))
    return `Next is ${ticketLabel(next)}. ADLC_TICKET pins the active ticket, so start again with that id.`;
  pointAt(ws, next);
  let active = requireTicket(ws);
  if (active.snapshot.hasTag('waitsForPredecessors') && !active.snapshot.hasTag('paused')) {
    await captureBehaviorFor(host, next, 'before');
    await takeCensus(host, active);
    active = await recordSteps(ws, active, [{ type: 'gate.predecessorsDone', base: await takeCheckpoint(ws) }]);
  }
  return `Now active: ${ticketLabel(next)}, in ${ticketMeta(active.snapshot).pill}.`;
}

export const planGate: PhaseGate = async (run) => {
  const { ws, active } = run;
  const { ticket, store } = active;
  const slices = unfinished(slicesOf(ticket, store.tickets));
  await run.check('ticket graph', (check) => {
    check.note(slices.length > 0 ? plural(slices.length, 'slice') : 'no slices');
    const waitsFor = stillAwaited(run, predecessorsOf(ticket, store.tickets)).filter(
      (other) => !slices.includes(other),
    );
    for (const { id, title } of waitsFor) check.hold({ kind: 'predecessor-open', id, title });
  });
  const { gaps, notes } = await holdOnGaps(
    run,
    'coldstart',
    coldstartPrompt(ticket, governingSpec(ws, active)?.text, slices),
  );
  const forecast = await run.check('merge-forecast', async (check) => {
    const result = await forecastMerges(ws, slices.length > 0 ? slices : unfinished(store.tickets));
    check.note(describeForecast(result));
    return result;
  });
  return {
    event: { type: 'gate.planned', slices: slices.length, notes },
    result: { gate: 'plan', forecast },
    evidence: {
      coldstart: gaps && { gaps },
      forecast: { certifiedWidth: forecast.certifiedWidth, riskyPairs: forecast.risky.length },
    },
    afterwards: () => (slices.length > 0 ? activateNextOf(run.host, ticket.id) : ''),
  };
};

const checkDone = (
  run: GateRun,
  name: string,
  pick: (ticket: Ticket, all: ActiveTicket['store']['tickets']) => Ticket[],
): Promise<boolean> =>
  run.check(name, (check) => {
    const open = stillAwaited(run, pick(run.active.ticket, run.active.store.tickets));
    if (open.length > 0) check.hold({ kind: 'tickets-open', tickets: open.map(({ id, title }) => ({ id, title })) });
    return open.length === 0;
  });

export const predecessorsGate: PhaseGate = async (run) => {
  if (!(await checkDone(run, 'predecessors', predecessorsOf))) return undefined;
  const notice = await captureBehaviorFor(run.host, run.active.ticket, 'before');
  await takeCensus(run.host, run.active);
  const base = await takeCheckpoint(run.ws);
  return { event: { type: 'gate.predecessorsDone', base }, result: { gate: 'predecessors' }, afterwards: () => notice };
};

export const slicesGate: PhaseGate = async (run) => {
  if (!(await checkDone(run, 'slices', slicesOf))) return undefined;
  const freeze = await takeFreeze(run.ws, run.active.ticket);
  return { event: { type: 'gate.slicesDone', freeze }, result: { gate: 'slices' } };
};
