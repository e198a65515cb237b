// Reading the two kinds of ticket store.

import { dirname, join } from 'node:path';
import { byBytes } from '../repo/base-hash.ts';
import { repoPath } from '../repo/base-paths.ts';
import { AdlcError } from '../repo/errors.ts';
import { listDir, listNames, lstat, readJson, requireJson, stampOf } from '../repo/files.ts';
import { at } from '../repo/git-repo.ts';
import { isRecord, type JsonObject } from '../repo/json.ts';
import { LEGACY_STORE, SHARDED_STORE } from '../repo/layout.ts';
import { typedPath } from '../repo/settings.ts';
import { didYouMean } from '../repo/text.ts';
import type { Workspace } from '../repo/workspace.ts';
import { shardName, type Ticket, validateTicket } from './ticket.ts';
import { requireNoCycle, validateGraph } from './tickets-graph.ts';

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
