// A deny record stops writes until a session whose context is too full has handed its work to a fresh one.
// This file decides from the records alone whether a session is denied.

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

export interface DenyFacts {
  readonly currentSessionId: string;
  readonly denyRecords: readonly DenyRecord[];
  readonly denyStoreUnavailable?: boolean;
  /** This conversation reached the handoff threshold, under this id or one that it was forked from. */
  readonly isDenier?: boolean;
  /** Its record could not be written. */
  readonly isUnrecorded?: boolean;
  readonly resumeAuth?: ResumeAuth;
  readonly bypassForSession?: Grant;
}

export const isSessionId = (id: unknown): id is string =>
  typeof id === 'string' && id !== '' && id === id.trim() && !/[/\\\0]|\.\./.test(id);

export const isBound = (record: DenyRecord): boolean => record.ticket_id !== null && record.content_hash !== null;

export function denyReasons(facts: DenyFacts): string[] {
  const { currentSessionId: self, denyRecords, resumeAuth: auth } = facts;
  if (!isSessionId(self)) return ['D0:invalid_session_id'];
  const grant = facts.bypassForSession?.sessionId === self ? facts.bypassForSession : undefined;
  const liftsAll = Boolean(grant?.unboundReason);
  const isDenier = facts.isDenier || denyRecords.some((record) => record.session_id === self);
  const fromRecords = denyRecords.flatMap((record) => {
    const { session_id: id, status } = record;
    if (status === 'consumed' || liftsAll) return [];
    if (status !== 'open') return [`D3:invalid_record:${id}`];
    const isResumed =
      auth?.verified &&
      id !== self &&
      auth.deny_session_id === id &&
      auth.ticket_id === record.ticket_id &&
      auth.content_hash === record.content_hash;
    return (isBound(record) ? grant || isResumed : grant && id === self) ? [] : [`D3:unauthorized_open:${id}`];
  });
  return [
    ...(facts.denyStoreUnavailable && !liftsAll ? ['D0:deny_store_unavailable'] : []),
    ...(facts.isUnrecorded ? ['D1:process_sticky'] : []),
    ...(isDenier && !grant ? ['D2:denier_session'] : []),
    ...fromRecords,
  ];
}
