// Where a ticket stands, read from the pointer, the store, the settings and the ledger.

import { after, INITIAL, type LifecycleSnapshot } from '../../machines/snapshot.ts';
import type { TicketEvent } from '../../machines/vocabulary.ts';
import {
  AdlcError,
  askGit,
  at,
  catching,
  contentHash,
  isBadInput,
  keepDisplaced,
  loadSettings,
  lstat,
  messageOf,
  operationInProgress,
  positionStamp,
  readBytes,
  readText,
  screen,
  specPathOf,
  trimmedForHooks,
  type Workspace,
  writeProtected,
} from '../repo/index.ts';
import { allSteps, replay, type Step, stepsOf, trunkWith } from './history.ts';
import { entriesAt, type Ledger, readLedger, readSoundLedger } from './ledger.ts';
import {
  activePointer,
  findTicket,
  hasStore,
  loadStore,
  type Pointer,
  type Store,
  storePaths,
  storeStamp,
  ticketInEnv,
} from './store.ts';
import { withAllRails } from './stored-freeze.ts';
import { isCompleted, isHashOf, rejectMisspellings, requireNoCycle, type Ticket } from './ticket.ts';

// A ticket is away when the branch that is checked out lacks it, and another branch or the stash has it.

/** Only this many branches are searched, the latest first. */
const MAX_BRANCHES = 30;

/** Where the missing part is, in words. Nothing if the commit that is checked out has it: then its files were lost. */
export function findElsewhere(ws: Workspace, id: string, missing: 'ticket' | 'steps'): string | undefined {
  if (!ws.gitDir || operationInProgress(ws).onto) return undefined;
  const flags = ['--no-merged=HEAD', '--sort=-committerdate', `--count=${MAX_BRANCHES}`, '--format=%(refname)'];
  const refs = askGit(ws.root, ['for-each-ref', ...flags, 'refs/heads', 'refs/stash'])?.match(/.+/g) ?? [];
  if (refs.length === 0) return undefined;
  const quoted = JSON.stringify(id);
  const search = ['grep', '-qF', '-e', `"id": ${quoted}`, '-e', `"id":${quoted}`];
  const has = (ref: string): boolean =>
    missing === 'steps'
      ? entriesAt(ws, ref, id).length > 0
      : askGit(ws.root, [...search, ref, '--', ...storePaths(ws)]) !== undefined;
  const home = has('HEAD') ? undefined : refs.find((ref) => has(ref) || (ref === 'refs/stash' && has(`${ref}^3`)));
  return home && (home === 'refs/stash' ? 'in the stash' : `on the branch ${home.slice('refs/heads/'.length)}`);
}

export interface TicketState {
  readonly snapshot: LifecycleSnapshot;
  readonly ticket?: Ticket;
  readonly store?: Store;
  /** Empty for a ticket that was activated by hand and whose adoption is not yet on the record. */
  readonly steps: readonly Step[];
  /** The ticket was edited after the pointer was written. */
  readonly stalePin: boolean;
  /** The id of the active ticket, while another branch has it. */
  readonly away?: string;
}

export interface ActiveTicket extends TicketState {
  readonly ticket: Ticket;
  readonly store: Store;
}

export const STALE_PIN =
  'The ticket was edited after it was activated; the edited one is in force. /adlc-ticket <id> renews the pin.';

const INERT: TicketState = { snapshot: INITIAL, steps: [], stalePin: false };

/**
 * A ticket activated by hand has no ledger entry yet. It is treated as in P4, and the entry is written at its first
 * write, so that reading leaves no trace.
 */
const PENDING_ADOPTION: TicketEvent = {
  type: 'ticket.adopted',
  base: { commit: null, overlay: null, at: 0 },
  freeze: { globs: [], rails: {}, runner: {}, commit: null },
};

const MERGED: TicketEvent = { type: 'pull.merged' };

export const isActive = (state: TicketState): state is ActiveTicket => state.ticket !== undefined;

/** A ticket is active, and its write policy applies. */
export const isEnforced = (state: TicketState): state is ActiveTicket =>
  isActive(state) && state.snapshot.hasTag('enforcing');

export function ticketStateIn(
  ws: Workspace,
  store: Store,
  ledger: Ledger,
  id: string,
  pointer?: Pointer,
): ActiveTicket {
  const ticket = findTicket(store, id);
  requireNoCycle(store.tickets, store.path, id);
  const steps = withAllRails(ws, stepsOf(ledger, id));
  const recorded = replay(steps);
  const replayed = recorded.can(MERGED) && trunkWith(ws, steps) ? after(recorded, MERGED) : recorded;
  const isActivatedByHand = steps.length === 0 && pointer?.id === id;
  const snapshot = isCompleted(ticket)
    ? after(replayed, { type: 'ticket.closed' })
    : isActivatedByHand
      ? after(INITIAL, PENDING_ADOPTION)
      : replayed;
  const stalePin = pointer?.id === id && pointer.pin !== undefined && !isHashOf(ticket, pointer.pin);
  return { snapshot, ticket, store, steps, stalePin };
}

