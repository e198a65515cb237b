// Which tickets `work` takes, by which route, and in which order. It only reads.

import { type LifecycleSnapshot, phaseOf } from '../../../machines/snapshot.ts';
import {
  AdlcError,
  attempt,
  branchOf,
  CONFIG,
  catching,
  commitOf,
  didYouMean,
  isBadInput,
  listWorkRecords,
  type PullNote,
  rejectStraySettings,
  uncommitted,
  type Workspace,
  worktreeOf,
} from '../../repo/index.ts';
import {
  ACTIVE_FORMAT,
  allSteps,
  asOpen,
  describeCycle,
  entriesAt,
  idsBeginning,
  isCompleted,
  isLegacy,
  loadStore,
  loadTicketState,
  locateStore,
  onlyMatch,
  readSoundLedger,
  readTickets,
  rejectMisnamedFields,
  rejectMisspellings,
  type Store,
  shardName,
  slicesOf,
  stuckTickets,
  successorIds,
  type Ticket,
  type TicketState,
  ticketHash,
  validateGraph,
  waves,
} from '../../ticket/index.ts';
import { isLoose, SHAPE } from '../decisions/shaping.ts';
import { parseRoute } from '../decisions/triage.ts';
import { waitOf } from './overview.ts';
import { TrialRun } from './trial-run.ts';
import type { Claim } from './worktree.ts';

/** What a run does on the forge, under `--label` or `--pr`. */
export interface Errand {
  /** The ticket becomes a pull request where it would wait for its acceptance. */
  readonly delivers: boolean;
  /** As the plan found it. A new `key` is news on the forge. */
  readonly standing: {
    readonly isDue: boolean;
    readonly key?: string;
    readonly pull?: PullNote & { readonly head: string };
    readonly snapshot?: LifecycleSnapshot;
  };
  /** Throws if another driver has the ticket. */
  take(claim: Claim): Promise<void>;
  /** Takes up a reply, a review or a failing check. True if there was one. */
  hear(worktree: Workspace): Promise<boolean>;
  /** Pushes, and posts the pull request or what the ticket waits for. `fault` is why it stopped, if people should know. */
  report(fault: string | undefined): Promise<void>;
}

/** What the forge adds to a plan. */
export interface RemotePlan {
  /** The ref of the remote's trunk, and the tickets there. */
  readonly trunk: string;
  readonly onTrunk: readonly Ticket[];
  /** The tickets of the labelled issues. */
  readonly issues: readonly Ticket[];
  /** The checkout's own tickets start there too, where it has them. */
  readonly startsOnTrunk: boolean;
}

export interface Job {
  /** As its worker has it, which may have shaped it. */
  readonly ticket: Ticket;
  /** `SHAPE` while the model has yet to choose it. */
  readonly route: string;
  /** Null where it has not begun. */
  readonly phase: string | null;
  /** The open tickets that come before it. */
  readonly after: readonly string[];
  /** Those whose branches it holds already. They take in what has moved before it does. */
  readonly builtOn: readonly string[];
  /** Where its branch starts: the commit at planning time, the remote's trunk, or the parent's branch for a slice. */
  readonly start: string;
  /** What it waits for from the person, where it has been worked on already. */
  readonly waitsFor?: string;
  /** The jobs of one plan share it. */
  readonly trial: TrialRun;
  /** Why it cannot be taken. */
  readonly cause?: string;
  /** The checkout's store lacks it, so it is made on its own branch. */
  readonly isFromIssue?: boolean;
  readonly errand?: Errand;
}

/** The job as it stands once its model has shaped the ticket. Undefined for any other. */
export function shapedJob(job: Job, { ticket, snapshot }: TicketState): Job | undefined {
  const { route } = snapshot.context;
  return job.route === SHAPE && ticket && route ? { ...job, ticket, route, phase: phaseOf(snapshot) } : undefined;
}

/** Reads the store without checking edges, so that a dangling edge is reported per ticket instead of thrown. */
function readStore(ws: Workspace): { store: Store; fault?: string } {
  const { value, error } = attempt(() => loadStore(ws));
  if (value) return { store: value };
  const store = catching(isBadInput, () => readTickets(ws, locateStore(ws) ?? '', ACTIVE_FORMAT));
  if (store && attempt(() => validateGraph(store.tickets, store.path)).error === error) return { store, fault: error };
  throw new AdlcError(error);
}

/** Expands each typed id. A unique prefix is enough. */
function completeIds(typed: readonly string[], tickets: readonly Ticket[]): string[] {
  const ids = tickets.map(({ id }) => id);
  return typed.map((word) => {
    const only = onlyMatch(word, idsBeginning(word, tickets));
    if (only === undefined) throw new AdlcError(`There is no open ticket "${word}".${didYouMean(word, ids)}`);
    return only;
  });
}

