// A deny record stops writes until a session whose context is too full has handed its work to a fresh one.
// The records are in .adlc/handoffs, in the ADLC toolkit's format.

import {
  at,
  attempt,
  byUnits,
  cachedBy,
  catching,
  DENY_SENTINEL,
  HANDOFFS,
  isBadInput,
  isRecord,
  isStrings,
  listNames,
  localPath,
  lstat,
  pretty,
  readJson,
  readLocal,
  readText,
  sha256,
  stampOf,
  type Workspace,
  writeLocal,
  writeProtected,
} from '../repo/index.ts';

export interface DenyRecord {
  readonly session_id: string;
  readonly ticket_id: string | null;
  readonly content_hash: string | null;
  /** Anything but `open` and `consumed` marks a record that is damaged or missing. */
  readonly status: string;
  readonly since?: string;
  readonly content_kind?: string;
  readonly [field: string]: unknown;
}

export interface ResumeAuth {
  readonly verified: boolean;
  readonly ticket_id: unknown;
  readonly content_hash: unknown;
  readonly deny_session_id: unknown;
}

export interface Grant {
  readonly sessionId: string;
  readonly unboundReason?: string;
}

export interface DenyStore {
  readonly records: readonly DenyRecord[];
  /** The list of denies is damaged, or every record is gone. */
  readonly isDamaged: boolean;
}

export interface DenyReason {
  /** The ADLC toolkit's name for it, which a refusal shows. */
  readonly code: string;
  readonly liftedBy: 'any grant' | 'an unbound grant' | 'no grant';
  /** It is tied to this session's id, so the work cannot be resumed in this session. */
  readonly isOwn?: boolean;
}

export interface DenyFacts {
  readonly session: string;
  /** This conversation reached the handoff band, under this id or one that it was forked from. */
  readonly isFull: boolean;
  readonly store: DenyStore;
  readonly resumeAuth?: ResumeAuth;
  readonly hasManifestKey: boolean;
}

export const isSessionId = (id: unknown): id is string =>
  typeof id === 'string' && id !== '' && id === id.trim() && !/[/\\\0]|\.\./.test(id);

export const isBound = (record: DenyRecord): boolean => record.ticket_id !== null && record.content_hash !== null;

function reasonsIn(record: DenyRecord, { session, isFull, resumeAuth: auth }: DenyFacts): DenyReason[] {
  const { session_id: id, status } = record;
  if (status === 'consumed') return [];
  if (status !== 'open')
    return isFull && id === session
      ? [{ code: 'D1:process_sticky', liftedBy: 'no grant' }]
      : [{ code: `D3:invalid_record:${id}`, liftedBy: 'an unbound grant' }];
  const isResumed =
    auth?.verified &&
    id !== session &&
    isBound(record) &&
    auth.deny_session_id === id &&
    auth.ticket_id === record.ticket_id &&
    auth.content_hash === record.content_hash;
  const liftedBy = isBound(record) || id === session ? 'any grant' : 'an unbound grant';
  return isResumed ? [] : [{ code: `D3:unauthorized_open:${id}`, liftedBy }];
}

export function denyReasons(facts: DenyFacts): DenyReason[] {
  const { session, store, resumeAuth } = facts;
  if (!isSessionId(session)) return [{ code: 'D0:invalid_session_id', liftedBy: 'no grant', isOwn: true }];
  const reasons: DenyReason[] = [];
  if (store.isDamaged) reasons.push({ code: 'D0:deny_store_unavailable', liftedBy: 'an unbound grant' });
  if (facts.isFull || store.records.some((record) => record.session_id === session))
    reasons.push({ code: 'D2:denier_session', liftedBy: 'any grant', isOwn: true });
  reasons.push(...store.records.flatMap((record) => reasonsIn(record, facts)));
  if (resumeAuth && !resumeAuth.verified) {
    const cause = facts.hasManifestKey ? 'bad_signature' : 'no_manifest_key';
    reasons.push({ code: `resume_auth_unverifiable:${cause}`, liftedBy: 'any grant', isOwn: true });
  }
  return reasons;
}

export const lifts = (grant: Grant, { liftedBy }: DenyReason): boolean =>
  liftedBy === 'any grant' || (liftedBy === 'an unbound grant' && Boolean(grant.unboundReason));

export const DENIES = `${HANDOFFS}/denies`;
/** The toolkit lists the ids of all records here. Its older versions used the second path. */
const SENTINELS = [DENY_SENTINEL, `${HANDOFFS}/.deny-store`];
/** Our list of the open denies. It is outside .adlc/, so a deny survives `git clean`. */
const LOCAL_LIST = 'denied.json';

