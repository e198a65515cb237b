// The fixtures are ledgers that versions 0.1.0 and 0.2.0 wrote. Every later version must replay them, so never edit one.
import { cpSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { phaseOf } from '../../machines/snapshot.ts';
import { scratchFolder } from '../../scripts/harness/project.ts';
import { SEGMENTS } from '../../src/repo/layout.ts';
import { packagePath } from '../../src/repo/package.ts';
import { workspaceAt } from '../../src/repo/workspace.ts';
import { replay, stepsOf } from '../../src/ticket/history.ts';
import { readLedger, verifyLedger } from '../../src/ticket/ledger.ts';
import { migrateStep, STEP_FORMAT } from '../../src/ticket/migrations.ts';

const FIXTURES = packagePath('test', 'fixtures', 'format-1');
const CONTENT = expect.stringMatching(/^content:/);
const FROZEN = { freeze: { rails: { 'rails/shout.test.js': expect.any(String) } } };

const EXPECTED = {
  'substantial-p1': ['interrogate', 'P1', { route: 'substantial', lintedSpec: null }],
  'substantial-p1-approval': ['approval', 'P1', { lintedSpec: expect.any(String), approvedSpec: null }],
  'substantial-p2': ['decompose', 'P2', { approvedSpec: expect.any(String) }],
  'substantial-p3': ['rail', 'P3', { freeze: null }],
  'substantial-p4': ['build', 'P4', { ...FROZEN, green: null }],
  'substantial-p5': ['prosecute', 'P5', { green: CONTENT, reviewed: null }],
  'substantial-p6': ['integrate', 'P6', { reviewed: CONTENT, accepted: null }],
  'substantial-p7': ['distill', 'P7', { accepted: CONTENT }],
  'substantial-done': ['done', 'done', { accepted: CONTENT }],
  'rolled-back-p0': ['triage', 'P0', { freeze: null, block: null }],
  trivial: ['build', 'P4', { route: 'trivial' }],
  bounded: ['rail', 'P3', { route: 'bounded' }],
  architectural: ['interrogate', 'P1', { route: 'architectural' }],
  adopted: ['build', 'P4', { route: 'adopted' }],
  sliced: ['sliced', 'P2', { route: 'substantial' }],
  blocked: ['build', 'P4', { block: { reason: 'the rail is wrong' } }],
  // Four failed reviews with a cap of two, which only the two refusals between them made possible.
  'refusal-lifted-block': ['prosecute', 'P5', { block: null, failedReviews: 1, declined: { length: 2 } }],
  waived: ['build', 'P4', { ...FROZEN, waivers: [{ phase: 'P3' }] }],
};

it('every fixture is replayed', () => expect(readdirSync(FIXTURES).sort()).toEqual(Object.keys(EXPECTED).sort()));

it.each(Object.entries(EXPECTED))('the ledger %s verifies and replays', (name, [state, phase, context]) => {
  const ws = workspaceAt(scratchFolder(), {});
  cpSync(join(FIXTURES, name), join(ws.root, SEGMENTS), { recursive: true });
  expect(verifyLedger(ws)).toMatchObject({ valid: true, break: null });
  const snapshot = replay(stepsOf(readLedger(ws), 'T1'));
  expect([snapshot.value.ticket, phaseOf(snapshot), snapshot.context]).toMatchObject([state, phase, context]);
});

it('a freeze of format 1 loses the test command that it held', () => {
  const { event } = migrateStep({ format: 1, event: { type: 'gate.railsRed', freeze: { rails: {}, tests: 'x' } } });
  expect(event).toEqual({ type: 'gate.railsRed', freeze: { rails: {} } });
});

it.each([STEP_FORMAT + 1, 0, '1', undefined])('a step of format %j is refused', (format) => {
  expect(() => migrateStep({ ticket: 'T1', format })).toThrow('The history of T1 was written by a newer adlc-pi');
});