/** With no ids, plans every open ticket. Naming a ticket includes its slices. */
export async function planWork(ws: Workspace, typed: readonly string[], remote?: RemotePlan): Promise<Job[]> {
  const head = commitOf(ws, 'HEAD');
  if (!head) throw new AdlcError('Work starts from a commit, and there is none here yet.');
  rejectStraySettings(ws);
  const { store, fault } = readStore(ws);
  const ledger = readSoundLedger(ws);
  const tickets = new Map(store.tickets.map((ticket) => [ticket.id, ticket]));
  const begun = new Map<string, { worktree: Workspace; state: TicketState; builtOn: readonly string[] }>();
  const fromIssues = new Set<string>();
  const addIssue = (ticket: Ticket): void => {
    if (tickets.has(ticket.id)) return;
    tickets.set(ticket.id, asOpen(ticket));
    fromIssues.add(ticket.id);
  };
  for (const record of listWorkRecords(ws)) {
    const worktree = worktreeOf(ws, record);
    if (!worktree) continue;
    const state = loadTicketState(worktree, record.id);
    begun.set(record.id, { worktree, state, builtOn: record.builtOn });
    if (record.isFromIssue && state.ticket) addIssue(state.ticket);
    // Slices that a worker drafted are only on their parent's branch.
    for (const slice of state.ticket && state.store ? slicesOf(state.ticket, state.store.tickets) : [])
      if (!tickets.has(slice.id)) tickets.set(slice.id, slice);
  }
  remote?.issues.forEach(addIssue);
  const onTrunk = new Map(remote?.onTrunk.map((ticket) => [ticket.id, ticket]));
  const known = [...tickets.values()];
  const stuck = fault ? known : stuckTickets(known);
  const stuckIds = new Set(stuck.map(({ id }) => id));
  const whyStuck = fault ?? describeCycle(stuck, store.path);
  const open = [...(fault ? [] : waves(known).flat()), ...stuck].filter(
    (ticket) => !isCompleted(ticket) && !isCompleted(onTrunk.get(ticket.id) ?? ticket),
  );
  const edges = open.flatMap((from) => successorIds(from).map((to) => ({ from: from.id, to })));
  const incoming = Map.groupBy(edges, ({ to }) => to);
  const dirty = new Set((await uncommitted(ws, head)).map(([path]) => path));

  const requireCommitted = ({ id }: Ticket): void => {
    const path = [CONFIG, isLegacy(store.path) ? store.path : `${store.path}/${shardName(id)}`].find((own) =>
      dirty.has(own),
    );
    const step = allSteps(ledger, id).at(-1)?.id;
    const lacksStep = step && !entriesAt(ws, head, id).some((entry) => entry.id === step);
    if (lacksStep)
      throw new AdlcError('It is under way in this checkout. To hand it over, commit its work and .adlc/.');
    if (path) throw new AdlcError(`${path === CONFIG ? CONFIG : 'The ticket'} is not committed. Commit .adlc/ first.`);
  };

  const startOf = (ticket: Ticket): string => {
    const there = remote?.startsOnTrunk && allSteps(ledger, ticket.id).length === 0 && onTrunk.get(ticket.id);
    return remote && (fromIssues.has(ticket.id) || (there && ticketHash(there) === ticketHash(ticket)))
      ? remote.trunk
      : head;
  };

  const trial = new TrialRun(ws);
  const jobOf = (ticket: Ticket): Job => {
    const { id, sliceOf } = ticket;
    const own = begun.get(id);
    const state =
      own?.state ?? (!stuckIds.has(id) && allSteps(ledger, id).length > 0 ? loadTicketState(ws, id) : undefined);
    const wanted = String(ticket.route ?? 'bounded');
    const taken = state?.snapshot.context.route;
    const { value: route, error } = attempt(() => {
      rejectMisspellings(ticket, store.path);
      if (!own?.state.steps.length && !fromIssues.has(id)) requireCommitted(ticket);
      if (taken) return taken;
      rejectMisnamedFields(ticket, store.path);
      const given = parseRoute(wanted);
      return state?.snapshot.hasTag('shapes') || isLoose(ws, ticket) ? SHAPE : given;
    });
    return {
      ticket: taken && own?.state.ticket ? own.state.ticket : ticket,
      route: route ?? taken ?? wanted,
      phase: state ? phaseOf(state.snapshot) : null,
      after: (incoming.get(id) ?? []).map(({ from }) => from),
      start: typeof sliceOf === 'string' && begun.has(sliceOf) ? branchOf(sliceOf) : startOf(ticket),
      builtOn: own?.builtOn ?? [],
      isFromIssue: fromIssues.has(id),
      waitsFor: own && waitOf(own.worktree, own.state)?.for,
      trial,
      cause: stuckIds.has(id) ? whyStuck : error,
    };
  };
  const named = new Set<unknown>(completeIds(typed, open));
  return open.filter(({ id, sliceOf }) => named.size === 0 || named.has(id) || named.has(sliceOf)).map(jobOf);
}
