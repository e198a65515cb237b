// Changing the ticket store. Each change rereads the store under the writer's lock.

import { randomUUID } from 'node:crypto';
import { dirname } from 'node:path';
import {
  AdlcError,
  at,
  byBytes,
  catching,
  isBadInput,
  LEGACY_ARCHIVE,
  listFirst,
  listWorkRecords,
  lockOwner,
  lstat,
  pretty,
  SHARDED_ARCHIVE,
  SHARDED_STORE,
  screen,
  screenRecord,
  slugify,
  sortKeys,
  ulid,
  type Workspace,
  withLock,
  worktreeOf,
  writeProtected,
} from '../repo/index.ts';
import { append } from './append.ts';
import {
  ARCHIVE_FORMAT,
  findTicket,
  isLegacy,
  loadStore,
  pointAt,
  readPointer,
  readTickets,
  STORE_MARKER,
  type Store,
} from './store.ts';
import {
  bodyOf,
  isCompleted,
  loosenings,
  rejectMisspellings,
  rejectUnknownFields,
  requireNoCycle,
  shardName,
  storeHash,
  type Ticket,
  termsOf,
  ticketHash,
  validateGraph,
  validateTicket,
} from './ticket.ts';

const MAX_ID_WORDS_CHARS = 19;

/** At most 24 characters: words of the title, and a random end that keeps two branches from minting the same id. */
export function mintId(title: unknown): string {
  const slug = slugify(
    screen(String(title ?? ''))
      .normalize('NFKD')
      .replace(/\p{M}|['’]s\b|['’](?=t\b)|\b(the|an?) /giu, ''),
    MAX_ID_WORDS_CHARS + 1,
  );
  const words = slug.length > MAX_ID_WORDS_CHARS ? slug.replace(/-[^-]*$|.$/, '') : slug;
  return `${words || 'ticket'}-${ulid().slice(-4).toLowerCase()}`;
}

/** A whole id matches only itself. */
export function idsBeginning(typed: string, tickets: readonly Pick<Ticket, 'id'>[]): string[] {
  const ids = tickets.map(({ id }) => id);
  return ids.includes(typed) ? [typed] : ids.filter((id) => id.toLowerCase().startsWith(typed.toLowerCase()));
}

export function onlyMatch(typed: string, ids: readonly string[]): string | undefined {
  if (ids.length > 1) throw new AdlcError(`"${typed}" begins more than one ticket's id: ${listFirst(ids)}.`);
  return ids[0];
}

/** The id that a person means: the one typed, or the only one that begins so. Anything else is left for the caller to miss. */
export function completeId(ws: Workspace, typed: string): string {
  // A whole id is the usual case, and needs no reading of the store.
  if (lstat(at(ws, `${SHARDED_STORE}/${shardName(typed)}`))) return typed;
  const store = catching(isBadInput, () => loadStore(ws));
  if (!store || typed === '' || store.tickets.some(({ id }) => id === typed)) return typed;
  const matches = idsBeginning(typed, store.tickets);
  if (matches.length === 0 || loadArchive(ws, store).tickets.some(({ id }) => id === typed)) return typed;
  return onlyMatch(typed, matches) ?? typed;
}

export const toSortedJson = (value: unknown): string => pretty(sortKeys(value, byBytes));

export interface TicketChange {
  /** `shape` is the model's, and so is not recorded as an edit of the person's. */
  readonly operation: 'create' | 'update' | 'shape' | 'complete' | 'reopen' | 'archive';
  readonly ticket: Ticket;
  /** Other tickets that gain an edge to this one. */
  readonly predecessors?: readonly string[];
}

export interface Plan {
  readonly store: Store;
  readonly tickets: readonly Ticket[];
  /** The ways in which the change loosens the ticket. */
  readonly sensitive: readonly string[];
}

const archivePathOf = (store: Store): string => (isLegacy(store.path) ? LEGACY_ARCHIVE : SHARDED_ARCHIVE);

