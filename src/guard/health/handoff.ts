// The handoff operations, in the ADLC toolkit's records. Without `write`, each only says what it would do.

import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import {
  AdlcError,
  at,
  canonical,
  catching,
  GateRefusal,
  HANDOFFS,
  isAlive,
  isBadInput,
  isRecord,
  type JsonObject,
  lstat,
  messageOf,
  pretty,
  readJson,
  remove,
  sha256,
  type Workspace,
  withLock,
  writeProtected,
} from '../../repo/index.ts';
import {
  append,
  type DenyRecord,
  denyPath,
  type Grant,
  isBound,
  isSessionId,
  newDeny,
  readDeny,
  writeDeny,
} from '../../ticket/index.ts';
import { writeGrant, writeResumeAuth } from './signed.ts';

export interface HandoffOperation {
  readonly ws: Workspace;
  readonly session: string;
  readonly write: boolean;
  /** When this is given, a failure to write the ledger entry is passed to it, and the operation goes on. */
  readonly onUnrecorded?: (problem: string) => void;
}

export interface HandoffBinding {
  readonly ticket?: string;
  readonly host?: string;
  readonly contentHash?: string;
  readonly contentKind?: 'capture';
}

const finalPath = (session: string): string => `${HANDOFFS}/finals/${session}.json`;
const lockPath = (ws: Workspace, session: string): string => at(ws, `${HANDOFFS}/${session}.lock`);

export const defaultContentHash = ({ schema, session_id, ticket_id, host }: JsonObject): string =>
  sha256(canonical({ schema, session_id, ticket_id, host }));

export function requireSessionId(id: string | undefined, flag: string): string {
  if (isSessionId(id)) return id;
  throw new AdlcError(`${flag} needs a session id, with no padding, slash or "..".`);
}

function locked<T>({ ws, write }: HandoffOperation, session: string, action: () => T): T {
  const owner = {
    schema: 1,
    session_id: session,
    pid: process.pid,
    started_at: new Date().toISOString(),
    host: hostname(),
    nonce: randomBytes(8).toString('hex'),
  };
  return write ? withLock(lockPath(ws, session), action, { owner, patienceMs: 4000 }) : action();
}

/** Appends the operation's ledger entry. A dry run appends nothing and returns undefined. */
function record(
  operation: HandoffOperation,
  verb: string,
  ticket: string | undefined,
  data: JsonObject,
): JsonObject | undefined {
  const { ws, write, onUnrecorded } = operation;
  if (!write) return undefined;
  const gate = `context-handoff-${verb}`;
  try {
    return { gate, seq: append(ws, [{ gate, ticket, data }])[0]?.seq };
  } catch (error) {
    if (!onUnrecorded) throw new AdlcError(messageOf(error), { cause: error });
    onUnrecorded(messageOf(error));
    return { gate };
  }
}

function bindDeny(
  session: string,
  deny: DenyRecord,
  { ticket, host = 'local', contentHash, contentKind }: HandoffBinding,
): { final: JsonObject; deny: DenyRecord } {
  const head = {
    schema: 1,
    session_id: session,
    ticket_id: ticket ?? null,
    written_at: new Date().toISOString(),
    host,
  };
  const content = { content_hash: contentHash ?? defaultContentHash(head), content_kind: contentKind };
  return { final: { ...head, ...content }, deny: { ...deny, ticket_id: head.ticket_id, ...content } };
}

function save(ws: Workspace, { final, deny }: { final: JsonObject; deny: DenyRecord }): void {
  writeProtected(ws, finalPath(deny.session_id), pretty(final));
  writeDeny(ws, deny);
}

/** `reopens` is for the session's own handoff, which may follow an earlier one that was consumed. */
export function writeHandoff(operation: HandoffOperation, binding: HandoffBinding, reopens = false): JsonObject {
  const { ws, session, write } = operation;
  return locked(operation, session, () => {
    const old = readDeny(ws, session);
    const rebound = old.status === 'open';
    if (old.status === 'consumed' && !reopens) throw new AdlcError(`The deny of ${session} has been consumed already.`);
    if (rebound && old.ticket_id !== null && binding.ticket === undefined)
      throw new AdlcError(`The deny of ${session} is bound to ${old.ticket_id}. Pass --ticket.`);
    const next = bindDeny(session, rebound ? old : newDeny(session, null, binding.host), binding);
    const data = { session_id: session, content_hash: next.deny.content_hash, deny_reason: 'ok', rebound };
    const evidence = record(operation, 'write', binding.ticket, data);
    if (write) save(ws, next);
    return { final: next.final, deny: { ok: true, reason: 'ok', rebound }, evidence };
  });
}

