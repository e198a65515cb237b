import { expect, it, vi } from 'vitest';
import {
  adopted,
  bringTo,
  fails,
  finding,
  Pi,
  passes,
  phase,
  REFUTED,
  ran,
  reviewers,
  routed,
  SHOUT,
  submits,
  UPHELD,
} from '../support.ts';

const LENSES = ['contract', 'correctness', 'diff', 'security', 'tests'];
const recorded = (project) => project.read('.adlc/findings.jsonl')?.trim().split('\n').map(JSON.parse) ?? [];

async function inP5(answers = {}, review = {}, files = { 'lib/shout.js': SHOUT }) {
  const project = adopted({ settings: { review } });
  const pi = await Pi.start(project);
  pi.model.child = reviewers(answers);
  await pi.turn(
    { say: 'builder’s opinion', use: Object.entries(files).map(([path, content]) => ['write', { path, content }]) },
    ['adlc_advance', {}],
  );
  const asked = (role) => pi.model.childRequests.filter(({ charter }) => charter === `adlc-prosecutor-${role}`);
  const again = async () => (await pi.turn(['adlc_advance', {}], ['adlc_prosecute', {}]))[1];
  return { project, pi, asked, again, review: (input) => pi.use('adlc_prosecute', input) };
}

it('five fresh read-only lenses run at once, twice, and leave evidence that verifies', async () => {
  const { project, pi, asked, review } = await inP5();
  // No lens answers until all five of its round have asked.
  pi.model.child = () =>
    vi.waitUntil(() => pi.model.childRequests.length % 5 === 0, { timeout: 20_000, interval: 5 }).then(() => undefined);
  const usages = [];
  pi.on('record', ({ type, result }) => type === 'tool_execution_end' && usages.push(result.usage.input));
  passes(await review());
  expect(LENSES.map((lens) => asked(lens).length)).toEqual([2, 2, 2, 2, 2]);
  for (const { tools, text, charter } of pi.model.childRequests) {
    expect(tools.toSorted()).toEqual(['find', 'grep', 'ls', 'read', 'submit']);
    expect([
      text.includes(`+${SHOUT}`),
      text.includes('is loud'),
      text.includes('builder’s opinion'),
      text.includes('manifest.d'),
    ]).toEqual([true, true, false, false]);
    expect(text.match(/adlc-(prosecutor|gate)-\w+/g)).toEqual([charter]);
  }
  expect([phase(project), usages]).toEqual(['P6', [20_000]]);
  ran(project, 'run p5 --ticket T1');
});

it('a finding of two lenses is verified once, recorded once however often it recurs, and reaches the builder', async () => {
  const { project, pi, asked, review, again } = await inP5({
    diff: [finding()],
    security: [finding({ severity: 'critical' })],
    verifier: UPHELD,
  });
  expect(fails(await review())).toMatch(/F1 \[critical, security\] lib\/shout.js:1 Null text throws/);
  expect([asked('verifier').length, phase(project)]).toEqual([1, 'P4']);
  expect(project.cli('status').stdout).toMatch(/✗ verifiers +round 1: 1 of 1 survive/);
  expect(pi.widget).toMatch(/^✗ 1 finding survived verification\.$/m);
  fails(await again());
  expect(pi.model.last.text).toContain('F1 [critical');
  expect(recorded(project)).toMatchObject([{ category: 'security', severity: 'critical', desc: finding().pattern }]);
});

it.each([
  [[UPHELD, REFUTED, REFUTED], 'P6'],
  [[UPHELD, UPHELD, REFUTED], 'P4'],
])('three verifiers decide by majority: %#', async (votes, outcome) => {
  let turn = 0;
  const { project, review } = await inP5({ tests: [finding()], verifier: () => votes[turn++ % 3] }, { verifiers: 3 });
  await review();
  expect([phase(project), recorded(project).length]).toEqual([outcome, outcome === 'P4' ? 1 : 0]);
});

it('with no valid vote a finding survives, marked, and a secret in it is not stored', async () => {
  const { project, review } = await inP5({
    tests: [finding({ pattern: 'it uses password = hunter2hunter2' })],
    verifier: 'Maybe.',
  });
  expect(fails(await review())).toContain('unverified');
  expect(recorded(project).map(({ desc }) => desc)).toEqual(['Null text throws']);
});

it.each([
  [{ httpError: 503 }, 1],
  ['All fine, I think.', 3],
])('with retry off, a lens that gives %j holds the review after %i tries', async (reply, tries) => {
  const { project, asked, review } = await inP5({ contract: reply });
  expect(fails(await review())).toMatch(/the contract lens (failed|could not finish)/i);
  expect([phase(project), asked('contract').length]).toEqual(['P5', tries]);
});

it('a final message counts as an answer', async () => {
  passes(await (await inP5({ diff: '```json\n[]\n```' })).review());
});

it('the cap blocks the ticket, and a dismissal holds in later rounds even when the lines move', async () => {
  const answers = { diff: [finding()], verifier: UPHELD };
  const { project, pi, asked, review, again } = await inP5(answers, { maxRounds: 1 });
  await review();
  expect(project.status().waiting).toBe('blocked');
  await pi.slash('/adlc-dismiss F1 callers never pass null');
  expect(project.status()).toMatchObject({ phase: 'P4', waiting: null });
  answers.diff = [finding({ line_start: 7, line_end: 7 })];
  passes(await again());
  expect([asked('verifier').length, asked('diff').at(-1).text]).toEqual([
    1,
    expect.stringContaining('callers never pass null'),
  ]);
  await pi.slash('/adlc-accept', false);
  expect(pi.dialogs.at(-1).text).toMatch(/Finding dismissed: Null text throws.*callers never pass null/);
});

