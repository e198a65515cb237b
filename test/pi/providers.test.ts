// Reviewers against each provider's wire format, and against what real models and providers get wrong.
import { expect, it } from 'vitest';
import { scratchFolder } from '../../scripts/harness/project.ts';
import {
  adopted,
  fails,
  finding,
  Pi,
  Project,
  passes,
  phase,
  REFUTED,
  reviewers,
  SHOUT,
  submits,
  UPHELD,
} from '../support.ts';

const ROLES = ['correctness', 'security', 'contract', 'diff', 'tests', 'verifier'];
const LONG = Array.from({ length: 1500 }, (_, n) => `export const value${n} = ${n}; // and a comment\n`).join('');
const READ_LONG = ['read', { path: 'lib/long.js' }];

/** Each role gives its replies in turn, and then finds nothing. */
async function inP5(models, replies, extension = '') {
  const project = adopted({ settings: { review: { dryRounds: 1, models } }, files: { 'lib/long.js': LONG } });
  const other = new Project(scratchFolder()).write({ 'other.js': `export default (pi) => { ${extension} };` });
  const pi = await Pi.start(project, { args: ['-e', other.path('other.js')] });
  await pi.turn(['write', { path: 'lib/shout.js', content: SHOUT }], ['adlc_advance', {}]);
  const inTurn = Object.entries(replies).map(([role, all]) => [role, Array.isArray(all) ? () => all.shift() : all]);
  pi.model.child = reviewers(Object.fromEntries(inTurn));
  const asked = (role) => pi.model.childRequests.filter(({ charter }) => charter === `adlc-prosecutor-${role}`);
  return { project, pi, asked };
}

it.each(['anthropic', 'responses', 'google'])(
  'a review in the %s format passes through the provider hooks, and loses nothing that is submitted',
  async (format) => {
    const hooks = `
      let responses = 0;
      const hide = (value) =>
        typeof value === 'string' ? value.replaceAll('toUpperCase', 'hidden')
        : Array.isArray(value) ? value.map(hide)
        : value?.constructor === Object ? Object.fromEntries(Object.entries(value).map(hide))
        : value;
      pi.on('before_provider_request', ({ payload }) => hide(payload));
      pi.on('after_provider_response', () => void responses++);
      pi.on('before_provider_headers', ({ headers }) => void (headers['x-responses'] = String(responses)));`;
    const twice = [finding(), finding({ title: 'Short name', severity: 'note', line_start: 9 })];
    const { project, pi, asked } = await inP5(
      Object.fromEntries(ROLES.map((role) => [role, `script-${format}/scripted`])),
      {
        correctness: [
          {
            say: 'Looking.',
            use: [
              ['read', { path: 'lib/shout.js' }],
              ['ls', {}],
            ],
          },
          { use: twice.map((each) => ['submit', { findings: [each] }]) },
        ],
        contract: [{ ...submits({ findings: [] }), stop: 'cut off' }],
        diff: ['It looks fine.'],
        tests: format === 'google' ? [{ stop: 'malformed' }] : [submits({ real: true })],
        verifier: [UPHELD],
      },
      hooks,
    );
    expect(fails(await pi.use('adlc_prosecute'))).toMatch(/F1 .* Null text throws[\s\S]*Short name/);
    expect([phase(project), ROLES.map((role) => asked(role).length)]).toEqual(['P4', [2, 1, 2, 2, 2, 1]]);
    for (const { text, isPaired } of pi.model.childRequests)
      expect([text.includes('toUpperCase'), text.includes('text.hidden()'), isPaired]).toEqual([false, true, true]);
    const [first, last] = [pi.model.childRequests[0], asked('verifier')[0]].map(
      ({ headers }) => headers['x-responses'],
    );
    // pi reports no successful response of Google's.
    expect(last - first).toBe(format === 'google' ? 0 : 9);
  },
);

it('a reviewer concludes within a small window, one that is not declared, or one that the provider denies', async () => {
  const virtual = `pi.registerVirtualModel({ provider: 'router', id: 'auto', name: 'Auto',
    route: (_, ctx) => ({ model: ctx.modelRegistry.find('script', 'thinker'), thinkingLevel: 'off' }) });`;
  const readsUntilTold = ({ text }) => (text.includes('Call submit now') ? undefined : READ_LONG);
  const { pi, asked } = await inP5(
    { security: 'script/thinker:high', contract: 'router/auto' },
    {
      security: readsUntilTold,
      contract: readsUntilTold,
      diff: [READ_LONG, { httpError: 400, say: 'prompt is too long' }],
      tests: ({ text }) => (text.includes('Call submit now') ? undefined : ['ls', {}]),
    },
    virtual,
  );
  passes(await pi.use('adlc_prosecute'));
  for (const role of ['security', 'contract'])
    expect([asked(role).length, asked(role).at(-1).body.length < 32_000 * 3]).toEqual([3, true]);
  expect(asked('diff').map(({ text }) => text.includes('value99 '))).toEqual([false, true, false]);
  expect([asked('tests').length, asked('security')[0].raw.reasoning_effort]).toEqual([58, 'high']);
});

it('a reviewer that is always cut off, or never concludes, ends, and what it had submitted is verified', async () => {
  const { pi, asked } = await inP5(
    { diff: 'script/thinker' },
    {
      tests: () => ({ ...submits({ findings: [] }), stop: 'cut off' }),
      diff: () => READ_LONG,
      security: [{ use: [['submit', { findings: [finding()] }], READ_LONG] }, { stop: 'refused' }],
      verifier: [REFUTED],
    },
  );
  pi.answers = [false];
  expect(fails(await pi.use('adlc_prosecute'))).toMatch(
    /security lens.*content_filter[\s\S]*diff lens.*went on reading[\s\S]*tests lens.*cut off/,
  );
  expect(['tests', 'diff', 'verifier'].map((role) => asked(role).length)).toEqual([3, 5, 1]);
});
