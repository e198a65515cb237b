// Reading the ticket store, and which ticket is active.

import { dirname, join } from 'node:path';
import {
  AdlcError,
  at,
  byBytes,
  cachedBy,
  catching,
  didYouMean,
  isBadInput,
  isRecord,
  isText,
  type JsonObject,
  LEGACY_STORE,
  listDir,
  listNames,
  lstat,
  noteSwitch,
  POINTER,
  pretty,
  readJson,
  repoPath,
  requireJson,
  SHARDED_STORE,
  stampOf,
  typedPath,
  type Workspace,
  writeProtected,
} from '../repo/index.ts';
import { requireNoCycle, shardName, type Ticket, ticketHash, validateGraph, validateTicket } from './ticket.ts';

export const STORE_MARKER = '.store.json';
export const ACTIVE_FORMAT = 'adlc-ticket-directory';
export const ARCHIVE_FORMAT = 'adlc-ticket-archive';
const TRANSACTIONS = '.adlc/ticket-transactions';

export interface Store {
  /** Relative to the root, unless it lies outside. */
  readonly path: string;
  readonly tickets: readonly Ticket[];
  /** A legacy file's whole content, which may hold more than tickets. */
  readonly envelope?: JsonObject;
}

export const isLegacy = (path: string): boolean => path.endsWith('.json');

function namedStores(ws: Workspace): string[] {
  const named = [ws.env.ADLC_TICKET_STORE, ws.env.ADLC_TICKETS].flatMap((path) =>
    path?.trim() ? [typedPath(ws, path)] : [],
  );
  return [...new Set(named)].map((path) => repoPath(ws.root, path) ?? path);
}

/** Every path that the store has or could take. */
export const storePaths = (ws: Workspace): string[] => [...namedStores(ws), LEGACY_STORE, SHARDED_STORE];

export const hasStore = (ws: Workspace): boolean => storePaths(ws).some((path) => lstat(at(ws, path)));

export function locateStore(ws: Workspace): string | undefined {
  const named = namedStores(ws);
  if (named.length > 1)
    throw new AdlcError(`ADLC_TICKET_STORE and ADLC_TICKETS name different stores (${named.join(', ')}). Unset one.`);
  const present = [LEGACY_STORE, SHARDED_STORE].filter((path) => lstat(at(ws, path)));
  if (named.length === 0 && present.length > 1) {
    throw new AdlcError(
      `AMBIGUOUS_STORE: both ${LEGACY_STORE} and ${SHARDED_STORE}/ exist. Keep one, or name it in ADLC_TICKET_STORE.`,
    );
  }
  return named[0] ?? present[0];
}

export function parseEnvelope(envelope: unknown, path: string): Store {
  if (!isRecord(envelope) || !Array.isArray(envelope.tickets))
    throw new AdlcError(`${path} must hold {"tickets": [...]}.`);
  return { path, envelope, tickets: envelope.tickets.map((ticket) => validateTicket(ticket, path)) };
}

function readShards(ws: Workspace, path: string, format: string): Store {
  const marker = readJson(join(at(ws, path), STORE_MARKER), `${path}/${STORE_MARKER}`);
  if (!isRecord(marker) || marker.format !== format || marker.version !== 1) {
    throw new AdlcError(`${path}/${STORE_MARKER} must hold {"format":"${format}","version":1}.`);
  }
  const entries = listDir(at(ws, path)).filter(({ name }) => name !== STORE_MARKER && name !== '.DS_Store');
  const tickets = entries.map((entry) => {
    const shard = `${path}/${entry.name}`;
    if (!entry.isFile() || !entry.name.endsWith('.json'))
      throw new AdlcError(`${shard} is not a ticket. Move it out of ${path}/.`);
    const ticket = validateTicket(requireJson(at(ws, shard), shard), shard);
    if (entry.name !== shardName(ticket.id))
      throw new AdlcError(`${shard} holds ticket ${ticket.id}, so it must be named ${shardName(ticket.id)}.`);
    return ticket;
  });
  return { path, tickets: tickets.sort((a, b) => byBytes(a.id, b.id)) };
}