it('a lens on its own small model gets the change in parts, with nothing cut', async () => {
  const lines = Array.from({ length: 900 }, (_, n) => `// line ${n}`);
  const { asked, review } = await inP5(
    {},
    { dryRounds: 1, models: { security: 'script/small' } },
    { 'lib/big.js': `${lines.join('\n')}\n` },
  );
  passes(await review());
  expect([asked('diff').length, asked('security').length > 1, asked('security')[0].model]).toEqual([1, true, 'small']);
  expect(asked('security').flatMap(({ text }) => text.match(/(?<=^ *\d+ \+)\/\/ line \d+$/gm))).toEqual(lines);
});

it('an empty change is an error, which only an earlier base can widen', async () => {
  const project = adopted().write({ 'lib/early.js': '// committed first\n' }).commit('Early');
  const pi = await bringTo('P5', project, await Pi.start(project.write({ 'lib/shout.js': SHOUT }).commit('More')));
  expect(fails(await pi.use('adlc_prosecute', { base: 'HEAD' }))).toMatch(/nothing to review/);
  passes(await pi.use('adlc_prosecute', { base: 'HEAD~2' }));
  expect(pi.model.childRequests[0].text).toContain('committed first');
});

it('an abort ends a review whose model never answers', async () => {
  const { project, pi, asked, review } = await inP5({ tests: () => new Promise(() => {}) });
  const outcome = review();
  await vi.waitFor(() => expect(asked('tests')).toHaveLength(1), 20_000);
  expect(ran(project, 'status')).toMatch(/P5 gate is running[\s\S]*… tests lens/);
  await pi.request({ type: 'abort' });
  expect([fails(await outcome), phase(project)]).toEqual([expect.stringContaining('aborted'), 'P5']);
});

it('stopping with an unreviewed risky change names the file, once', async () => {
  const pi = await Pi.start(adopted());
  await pi.write('lib/plain.js', '');
  for (const content of ['1', '2']) await pi.write('lib/session/cookie.js', content);
  expect(pi.notices.filter((notice) => notice.includes('unreviewed'))).toEqual([
    expect.stringContaining('lib/session/cookie.js (auth-trust-boundary)'),
  ]);
});

it('a recurring finding holds P7 until it has a lesson, which reaches the next spec and its reviewers', async () => {
  const project = routed('bounded');
  for (const file of ['a.js', 'b.js'])
    ran(project, ['prosecute', '--record-finding', '--file', file, '--desc', 'Empty lists are indexed']);
  const pi = await bringTo('P6', project);
  expect(fails(await pi.use('adlc_gate', { gate: 'lesson-foundry', args: ['--write'] }))).toMatch(
    /does not take --write/,
  );
  await pi.slash('/adlc-accept');
  expect(fails(await pi.use('adlc_advance'))).toMatch(/No lesson for "Empty lists are indexed"/);
  await pi.turn(['adlc_gate', { gate: 'lesson-foundry', args: ['--write'] }], ['adlc_advance', {}]);
  expect(project.commit('Done').git('ls-files', '.adlc/findings.jsonl', '.adlc/lessons')).toBe(
    '.adlc/lessons/T1.interrogation-template.md',
  );
  await pi.use('adlc_ticket', { title: 'Next', body: 'x', scope: [], rails: [], route: 'substantial' });
  await pi.use('adlc_gate', { gate: 'premortem', args: ['NOTES.txt'] });
  for (const { text } of [pi.model.last, pi.model.childRequests.at(-1)])
    expect(text).toMatch(/recurred|Lessons from earlier/);
  expect(pi.model.last.text).toContain('Empty lists are indexed');
});

it('adlc_gate judges without a key, and records nothing', async () => {
  const project = adopted();
  const pi = await Pi.start(project);
  pi.model.child = reviewers({ parallax: submits({ gaps: [{ what: 'How loud?', why_blocking: 'caps or volume' }] }) });
  expect(fails(await pi.use('adlc_gate', { gate: 'parallax', args: ['--request', 'make it loud'] }))).toMatch(
    /Ambiguity 1.00[\s\S]*How loud/,
  );
  passes(await pi.use('adlc_gate', { gate: 'coldstart' }));
  for (const [gate, ...args] of [
    ['gate-manifest', 'record', 'p4-build'],
    ['coldstart', '--record-verdict', 'x'],
    ['hollow-test', '--test-cmd', 'true'],
    ['accept'],
  ])
    fails(await pi.use('adlc_gate', { gate, args }));
  expect(ran(project, 'gate-manifest show --json').entries).toEqual([]);
});

it('a dismissal sets aside one finding, not a worse one of the same name', async () => {
  const both = [finding({ severity: 'low' }), finding({ severity: 'critical', line_start: 40, line_end: 40 })];
  const { project, pi, review, again } = await inP5({ diff: both, verifier: UPHELD });
  await review();
  await pi.slash('/adlc-dismiss F1 harmless here');
  fails(await again());
  expect([project.status().findings.map(({ id, severity }) => `${id} ${severity}`), recorded(project).length]).toEqual([
    ['F2 critical'],
    2,
  ]);
});

it('a file that reviewers could not be shown is named', async () => {
  const { review } = await inP5({}, {}, { 'lib/a.ps1': Buffer.from('Write-Host hello', 'utf16le').toString() });
  expect(passes(await review())).toContain(
    'Not reviewed, being lock files, generated, large data, binary or not UTF-8: lib/a.ps1',
  );
});