export function loadArchive(ws: Workspace, store: Store): Store {
  const path = archivePathOf(store);
  return lstat(at(ws, path)) ? readTickets(ws, path, ARCHIVE_FORMAT) : { path, tickets: [] };
}

export function ticketOrArchived(ws: Workspace, id: string, store: Store = loadStore(ws)): Ticket {
  const open = store.tickets.find((ticket) => ticket.id === id);
  if (open) return open;
  const tickets = [...store.tickets, ...loadArchive(ws, store).tickets];
  const { _adlcArchive: _, ...ticket } = findTicket({ ...store, tickets }, id);
  return ticket as Ticket;
}

/** Checks a change against the store as it is now, and writes nothing. */
export function planChange(ws: Workspace, { operation, ticket, predecessors = [] }: TicketChange): Plan {
  const store = loadStore(ws);
  rejectMisspellings(validateTicket(ticket, 'The new ticket'), 'The new ticket');
  const before = operation === 'create' ? undefined : findTicket(store, ticket.id);
  rejectUnknownFields(ticket, 'The new ticket', before);
  if (!before && [...store.tickets, ...loadArchive(ws, store).tickets].some(({ id }) => id === ticket.id)) {
    throw new AdlcError(`Ticket ${ticket.id} exists already, in the store or its archive.`);
  }
  for (const id of predecessors) findTicket(store, id);
  const tickets = (before ? store.tickets : [...store.tickets, ticket]).flatMap((other) => {
    if (other.id === ticket.id) return operation === 'archive' ? [] : [ticket];
    if (!predecessors.includes(other.id)) return [other];
    return [{ ...other, edges: [...(other.edges ?? []), { to: ticket.id }] }];
  });
  const source = `After this change, ${store.path}`;
  validateGraph(tickets, source);
  requireNoCycle(tickets, source, ticket.id);
  const flipsCompleted = before && operation === 'update' && isCompleted(before) !== isCompleted(ticket);
  const sensitive = before ? loosenings(termsOf(before), termsOf(ticket)) : [];
  if (flipsCompleted) sensitive.push('changes "completed"');
  return { store, tickets, sensitive };
}

function save(ws: Workspace, store: Store, tickets: readonly Ticket[]): void {
  if (isLegacy(store.path)) {
    writeProtected(ws, store.path, toSortedJson({ ...store.envelope, tickets }));
    return;
  }
  const options = { stageIn: dirname(at(ws, store.path)) };
  const known = new Set(store.tickets);
  const kept = new Set(tickets.map(({ id }) => id));
  // A new ticket is last in the list and is written first, so that a crash leaves no edge to a missing one.
  for (const ticket of tickets.filter((candidate) => !known.has(candidate)).reverse()) {
    writeProtected(ws, `${store.path}/${shardName(ticket.id)}`, toSortedJson(ticket), options);
  }
  for (const { id } of store.tickets)
    if (!kept.has(id)) writeProtected(ws, `${store.path}/${shardName(id)}`, undefined);
}

function addToArchive(ws: Workspace, store: Store, ticket: Ticket, reason: string): void {
  const archive = loadArchive(ws, store);
  if (!isLegacy(archive.path) && archive.tickets.length === 0) {
    writeProtected(ws, `${archive.path}/${STORE_MARKER}`, toSortedJson({ format: ARCHIVE_FORMAT, version: 1 }));
  }
  const _adlcArchive = {
    version: 1,
    archivedAt: new Date().toISOString(),
    reason,
    ticketHash: ticketHash(ticket),
    sourceStoreHash: storeHash(store.tickets),
    sourceRevision: ws.env.ADLC_REVISION ?? null,
  };
  save(ws, archive, [...archive.tickets.filter(({ id }) => id !== ticket.id), { ...ticket, _adlcArchive }]);
}

function withStoreLock<T>(ws: Workspace, operation: string, transactionId: string, action: () => T): T {
  const owner = { ...lockOwner(), command: `ticket ${operation}`, transactionId };
  return withLock(at(ws, '.adlc/tickets.lock'), action, { ownerFile: 'owner.json', owner });
}

