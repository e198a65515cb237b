// Resume authorizations and bypass grants, and the keys that sign them.

import { randomBytes } from 'node:crypto';
import { linkSync, renameSync, unlinkSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import {
  at,
  attempt,
  canonical,
  catching,
  fileReceipt,
  HANDOFFS,
  hmac,
  isBadInput,
  isRecord,
  issueReceipts,
  isText,
  type JsonObject,
  lstat,
  pretty,
  readJson,
  readText,
  remove,
  signs,
  tempNameFor,
  type Workspace,
  writeAtomic,
  writeProtected,
} from '../../repo/index.ts';
import type { DenyRecord, Grant, ResumeAuth } from '../../ticket/index.ts';

const GRANT_LASTS_MS = 10 * 60_000;
const MAX_GRANT_BYTES = 4096;

const authPath = (session: string): string => `${HANDOFFS}/${session}.resume-auth.json`;
const grantPath = (session: string): string => `${HANDOFFS}/${session}.bypass-grant.json`;

const userKeyPath = ({ env }: Workspace): string =>
  join(env.XDG_STATE_HOME || join(env.HOME || homedir(), '.local', 'state'), 'adlc-pi', 'handoff.key');
const userKey = (ws: Workspace): string | undefined =>
  catching(isBadInput, () => readText(userKeyPath(ws))?.trim()) || undefined;

/** ADLC_MANIFEST_KEY, or else a per-user key that signs handoffs and nothing else. */
function signingKey(ws: Workspace): string {
  const known = ws.key ?? userKey(ws);
  if (known) return known;
  const [key, temp] = [randomBytes(32).toString('hex'), tempNameFor(userKeyPath(ws))];
  writeAtomic(temp, `${key}\n`, { mode: 0o600 });
  // Of two processes that make a key at once, the first wins and both use it.
  if (attempt(() => linkSync(temp, userKeyPath(ws))).error && !userKey(ws)) renameSync(temp, userKeyPath(ws));
  remove(temp);
  return userKey(ws) ?? key;
}

const isSigned = (ws: Workspace, text: string, sig: unknown): boolean =>
  [ws.key, userKey(ws)].some((key) => key && signs(key, text, sig));

export function resumeText(auth: JsonObject): string {
  const { schema, ticket_id, content_hash, deny_session_id, consumer_session_id } = auth;
  return canonical({ schema, ticket_id, content_hash, deny_session_id, consumer_session_id });
}

export const grantText = ({ schema, session_id, unbound_reason, written_at }: JsonObject): string =>
  canonical({ schema, session_id, unbound_reason, written_at });

export function writeResumeAuth(ws: Workspace, deny: DenyRecord, consumer: string): void {
  const auth = {
    schema: 1,
    ticket_id: deny.ticket_id,
    content_hash: deny.content_hash,
    deny_session_id: deny.session_id,
    consumer_session_id: consumer,
    written_at: new Date().toISOString(),
  };
  writeProtected(ws, authPath(consumer), pretty({ ...auth, sig: hmac(signingKey(ws), resumeText(auth)) }));
}

export function readResumeAuth(ws: Workspace, session: string): ResumeAuth | undefined {
  if (!lstat(at(ws, authPath(session)))) return undefined;
  const read = catching(isBadInput, () => readJson(at(ws, authPath(session))));
  const auth = isRecord(read) ? read : {};
  const verified =
    auth.schema === 1 && auth.consumer_session_id === session && isSigned(ws, resumeText(auth), auth.sig);
  const { ticket_id, content_hash, deny_session_id } = auth;
  return { verified, ticket_id, content_hash, deny_session_id };
}

export function writeGrant(ws: Workspace, { sessionId, unboundReason }: Grant): void {
  const grant = {
    schema: 2,
    session_id: sessionId,
    unbound_reason: unboundReason ?? null,
    written_at: new Date().toISOString(),
  };
  writeProtected(ws, grantPath(sessionId), pretty({ ...grant, sig: hmac(signingKey(ws), grantText(grant)) }));
}

export function readGrant(ws: Workspace, session: string, now: number = Date.now()): Grant | undefined {
  const path = at(ws, grantPath(session));
  const isSmall = (lstat(path)?.size ?? 0) <= MAX_GRANT_BYTES;
  const grant = isSmall && catching(isBadInput, () => readJson(path));
  if (!isRecord(grant) || grant.schema !== 2 || grant.session_id !== session) return undefined;
  if (!isSigned(ws, grantText(grant), grant.sig)) return undefined;
  const age = now - Date.parse(String(grant.written_at));
  if (!(age >= -60_000 && age <= GRANT_LASTS_MS)) return undefined;
  return { sessionId: session, ...(isText(grant.unbound_reason) && { unboundReason: grant.unbound_reason }) };
}

/** Removes a grant. When several callers try at once, only one of them gets true. */
export function spendGrant(ws: Workspace, session: string): boolean {
  issueReceipts(ws, [fileReceipt(grantPath(session), undefined)]);
  return attempt(() => unlinkSync(at(ws, grantPath(session)))).error === undefined;
}