export const denyPath = (session: string): string => `${DENIES}/${session}.json`;
export const capturePath = (session: string): string => `${HANDOFFS}/content/${session}.md`;

export const captureHash = (text: string): string =>
  sha256(text.replace(/\r\n?/g, '\n').replace(/(?<![ \t])[ \t]+$/gm, ''));

/** Reads the session ids that a sentinel file lists. Returns undefined when the file is damaged. */
function sentinelIds(ws: Workspace, path: string): string[] | undefined {
  const sessions: unknown = catching(isBadInput, () => {
    const text = readText(at(ws, path))?.trim() ?? '';
    return text === '' || text === '1' ? [] : JSON.parse(text)?.sessions;
  });
  return isStrings(sessions) ? sessions : undefined;
}

export function readDeny(ws: Workspace, session: string): DenyRecord {
  const record = isSessionId(session) ? catching(isBadInput, () => readJson(at(ws, denyPath(session)))) : undefined;
  const damaged = { session_id: session, ticket_id: null, content_hash: null, status: 'invalid' };
  if (!isRecord(record) || record.session_id !== session || !['open', 'consumed'].includes(String(record.status)))
    return damaged;
  const isCapture = record.content_kind === 'capture' && record.status === 'open';
  const hashNow = (): string | undefined =>
    catching(isBadInput, () => captureHash(readText(at(ws, capturePath(session))) ?? ''));
  if (isCapture && hashNow() !== record.content_hash) return damaged;
  return { ticket_id: null, content_hash: null, ...record } as DenyRecord;
}

const recordedIds = (ws: Workspace): string[] =>
  listNames(at(ws, DENIES)).flatMap((name) => /^([^.].*)\.json$/.exec(name)?.[1] ?? []);

function stampOfStore(ws: Workspace): string {
  const own = [stampOf(at(ws, DENY_SENTINEL)), stampOf(localPath(ws, LOCAL_LIST)), stampOf(at(ws, HANDOFFS))];
  const files = own[2] === '-' ? [] : recordedIds(ws).flatMap((id) => [denyPath(id), capturePath(id)]);
  return [...own, ...files.map((path) => stampOf(at(ws, path)))].join();
}

export const readDenyStore: (ws: Workspace) => DenyStore = cachedBy(stampOfStore, (ws) => {
  const recorded = recordedIds(ws);
  const sentinels = SENTINELS.filter((path) => lstat(at(ws, path))).map((path) => sentinelIds(ws, path));
  const ids = new Set([
    ...recorded,
    ...sentinels.flatMap((list) => list ?? []),
    ...(readLocal<string[]>(ws, LOCAL_LIST) ?? []),
  ]);
  return {
    records: [...ids].sort(byUnits).map((id) => readDeny(ws, id)),
    isDamaged: sentinels.includes(undefined) || (sentinels.length > 0 && recorded.length === 0),
  };
});

export const hasOpenDeny = ({ records, isDamaged }: DenyStore): boolean =>
  isDamaged || records.some(({ status }) => status !== 'consumed');

function noteLocally(ws: Workspace, session: string, isOpen: boolean): void {
  const others = (readLocal<string[]>(ws, LOCAL_LIST) ?? []).filter((id) => id !== session);
  writeLocal(ws, LOCAL_LIST, isOpen ? [...others, session] : others);
}

function writeSentinel(ws: Workspace, change: (ids: string[]) => string[]): void {
  const ids = new Set(change(SENTINELS.flatMap((path) => sentinelIds(ws, path) ?? [])));
  writeProtected(ws, DENY_SENTINEL, pretty({ schema: 1, sessions: [...ids].sort(byUnits) }));
  for (const older of SENTINELS.slice(1)) if (lstat(at(ws, older))) writeProtected(ws, older, undefined);
}

export function writeDeny(ws: Workspace, record: DenyRecord): void {
  const { session_id: id, status } = record;
  // This comes first, so that a deny whose record cannot be written still outlives the process.
  if (status === 'open') attempt(() => noteLocally(ws, id, true));
  writeProtected(ws, denyPath(id), pretty(record));
  writeSentinel(ws, (ids) => [...ids, id]);
  if (status !== 'open') noteLocally(ws, id, false);
}

export function forgetDeny(ws: Workspace, session: string): void {
  writeSentinel(ws, (ids) => ids.filter((id) => id !== session));
  noteLocally(ws, session, false);
}

export const newDeny = (session: string, ticket: string | null, host = 'local'): DenyRecord => ({
  session_id: session,
  ticket_id: ticket,
  content_hash: null,
  status: 'open',
  since: new Date().toISOString(),
  host,
  schema: 1,
});