export function applyChange(ws: Workspace, given: TicketChange, reason = 'archived'): Plan {
  const { operation } = given;
  const isWritten = operation === 'create' || operation === 'update';
  const change = isWritten ? { ...given, ticket: screenRecord(given.ticket) } : given;
  const { ticket } = change;
  const transactionId = randomUUID();
  const apply = (): Plan => {
    const plan = planChange(ws, change);
    if (operation !== 'create' && operation !== 'shape') {
      const revision = ws.env.ADLC_REVISION ?? null;
      const hashes = { ticketHash: ticketHash(ticket), storeHash: storeHash(plan.tickets) };
      const data = { operation, action: 'apply', transactionId, revision, ...hashes, bindingScope: 'ticket' };
      append(ws, [{ gate: `ticket-${operation}`, ticket: ticket.id, data }]);
    }
    if (operation === 'archive') addToArchive(ws, plan.store, ticket, reason);
    save(ws, plan.store, plan.tickets);
    const isActive = catching(isBadInput, () => readPointer(ws))?.id === ticket.id;
    if (isActive) pointAt(ws, operation === 'archive' || isCompleted(ticket) ? undefined : ticket);
    return plan;
  };
  return withStoreLock(ws, operation, transactionId, apply);
}

/** What someone asked for outside the store: an item of a list, or an issue. */
export interface OutsideRequest {
  /** Without it, the ticket's id is made from its title. */
  readonly id?: string;
  readonly title: string;
  readonly body: string;
  /** Names the request for good, such as an issue's URL. The ticket keeps it as `importedFrom`. */
  readonly source: string;
}

export interface Imported {
  readonly request: OutsideRequest;
  readonly ticket: Ticket;
  readonly isNew: boolean;
}

/** Makes a ticket of each request, unless the store or its archive has one from that source or with those very words. */
export function importRequests(ws: Workspace, requests: readonly OutsideRequest[], isDryRun = false): Imported[] {
  const run = (): Imported[] => {
    const store = loadStore(ws);
    const wordsOf = (title: string, body: string): string => JSON.stringify([title, body]);
    const known = new Map<unknown, Ticket>();
    const remember = (ticket: Ticket): unknown =>
      known
        .set(ticket.id, ticket)
        .set(ticket.importedFrom, ticket)
        .set(wordsOf(ticket.title, bodyOf(ticket)), ticket);
    [...loadArchive(ws, store).tickets, ...store.tickets].forEach(remember);
    const imported = screenRecord(requests).map((request): Imported => {
      const { id, title, body, source } = request;
      const old = id ? known.get(id) : (known.get(source) ?? known.get(wordsOf(title, body)));
      const ticket = old ?? validateTicket({ id: id ?? mintId(title), title, body, importedFrom: source }, source);
      remember(ticket);
      return { request, ticket, isNew: !old };
    });
    const tickets = [...store.tickets, ...imported.flatMap(({ ticket, isNew }) => (isNew ? ticket : []))];
    validateGraph(tickets, store.path);
    if (!isDryRun && tickets.length > store.tickets.length) save(ws, store, tickets);
    return imported;
  };
  return isDryRun ? run() : withStoreLock(ws, 'import', randomUUID(), run);
}

/** Where the ticket that the person names is worked on: in its own worktree if it has one, or else here. */
export function workspaceOfTicket(ws: Workspace, typed: string): Workspace {
  const records = listWorkRecords(ws);
  if (records.length === 0) return ws;
  const id = completeId(ws, typed);
  const exact = records.find((record) => record.id === id);
  if (exact || catching(isBadInput, () => loadStore(ws))?.tickets.some((ticket) => ticket.id === id))
    return worktreeOf(ws, exact) ?? ws;
  // A slice that a worker drafted is not in this checkout's store, so its id is completed from the records.
  const match = onlyMatch(id, idsBeginning(id, records));
  const record = records.find((each) => each.id === match);
  return worktreeOf(ws, record) ?? ws;
}
