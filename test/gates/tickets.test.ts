import { createHash } from 'node:crypto';
import { expect, it } from 'vitest';
import { riskCategoryOf, riskOf } from '../../src/ticket/risk.ts';
import { loadTicketState } from '../../src/ticket/state.ts';
import { shardName, ticketHash } from '../../src/ticket/ticket.ts';
import { adopted, BASE, Project, ran, TICKET, workspace } from '../support.ts';

const sha = (text) => createHash('sha256').update(text).digest('hex');
const STORE = '.adlc/tickets.json';
const POINTER = '.adlc/current-ticket.json';
const store = (...tickets) => ({ [STORE]: { tickets } });
const project = adopted();
const load = (files, env) => {
  project.git('checkout', '--', '.');
  project.git('clean', '-fdq');
  return loadTicketState(workspace(project.write(files), env));
};

it('hashes a ticket in its canonical form, and names its shard', () => {
  expect(ticketHash({ title: 'é', id: 'A', extra: { b: 1, 10: 2, 2: 3 } })).toBe(
    sha('adlc:ticket:v1\0{"extra":{"2":3,"10":2,"b":1},"id":"A","title":"é"}'),
  );
  expect(shardName('Éa #7')).toBe(`ea-7--${sha('Éa #7')}.json`);
});

it.each([
  ['a BOM and CRLF', { [STORE]: `\uFEFF${JSON.stringify({ tickets: [TICKET] }, null, 1).replaceAll('\n', '\r\n')}` }],
  ['a bare string for a pointer', { [POINTER]: '" T1 "' }],
  ['the pointer’s older key', { [POINTER]: { ticketId: 'T1' } }],
  ['ADLC_TICKET alone', { [POINTER]: undefined }, { ADLC_TICKET: 'T1' }],
  [
    'a store named with backslashes',
    { [STORE]: undefined, 'plan/t.json': { tickets: [TICKET] } },
    { ADLC_TICKET_STORE: '.\\plan\\t.json' },
  ],
])('loads the same ticket from %s', (_, files, env) => {
  expect(load(files, env).ticket).toEqual(TICKET);
});

it.each([
  [store({ ...TICKET, rails: undefined, rail: ['rails/**'] }), /"rail". Did you mean "rails"/],
  [store({ ...TICKET, scope: undefined, Scope: ['lib/**'] }), /Did you mean "scope"/],
  [store({ ...TICKET, rails: 'rails/**' }), /"rails" to be a list/],
  [store({ ...TICKET, rails: ['rails/**, test/**'] }), /several globs in one string/],
  [store({ ...TICKET, scope: ['**', '!lib/**'] }), /cannot be empty or exclude/],
  [store(TICKET, TICKET), /two tickets have the id T1/],
  [store({ ...TICKET, edges: [{ to: 'T2' }] }, { id: 'T2', title: 'b', edges: [{ to: 'T1' }] }), /cycle among T1, T2/],
  [{ [STORE]: '{"tickets":[{"id":"T1","title":"a","rails":["a"],"rails":[]}]}' }, /the key "rails" twice/],
  [{ [STORE]: Buffer.from('\uFEFF{}', 'utf16le') }, /tickets.json is not UTF-8/],
  [{ [STORE]: `${'['.repeat(200)}${']'.repeat(200)}` }, /nests deeper than 100/],
  [{ '.adlc/tickets/.store.json': {} }, /AMBIGUOUS_STORE/],
  [{ [POINTER]: { id: 't1' } }, /Did you mean "T1"/],
  [{ [POINTER]: {} }, /names no ticket/],
  [{ '.adlc/config.json': { pi: { sandbx: true } } }, /Did you mean "sandbox"/],
  [{ '.adlc/config.json': { pi: { review: { maxRounds: '3' } } } }, /"pi.review.maxRounds" must be a whole number/],
  [{ '.adlc/manifest.jsonl': 'garbage\n' }, /manifest.jsonl line 1/],
])('locks, and names the cause: %#', (files, cause) => {
  const { snapshot } = load(files);
  expect(snapshot.hasTag('locked')).toBe(true);
  expect(snapshot.context.cause).toMatch(cause);
});

it('reports a stale pin without locking, and leaves unrelated fields alone', () => {
  const state = load({
    ...store({ ...TICKET, score: 3, mails: 'often' }),
    [POINTER]: { id: 'T1', ticketHash: 'old' },
  });
  expect([state.stalePin, state.snapshot.hasTag('builds')]).toEqual([true, true]);
});

it.each([
  ['sharded', {}],
  ['legacy', { [STORE]: { tickets: [], owner: 'kept' } }],
])('creates, updates, completes and archives in a %s store', (kind, files) => {
  const repo = Project.create({ ...BASE, ...files }).write({
    'in.json': { ...TICKET, 'x-custom': [1] },
    'loose.json': { rails: [] },
  });
  ran(repo, 'init');
  ran(repo, 'ticket create --input in.json');
  expect(ran(repo, 'ticket list --json')).toEqual([]);
  ran(repo, 'ticket create --input in.json --write');
  expect(ran(repo, 'ticket update T1 --input loose.json --write', 2)).toMatch(/removes the rail rails\/\*\*/);
  ran(repo, 'ticket update T1 --input loose.json --write --authorize');
  expect(ran(repo, 'ticket show T1 --json').ticket).toEqual({ ...TICKET, rails: [], 'x-custom': [1] });
  ran(repo, 'ticket complete T1 --write');
  ran(repo, 'ticket archive T1 --write');
  expect(ran(repo, 'ticket create --input in.json --write', 1)).toMatch(/exists already/);
  expect(ran(repo, 'gate-manifest show --json').entries.map(({ gate }) => gate)).toEqual([
    'ticket-update',
    'ticket-complete',
    'ticket-archive',
  ]);
  if (kind === 'legacy') expect(JSON.parse(repo.read(STORE))).toEqual({ tickets: [], owner: 'kept' });
});

it('rates risk from the ticket, and from a path', () => {
  expect(riskOf(TICKET)).toEqual({ tier: 'normal', signals: [] });
  expect(riskOf({ external: true, scope: ['.adlc/**'], category: 'contract' }).signals).toEqual([
    'external-system-effect',
    'mutates-manifest',
    'touches-trust-root',
    'high-risk-category:contract',
  ]);
  expect(
    ['api/oauth/wipe.sql', 'db/up.sql', '.circleci/config.yml', 'lib/oauth.js'].map(
      (path) => riskCategoryOf(path)?.tier,
    ),
  ).toEqual(['auth-trust-boundary', 'schema-migration', 'ci-cd-supply-chain', undefined]);
});
