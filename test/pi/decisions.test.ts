import { execFile } from 'node:child_process';
import { promisify, stripVTControlCharacters } from 'node:util';
import { expect, it, vi } from 'vitest';
import { Dialog } from '../../extension/dialog.ts';
import { CLEAN_ENV } from '../../scripts/harness/project.ts';
import { ScriptedModel } from '../../scripts/harness/scripted-model.ts';
import { packagePath } from '../../src/repo/package.ts';
import { adopted, bringTo, OLD_RAIL, Pi, phase, RAIL, RAIL_TEXT, ran, routed, SHOUT, SPEC } from '../support.ts';

const PLAIN = { fg: (_, text) => text, bold: (text) => text };
const ADVANCE = ['adlc_advance', {}];
const write = (path, content) => ['write', { path, content }];

it('opens each decision by itself, and the model goes on after it', async () => {
  const project = routed('substantial');
  const pi = await Pi.start(project);
  pi.answers = [true, true];
  await pi.turn(
    write('.adlc/specs/T1.md', SPEC),
    ADVANCE,
    ADVANCE,
    write(RAIL, RAIL_TEXT),
    ADVANCE,
    write('lib/shout.js', SHOUT),
    ADVANCE,
    ['adlc_prosecute', {}],
    ADVANCE,
  );
  expect(pi.dialogs.map(({ options }) => options[0])).toEqual(['Approve', 'Accept']);
  expect(phase(project)).toBe('done');
});

it('starts the build in a fresh session when the gate came in a batch, and passes on a prompt that arrives meanwhile', async () => {
  const pi = await Pi.start(routed('bounded', { settings: { freshBuild: true } }));
  await pi.write(RAIL, RAIL_TEXT);
  const { sessionId } = await pi.state();
  await pi.turn({ use: [['bash', { command: 'echo old-session' }], ADVANCE] });
  await pi.request({ type: 'prompt', message: 'One more thing.', streamingBehavior: 'followUp' });
  await vi.waitFor(() => expect(pi.model.last.text).toMatch(/One more thing/), 20_000);
  await vi.waitFor(() => expect(pi.model.last.text).toMatch(/Build the active ticket/), 20_000);
  expect(pi.model.last.text).not.toContain('old-session');
  expect(pi.model.last.text).toContain(`P3 wrote: ${RAIL}`);
  expect((await pi.state()).sessionId).not.toBe(sessionId);
  expect([pi.dialogs, pi.errors]).toEqual([[], []]);
});

it('brings back a write that was undone for its marker, once the marker is allowed', async () => {
  const project = routed('bounded');
  const pi = await bringTo('P4', project);
  const marked = `// @ts-ignore\n${SHOUT}`;
  expect((await pi.write('lib/shout.js', marked)).text).toContain('adlc_propose');
  expect(project.read('lib/shout.js')).toBeUndefined();
  pi.answers = [true];
  await pi.use('adlc_propose', { reason: 'The types are wrong.', markers: ['@ts-ignore'] });
  expect(project.read('lib/shout.js')).toBe(marked);
  expect((await pi.use('adlc_advance')).isError).toBe(false);
});

it('settles a proposal before the later calls of its batch, and closes the files while a dismissed one waits', async () => {
  const project = routed('bounded');
  const pi = await bringTo('P4', project);
  const mended = `${RAIL_TEXT}// Mended.\n`;
  const batch = (scope, file) => ({
    use: [
      ['bash', { command: 'echo before' }],
      ['adlc_propose', { reason: 'Needed.', scope: [scope], files: [{ path: RAIL, content: mended }] }],
      write(file, 'text\n'),
    ],
  });
  pi.answers = [true];
  expect((await pi.turn(batch('docs/**', 'docs/a.md'))).map(({ isError }) => isError)).toEqual([false, false, false]);
  expect([project.read(RAIL), project.read('docs/a.md')]).toEqual([mended, 'text\n']);
  pi.answers = [false];
  await pi.turn(batch('notes/**', 'lib/shout.js'));
  expect(project.read('lib/shout.js')).toBeUndefined();
  expect([pi.pill, pi.widget]).toEqual([
    expect.stringContaining('P4 awaits your answer'),
    expect.stringContaining('/adlc-next'),
  ]);
  await pi.slash('/adlc-next', true);
  expect(pi.model.last.text).toContain('Added to the scope: notes/**');
  expect(pi.pill).toContain('P4 build');
});