export function repairHandoff(operation: HandoffOperation, binding: HandoffBinding): JsonObject {
  const { ws, session, write } = operation;
  return locked(operation, session, () => {
    const old = readDeny(ws, session);
    if (old.status !== 'open') {
      throw new AdlcError(
        `${denyPath(session)} is ${old.status === 'consumed' ? 'consumed' : 'missing or damaged'}, and repair binds an open deny. \`handoff write\` makes one.`,
      );
    }
    const next = bindDeny(session, old, binding);
    const data = { session_id: session, content_hash: binding.contentHash };
    const evidence = record(operation, 'repair', binding.ticket, data);
    if (write) save(ws, next);
    return { ...next, evidence };
  });
}

export function isResumable(ws: Workspace, deny: DenyRecord): boolean {
  const final = catching(isBadInput, () => readJson(at(ws, finalPath(deny.session_id))));
  return (
    deny.status === 'open' &&
    isBound(deny) &&
    isRecord(final) &&
    final.content_hash === deny.content_hash &&
    final.ticket_id === deny.ticket_id
  );
}

export function resumeHandoff(operation: HandoffOperation, denier: string): JsonObject {
  const { ws, session, write } = operation;
  if (session === denier)
    throw new GateRefusal('A session cannot resume its own deny. Name a fresh one with --session.');
  return locked(operation, denier, () => {
    const deny = readDeny(ws, denier);
    if (deny.status === 'consumed') throw new GateRefusal(`The deny of ${denier} was consumed by ${deny.consumed_by}.`);
    if (!isResumable(ws, deny)) {
      throw new AdlcError(
        `${denier} has no open deny that is bound to a final. First run: adlc-pi handoff write --session ${denier} --ticket <id> --write`,
      );
    }
    const { ticket_id, content_hash } = deny;
    const consumed = { ...deny, status: 'consumed', consumed_by: session, consumed_at: new Date().toISOString() };
    const parties = { deny_session_id: denier, consumer_session_id: session };
    const resumeAuth = { ticket_id, content_hash, ...parties, verified: write };
    if (!write) return { record: deny, resumeAuth, consumePersisted: false };
    const evidence = record(operation, 'resume', ticket_id ?? undefined, {
      consumer_session_id: session,
      deny_session_id: denier,
      content_hash,
      outcome: 'authorized',
    });
    writeResumeAuth(ws, deny, session);
    writeDeny(ws, consumed);
    return { record: consumed, resumeAuth, consumePersisted: true, evidence: { ...evidence, outcome: 'authorized' } };
  });
}

export function grantBypass(
  operation: HandoffOperation,
  unboundReason: string | undefined,
  ticket: string | undefined,
): JsonObject {
  const { ws, session, write } = operation;
  if (unboundReason !== undefined && (unboundReason.trim() === '' || unboundReason.length > 1000))
    throw new AdlcError('--unbound-reason needs a reason of at most 1000 characters.');
  const grant: Grant = { sessionId: session, ...(unboundReason !== undefined && { unboundReason }) };
  const isBoundGrant = unboundReason === undefined;
  const data = { session_id: session, unbound_reason: unboundReason ?? null, bound: isBoundGrant, grant };
  const evidence = record(operation, 'bypass', ticket, data);
  if (write) writeGrant(ws, grant);
  return { grant, bound: isBoundGrant, allowsUnboundRecord: !isBoundGrant, evidence };
}

export function unlockHandoff(
  { ws, session, write }: HandoffOperation,
  expected: { pid: number; started_at: string; host: string; nonce: string },
): JsonObject {
  const path = lockPath(ws, session);
  if (!lstat(path)) throw new GateRefusal(`${session} has no lock.`);
  const lock = readJson(path);
  const differing = Object.entries(expected).filter(([field, value]) => !isRecord(lock) || lock[field] !== value);
  if (differing.length > 0)
    throw new GateRefusal(`The lock has another ${differing.map(([field]) => field).join(', ')}.`);
  if (expected.host !== hostname())
    throw new GateRefusal(
      `The lock was taken on ${expected.host}, so only that host can tell whether its holder has ended.`,
    );
  if (isAlive(expected.pid)) throw new GateRefusal(`Process ${expected.pid} is still running.`);
  if (write) remove(path);
  return { lock, removed: write };
}