/** A store or an archive, with no check of its edges. */
export function readTickets(ws: Workspace, path: string, format: string): Store {
  if (!lstat(at(ws, path))) throw new AdlcError(`The ticket store ${path} does not exist.`);
  if ([at(ws, path), dirname(at(ws, path))].some((part) => lstat(part)?.isSymbolicLink())) {
    throw new AdlcError(`${path} and its folder must not be symlinks.`);
  }
  return isLegacy(path) ? parseEnvelope(requireJson(at(ws, path), path), path) : readShards(ws, path, format);
}

export function loadStore(ws: Workspace): Store {
  const path = locateStore(ws);
  if (path === undefined) throw new AdlcError('This repository has no ticket store. Run /adlc-init (or adlc-pi init).');
  const unfinished = listNames(at(ws, TRANSACTIONS)).find((name) => !name.startsWith('.'));
  if (unfinished)
    throw new AdlcError(
      `RECOVERY_REQUIRED: ${TRANSACTIONS}/${unfinished} is an unfinished write of the ADLC toolkit. Recover it there, or check the store and move it away.`,
    );
  const store = readTickets(ws, path, ACTIVE_FORMAT);
  validateGraph(store.tickets, path);
  return store;
}

/** For what speaks of every ticket, and so has no answer where some form a cycle. */
export function loadWholeStore(ws: Workspace): Store {
  const store = loadStore(ws);
  requireNoCycle(store.tickets, store.path);
  return store;
}

export function findTicket(store: Store, id: string): Ticket {
  const ticket = store.tickets.find((candidate) => candidate.id === id);
  if (ticket) return ticket;
  const ids = store.tickets.map((known) => known.id);
  throw new AdlcError(`Ticket ${id} is not in ${store.path}.${didYouMean(id, ids)}`);
}

/** Changes when a ticket is added, removed or replaced, or when the one named is edited in place. */
export function storeStamp(ws: Workspace, id: string): string {
  const stamps = storePaths(ws).map((path) => {
    const stamp = stampOf(at(ws, path));
    return stamp === '-' || isLegacy(path) ? stamp : stamp + stampOf(at(ws, `${path}/${shardName(id)}`));
  });
  return [...stamps, stampOf(at(ws, TRANSACTIONS))].join();
}

// Which ticket is active.

export interface Pointer {
  readonly id: string;
  /** The ticket's hash when it was activated. */
  readonly pin?: unknown;
}

export const readPointer: (ws: Workspace) => Pointer | undefined = cachedBy(
  (ws) => stampOf(at(ws, POINTER)),
  (ws) => {
    const value = readJson(at(ws, POINTER), POINTER);
    if (value === undefined) return undefined;
    const fields = isRecord(value) ? value : { id: value };
    const id = fields[['id', 'ticket', 'ticketId'].find((key) => key in fields) ?? 'id'];
    if (!isText(id)) throw new AdlcError(`${POINTER} names no ticket. It must hold {"id": "<ticket id>"}.`);
    return { id: id.trim(), pin: fields.ticketHash };
  },
);

export const ticketInEnv = (ws: Workspace): string | undefined => ws.env.ADLC_TICKET?.trim() || undefined;

export function activePointer(ws: Workspace): Pointer | undefined {
  const pointer = readPointer(ws);
  const named = ticketInEnv(ws);
  if (pointer && named && named !== pointer.id) {
    throw new AdlcError(
      `ACTIVE_TICKET_CONFLICT: ADLC_TICKET names ${named}, but ${POINTER} names ${pointer.id}. Drop one.`,
    );
  }
  if (!pointer && ws.misplaced && lstat(join(ws.misplaced, '..', POINTER))) {
    throw new AdlcError(
      `${ws.misplaced} names a ticket, but .adlc must be at the repository's root, ${ws.root}. Move it there.`,
    );
  }
  return pointer ?? (named ? { id: named } : undefined);
}

export function requireSwitchable(ws: Workspace, to: string | undefined): void {
  const named = ticketInEnv(ws);
  if (named && named !== to)
    throw new AdlcError(`ADLC_TICKET keeps ${named} active. Start again without it to change tickets.`);
}

export function pointAt(ws: Workspace, ticket: Ticket | undefined): void {
  // A damaged pointer names no ticket, and is replaced like any other.
  const from = catching(isBadInput, () => readPointer(ws))?.id;
  writeProtected(ws, POINTER, ticket && pretty({ id: ticket.id, ticketHash: ticketHash(ticket) }));
  // A ticket whose slice takes its turn is not put aside.
  noteSwitch(ws, ticket?.sliceOf === from ? undefined : from, ticket?.id);
}
