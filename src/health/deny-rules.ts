// A deny record stops writes until a session whose context is too full has handed its work to a fresh one.
// The records are in .adlc/handoffs, in the ADLC toolkit's format.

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
