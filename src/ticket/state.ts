// Where a ticket stands, read from the pointer, the store, the settings and the ledger.

import { after, INITIAL, type LifecycleSnapshot } from '../../machines/snapshot.ts';
import type { TicketEvent } from '../../machines/vocabulary.ts';
import { positionStamp } from '../repo/commits.ts';
import { AdlcError, messageOf } from '../repo/errors.ts';
import { loadSettings } from '../repo/settings.ts';
import type { Workspace } from '../repo/workspace.ts';
import { allSteps, replay, type Step, stepsOf } from './history.ts';
import { type Ledger, readSoundLedger } from './ledger.ts';
import { findElsewhere } from './state-away.ts';
import { findTicket, hasStore, loadStore, type Store, storeStamp } from './store.ts';
import { withAllRails } from './stored-freeze.ts';
import { isCompleted, isHashOf, rejectMisspellings, type Ticket } from './ticket.ts';
import { requireNoCycle } from './tickets-graph.ts';
import { activePointer, type Pointer, ticketInEnv } from './tickets-pointer.ts';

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
  const replayed = replay(steps);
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
  const stampFor = ({ away }: TicketState): string => (away ? stamp + positionStamp(ws) : stamp);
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