it('leaves a proposal for its verb in print mode, on an adopted ticket too', async () => {
  const project = adopted();
  const model = new ScriptedModel();
  const env = { ...CLEAN_ENV, ...(await model.start()) };
  const mended = `${project.read(OLD_RAIL)}// Mended.\n`;
  model.script = [['adlc_propose', { reason: 'A note.', files: [{ path: OLD_RAIL, content: mended }] }]];
  const run = promisify(execFile)('pi', ['-e', packagePath(), '-p', 'go'], { cwd: project.dir, env });
  run.child.stdin.end();
  expect((await run.finally(() => model.stop())).stderr).toContain('adlc-pi proposal');
  expect(project.read(OLD_RAIL)).not.toBe(mended);
  ran(project, 'proposal --yes');
  expect(project.read(OLD_RAIL)).toBe(mended);
  ran(project, 'next');
});

it('/adlc-amend sets the model to draft a proposal', async () => {
  const pi = await bringTo('P4', routed('bounded'));
  await pi.slash('/adlc-amend two marks, not one');
  expect(pi.model.last.text).toMatch(/two marks, not one[\s\S]*adlc_propose/);
});

it('/adlc-amend reopens a done ticket with no question, and sets the model going', async () => {
  const project = routed('bounded');
  const pi = await bringTo('done', project);
  const asked = pi.dialogs.length;
  await pi.slash('/adlc-amend say what it does');
  expect([project.status().phase, pi.dialogs.length]).toEqual(['P4', asked]);
  expect(pi.model.last.text).toContain('say what it does');
});

it('cuts nothing off a long question', () => {
  const dialog = new Dialog(
    `${'word '.repeat(60)}end?`,
    ['Yes'],
    PLAIN,
    () => 24,
    () => {},
  );
  expect(dialog.render(80).join('\n')).toContain('end?');
});

it('indents the rest of a long line, so that it cannot pass for a line of a diff', () => {
  const dialog = new Dialog(
    `Allow?\n${'x'.repeat(76)} +forged\n- ${'word '.repeat(16)}end`,
    ['Yes'],
    PLAIN,
    () => 24,
    () => {},
  );
  expect(dialog.render(80).join('\n')).toMatch(/^ {2}\+forged[\s\S]*^ {3}word end/m);
});

it('follows the setting `models`, and goes back to the person’s own model', async () => {
  const pi = await Pi.start(routed('bounded', { settings: { models: { P3: 'script/small' } } }));
  await pi.turn('ok');
  expect(pi.model.last.model).toBe('small');
  await pi.turn(write(RAIL, RAIL_TEXT), ADVANCE);
  expect(pi.model.last.model).toBe('scripted');
});

it('keeps a long dialog’s answers in view at 80×24, and scrolls to its last line', () => {
  const body = Array.from({ length: 200 }, (_, index) => `line ${index} ${'word '.repeat(20)}`);
  const answers = [];
  const dialog = new Dialog(
    ['Accept?', ...body, 'the end'].join('\n'),
    ['Yes', 'No'],
    PLAIN,
    () => 24,
    (answer) => answers.push(answer),
  );
  const screen = () => dialog.render(80).map(stripVTControlCharacters);
  expect(screen()).toHaveLength(24);
  expect(screen().join('\n')).toMatch(/Accept\?[\s\S]*line 0 [\s\S]*→ Yes/);
  for (let page = 0; page < 30; page++) dialog.handleInput('\u001b[6~');
  expect(screen().join('\n')).toMatch(/Accept\?[\s\S]*the end[\s\S]*→ Yes/);
  expect(screen().filter((line) => line.length > 80)).toEqual([]);
  for (const key of ['\u001b[B', '\r', 'x', '\r']) dialog.handleInput(key);
  // The second Enter ended a message that was being typed.
  expect(answers).toEqual(['No']);
});
