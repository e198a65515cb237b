// The sample project that most tests work on, and ways to bring its ticket to a phase.
import { expect } from 'vitest';
import { Pi } from '../scripts/harness/pi.ts';
import { Project } from '../scripts/harness/project.ts';
import { submits } from '../scripts/harness/scripted-model.ts';
import { openWorkspace } from '../src/repo/workspace.ts';

export { Pi, Project, submits };

const HEAD = "import assert from 'node:assert/strict';\nimport test from 'node:test';\n";
export const testFile = (imports, ...tests) => `${HEAD}${imports}\n${tests.join('\n')}\n`;

export const OLD_RAIL = 'rails/greet.test.js';
export const RAIL = 'rails/shout.test.js';
export const RAIL_TEXT = testFile(
  "import { shout } from '../lib/shout.js';",
  "test('shouts', () => assert.equal(shout('hi'), 'HI!'));",
);
export const SHOUT = 'export const shout = (text) => `${text.toUpperCase()}!`;\n';
export const SPEC = `# Shouting\n\n## Acceptance criteria\n\n- "hi" becomes "HI!", verified by ${RAIL}\n`;
export const TEST_COMMAND = 'node --test rails/*.test.js';
export const TICKET = {
  id: 'T1',
  title: 'Shout',
  body: 'shout(text) is loud.',
  scope: ['lib/**'],
  rails: ['rails/**'],
};

export const BASE = {
  '.gitignore': 'out/\n*.log\n',
  'package.json': { type: 'module', scripts: { test: TEST_COMMAND } },
  'NOTES.txt': 'notes\n',
  'lib/greet.js': "export const greet = () => 'hello';\n",
  [OLD_RAIL]: testFile(
    "import { greet } from '../lib/greet.js';",
    "test('greets', () => assert.equal(greet(), 'hello'));",
  ),
};

export const config = (settings = {}) => ({
  '.adlc/config.json': { version: 1, pi: { test: TEST_COMMAND, freshBuild: false, reachSeconds: 0, ...settings } },
});

/** T1 is active with no history, so it is adopted at P4. */
export const adopted = ({ ticket = {}, settings = {}, files = {} } = {}) =>
  Project.create({
    ...BASE,
    ...config(settings),
    '.adlc/tickets.json': { tickets: [{ ...TICKET, ...ticket }] },
    '.adlc/current-ticket.json': { id: 'T1' },
    ...files,
  });

/** Set up on main, with T1 created and routed on the branch `work`. */
export function routed(route, { ticket = {}, settings = {}, files = {} } = {}) {
  // With a test command already set, init does not run it.
  const project = Project.create({ ...BASE, ...config({ test: 'true' }), ...files });
  ran(project, 'init');
  project.write(config(settings)).commit('Set up').git('checkout', '-qb', 'work');
  project.write({ '.adlc/draft.json': { ...TICKET, ...ticket } });
  ran(project, 'ticket create --input .adlc/draft.json --write');
  ran(project, `triage ${route} --ticket T1 --yes`);
  return project;
}

export const workspace = (project, env = {}) => openWorkspace(project.dir, env);

/** Runs the program, and checks its exit code. */
export function ran(project, args, code = 0, env = {}) {
  const run = project.cli(args, env);
  expect(run.code, `${args}: ${run.text}`).toBe(code);
  return [args].flat().join(' ').includes('--json') && run.stdout ? JSON.parse(run.stdout) : run.text;
}

export function passes(outcome) {
  expect(outcome.isError, outcome.text).toBe(false);
  return outcome.text;
}

export function fails(outcome) {
  expect(outcome.isError, outcome.text).toBe(true);
  return outcome.text;
}

export const phase = (project, id = 'T1') => project.status(id).phase;

const STEPS = {
  P1: async (pi) => {
    await pi.turn(['write', { path: '.adlc/specs/T1.md', content: SPEC }], ['adlc_advance', {}]);
    await pi.slash('/adlc-approve-spec');
  },
  P3: (pi) => pi.turn(['write', { path: RAIL, content: RAIL_TEXT }], ['adlc_advance', {}]),
  P4: (pi) => pi.turn(['write', { path: 'lib/shout.js', content: SHOUT }], ['adlc_advance', {}]),
  P6: (pi) => pi.slash('/adlc-accept'),
};

export async function bringTo(target, project, given) {
  const pi = given ?? (await Pi.start(project));
  for (let now = phase(project); now !== target; ) {
    const outcomes = await (STEPS[now]?.(pi) ?? pi.turn(['adlc_advance', {}]));
    const next = phase(project);
    expect(next, JSON.stringify(outcomes)).not.toBe(now);
    now = next;
  }
  return pi;
}

/** P3 and P4 from the terminal alone. With no model, the person waives the rail audit. */
export function builtWithoutPi(options) {
  const project = routed('bounded', options).write({ [RAIL]: RAIL_TEXT });
  ran(project, 'next --yes');
  ran(project.write({ 'lib/shout.js': SHOUT }), 'next');
  return project;
}

export const finding = (more = {}) => ({
  severity: 'medium',
  file: 'lib/shout.js',
  line_start: 1,
  line_end: 1,
  title: 'Null text throws',
  body: 'shout(null) throws.',
  evidence: 'text.toUpperCase()',
  recommendation: 'Check it.',
  pattern: 'a missing value is dereferenced without a check',
  ...more,
});

/** Reviewers by the last word of their charter's name. */
export const reviewers = (answers) => (request) => {
  const answer = answers[request.charter.replace(/^adlc-(prosecutor|gate)-/, '')];
  return typeof answer === 'function'
    ? answer(request)
    : Array.isArray(answer)
      ? submits({ findings: answer })
      : answer;
};
export const UPHELD = submits({ real: true, reason: 'traced', repro: 'shout(null)' });
export const REFUTED = submits({ real: false, reason: 'never null', repro: '' });

export { lacks, PYTEST } from './tools.ts';

/** Made up, in the shape of a real token. */
export const TOKEN = `ghp_${'Made1Up2'.repeat(4)}Test`;
