// Tickets from triage to done. The project's tests are shell scripts that print TAP, so a run costs milliseconds.

import { describe, expect, it } from 'vitest';
import { accept } from '../../src/flow/decisions/acceptance.ts';
import { dismiss, rollback } from '../../src/flow/next.ts';
import { Engine } from '../engine.ts';

const RUNNER = `n=0 code=0
for file in rails/*.sh; do
  n=$((n + 1))
  if sh "$file"; then echo "ok $n - $file > works"; else echo "not ok $n - $file > works"; code=1; fi
done
echo "1..$n"
exit $code
`;
const FILES = {
  'run.sh': RUNNER,
  'lib/greet.sh': 'echo hello\n',
  'rails/greet.sh': '[ "$(sh lib/greet.sh)" = hello ]\n',
};
const SPEC_PATH = '.adlc/specs/T1.md';
const SPEC = '# Shouting\n\n## Acceptance criteria\n\n- It prints "HI!", verified by rails/shout.sh\n';
const ALTERNATIVES = '\n## Alternatives\n\nA flag on greet.\n';
const RAIL = { 'rails/shout.sh': '[ "$(sh lib/shout.sh)" = "HI!" ]\n' };
const BUILD = { 'lib/shout.sh': 'echo HI!\n' };
const WORK = { P1: { [SPEC_PATH]: SPEC + ALTERNATIVES }, P3: RAIL, P4: BUILD };
const FINDING = {
  severity: 'high',
  file: 'lib/shout.sh',
  line_start: 1,
  line_end: 1,
  title: 'The text is fixed',
  body: 'It ignores its argument.',
  evidence: 'echo HI!',
  recommendation: 'Use the argument.',
  pattern: 'a constant stands in for an input',
};

/** Does each phase's work and agrees to everything. Returns the phases on the way. */
async function walk(engine, target) {
  const phases = [];
  while (engine.status.phase !== target) {
    const { phase, waiting } = engine.status;
    expect(phases.push(phase)).toBeLessThan(12);
    if (waiting) expect(await engine.next()).toBe(true);
    else await engine.passes(WORK[phase]);
  }
  return [...new Set(phases)].join(' ');
}

async function ticketIn(phase, route = 'bounded') {
  const ticket = { scope: ['lib/**'], rails: ['rails/**'] };
  const engine = await Engine.start(FILES, ticket, { route, settings: { test: 'sh run.sh' } });
  if (phase) await walk(engine, phase);
  return engine;
}

it.each([
  ['trivial', 'P4 P5 P6 P7'],
  ['bounded', 'P3 P4 P5 P6 P7'],
  ['substantial', 'P1 P2 P3 P4 P5 P6 P7'],
  ['architectural', 'P1 P2 P3 P4 P5 P6 P7'],
])('the %s route takes %s', async (route, phases) => {
  const engine = await ticketIn(undefined, route);
  expect(await walk(engine, 'done')).toBe(phases);
  expect(engine.status.waivers).toEqual([]);
});

describe('a gate holds', () => {
  it('a spec with a wish or no alternatives, and then waits for the person', async () => {
    const engine = await ticketIn('P1', 'architectural');
    expect(await engine.holds({ [SPEC_PATH]: `${SPEC}- It sounds good\n${ALTERNATIVES}` })).toContain('It sounds good');
    expect(await engine.holds({ [SPEC_PATH]: SPEC })).toMatch(/alternatives/i);
    await engine.passes(WORK.P1);
    await engine.holds();
    expect(engine.status).toMatchObject({ phase: 'P1', waiting: 'approval' });
  });

  it('a rail that is not red, a build that is not green and a rail that changed', async () => {
    const engine = await ticketIn('P3');
    await engine.holds({ 'rails/shout.sh': 'true\n' });
    await engine.passes(RAIL);
    expect(await engine.holds({ 'lib/shout.sh': 'echo hi\n' })).toContain('rails/shout.sh');
    expect(await engine.next()).toBe(false);
    expect(await engine.holds({ 'rails/shout.sh': 'true\n' })).toMatch(/frozen/);
    expect(engine.status).toMatchObject({ phase: 'P4', waivers: [] });
  });

  it('a stray until the person waives it, and the acceptance shows the waiver', async () => {
    const engine = await ticketIn('P4');
    expect(await engine.holds({ ...BUILD, 'stray.sh': 'true\n' })).toContain('stray.sh');
    expect(await engine.next()).toBe(true);
    expect(engine.status).toMatchObject({ phase: 'P5', waivers: [{ phase: 'P4' }] });
    expect(await engine.accepted()).toMatch(/waive[\s\S]*stray\.sh/i);
  });
});

it('a verified finding sends the ticket back to the build, until the person dismisses it', async () => {
  const engine = await ticketIn('P5');
  engine.answers = {
    'adlc-prosecutor-correctness': { findings: [FINDING] },
    'adlc-prosecutor-verifier': { real: true, reason: 'traced', repro: 'sh lib/shout.sh ho' },
  };
  expect(await engine.holds()).toContain(FINDING.title);
  expect(engine.status).toMatchObject({ phase: 'P4', findings: [{ id: 'F1', title: FINDING.title }] });
  expect((await dismiss(engine.host, { finding: 'F1', reason: 'It takes no argument.' })).ok).toBe(true);
  await walk(engine, 'P6');
  expect(engine.status.findings).toEqual([]);
});

it('a rejection sends the ticket back to the build, and the new code is reviewed again', async () => {
  const engine = await ticketIn('P6');
  expect((await accept(engine.host, { rejection: 'Use printf.' })).ok).toBe(true);
  expect(engine.status.phase).toBe('P4');
  await engine.passes({ 'lib/shout.sh': 'printf HI!\n' });
  expect(await walk(engine, 'P7')).toBe('P5 P6');
  expect(engine.prompts.at(-1)).toContain('printf HI!');
});

it('a rollback takes the files back too, and the ticket passes each gate again', async () => {
  const engine = await ticketIn('P5');
  expect((await rollback(engine.host, { phase: 'P3', files: true })).ok).toBe(true);
  expect([engine.project.read('lib/shout.sh'), engine.project.read('rails/shout.sh')]).toEqual([undefined, undefined]);
  expect(await walk(engine, 'P5')).toBe('P3 P4');
});
