import { expect, it } from 'vitest';
import { after, INITIAL } from '../../machines/snapshot.ts';
import { denyReasons, lifts } from '../../src/ticket/denies.ts';

it.each([
  ['handoff.denied handoff.resumed', 'ok'],
  ['handoff.denied context.degraded handoff.resumed', 'degraded'],
  ['context.degraded person.overrode handoff.denied handoff.resumed', 'overridden'],
  ['context.filled handoff.resumed', 'full'],
  ['context.filled person.overrode', 'full'],
  ['handoff.denied context.filled handoff.resumed', 'full'],
  ['person.granted', 'ok'],
  ['context.filled person.granted', 'granted'],
  ['context.filled person.granted grant.ended handoff.resumed', 'full'],
  ['handoff.denied person.granted grant.ended', 'denied'],
  ['handoff.denied person.granted context.degraded grant.ended handoff.resumed', 'degraded'],
])('after %s, the session is %s', (events, health) => {
  expect(after(INITIAL, ...events.split(' ').map((type) => ({ type }))).value.health).toBe(health);
});

const record = (session_id, status, isBound = false) => ({
  session_id,
  status,
  ticket_id: isBound ? 'T1' : null,
  content_hash: isBound ? 'hash' : null,
});
const auth = { verified: true, deny_session_id: 'other', ticket_id: 'T1', content_hash: 'hash' };
const GRANTS = { plain: { sessionId: 'me' }, unbound: { sessionId: 'me', unboundReason: 'why' } };

it.each([
  [{ records: [record('other', 'consumed')] }, '', 'plain unbound'],
  [{ records: [record('other', 'open', true)] }, 'D3', 'plain unbound'],
  [{ records: [record('other', 'open', true)], resumeAuth: auth }, '', 'plain unbound'],
  [{ records: [record('other', 'open', true)], resumeAuth: { ...auth, content_hash: 'old' } }, 'D3', 'plain unbound'],
  [{ records: [record('other', 'open')] }, 'D3', 'unbound'],
  [{ records: [record('other', 'invalid')] }, 'D3', 'unbound'],
  [{ records: [record('me', 'open')] }, 'D2 D3', 'plain unbound'],
  [{ records: [record('me', 'consumed')] }, 'D2', 'plain unbound'],
  [{ records: [record('me', 'invalid')], isFull: true }, 'D2 D1', ''],
  [{ isFull: true }, 'D2', 'plain unbound'],
  [{ isDamaged: true }, 'D0', 'unbound'],
  [{ session: '../me' }, 'D0', ''],
  [{ resumeAuth: { ...auth, verified: false } }, 'resume_auth_unverifiable', 'plain unbound'],
])('%j denies for "%s", and these grants lift it: "%s"', ({ records = [], isDamaged, ...facts }, codes, grants) => {
  const reasons = denyReasons({ session: 'me', store: { records, isDamaged }, ...facts });
  const lifting = Object.keys(GRANTS).filter((name) => reasons.every((reason) => lifts(GRANTS[name], reason)));
  expect([reasons.map(({ code }) => code.split(':')[0]).join(' '), lifting.join(' ')]).toEqual([codes, grants]);
});