const memory = new WeakMap<Workspace, { stamp: string; ledger: Ledger; state: TicketState }>();

/** Only a ticket that the pointer file names can be away. One that ADLC_TICKET names is wanted here. */
function awayState(
  ws: Workspace,
  { id, pin }: Pointer,
  store: Store | undefined,
  ledger: Ledger,
): TicketState | undefined {
  const isListed = store?.tickets.some((ticket) => ticket.id === id);
  // A listed ticket with no pin was activated by hand, and starts here.
  if (ticketInEnv(ws) || (isListed && (pin === undefined || allSteps(ledger, id).length > 0))) return undefined;
  const place = findElsewhere(ws, id, isListed ? 'steps' : 'ticket');
  if (!place) return undefined;
  return { ...INERT, away: id, snapshot: after(INITIAL, { type: 'ticket.left', cause: `${id} is ${place}.` }) };
}

function load(ws: Workspace, id: string | undefined): TicketState {
  const pointer = activePointer(ws);
  const wanted = id ?? pointer?.id;
  if (wanted === undefined) return INERT;
  loadSettings(ws);
  const stamp = `${wanted}:${pointer?.id}:${pointer?.pin}:${storeStamp(ws, wanted)}`;
  const ledger = readSoundLedger(ws, wanted);
  const known = memory.get(ws);
  const stampFor = ({ away, snapshot }: TicketState): string =>
    away || snapshot.context.delivered ? stamp + positionStamp(ws) : stamp;
  if (known && known.stamp === stampFor(known.state) && known.ledger === ledger) return known.state;
  const store = hasStore(ws) ? loadStore(ws) : undefined;
  const state =
    (wanted === pointer?.id && awayState(ws, pointer, store, ledger)) ||
    ticketStateIn(ws, store ?? loadStore(ws), ledger, wanted, pointer);
  if (isActive(state)) rejectMisspellings(state.ticket, state.store.path);
  memory.set(ws, { stamp: stampFor(state), ledger, state });
  return state;
}

/** Never throws: a ticket that cannot be loaded is a state. The same object comes back until a file changes. */
export function loadTicketState(ws: Workspace, id?: string): TicketState {
  try {
    return load(ws, id);
  } catch (error) {
    return { ...INERT, snapshot: after(INITIAL, { type: 'ticket.broke', cause: messageOf(error) }) };
  }
}

/** Reads the whole store afresh, for the steps that act on it. */
export function requireTicket(ws: Workspace, id?: string): ActiveTicket {
  memory.delete(ws);
  const state = load(ws, id);
  if (isActive(state)) return state;
  if (state.away) throw new AdlcError(`${state.snapshot.context.cause} Go back there to go on with it.`);
  throw new AdlcError('No ticket is active. Start one with /adlc-ticket new <request>, or pick one with /adlc-ticket.');
}

export interface Spec {
  readonly path: string;
  readonly text: string;
  readonly hash: string;
}

export function readSpec(ws: Workspace, id: string): Spec | undefined {
  const path = specPathOf(id);
  const text = readText(at(ws, path), path);
  return text === undefined ? undefined : { path, text, hash: contentHash(Buffer.from(text)) };
}

/**
 * A spec freezes byte for byte, so a commit hook that trims white space must find nothing left to trim.
 * It is committed too, so a secret is taken out first. `recover` has the text as it was.
 */
export function trimSpec(ws: Workspace, id: string): void {
  const path = specPathOf(id);
  const stats = lstat(at(ws, path));
  const text = stats?.isFile() ? readBytes(at(ws, path))?.toString('latin1') : undefined;
  if (!stats || !text || text.includes('\0')) return;
  const screened = screen(text);
  if (screened !== text) keepDisplaced(ws, [path]);
  if (trimmedForHooks(screened) === text) return;
  writeProtected(ws, path, Buffer.from(trimmedForHooks(screened), 'latin1'), { mode: stats.mode & 0o777 });
}

/** The parent ticket's spec. Undefined unless this is a slice, and the parent has had a spec approved. */
export function parentSpec(
  ws: Workspace,
  { ticket, store }: ActiveTicket,
): { spec: Spec | undefined; isApproved: boolean } | undefined {
  const { sliceOf } = ticket;
  const parent =
    typeof sliceOf === 'string'
      ? catching(isBadInput, () => ticketStateIn(ws, store, readLedger(ws), sliceOf))
      : undefined;
  if (!parent?.snapshot.context.hadApproval) return undefined;
  const spec = catching(isBadInput, () => readSpec(ws, parent.ticket.id));
  return { spec, isApproved: spec?.hash === parent.snapshot.context.approvedSpec };
}

/** The spec that a ticket is built to: its own, or for a slice its parent's. */
export function governingSpec(ws: Workspace, active: ActiveTicket): Spec | undefined {
  const inherited = parentSpec(ws, active);
  return (
    catching(isBadInput, () => readSpec(ws, active.ticket.id)) ?? (inherited?.isApproved ? inherited.spec : undefined)
  );
}
