// What an accepted proposal means for the rest of the ticket: its gates, its commit and CI.
import { spawnSync } from 'node:child_process';
import { chmodSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { CLEAN_ENV, PROGRAM } from '../../scripts/harness/project.ts';
import { accept } from '../../src/flow/decisions/acceptance.ts';
import { answerProposal, propose } from '../../src/flow/decisions/proposal.ts';
import { putAside } from '../../src/flow/decisions/tickets.ts';
import { draftTicket, triage } from '../../src/flow/decisions/triage.ts';
import { block, rollback } from '../../src/flow/next.ts';
import { requireTicket } from '../../src/ticket/state.ts';
import { Engine } from '../engine.ts';

const RAIL = 'tests/new.sh';
const FILES = {
  'run.sh': 'for t in tests/*.sh; do sh "$t" || exit 1; done\n',
  'tests/old.sh': 'true\n',
  'lib/a.txt': 'old\n',
};
const RED = 'grep -q new lib/a.txt\n';
const BUILD = { 'lib/a.txt': 'new\n' };
const SPEC = '.adlc/specs/T1.md';
const SPEC_TEXT = '# A\n\n## Acceptance criteria\n\n- It holds. Check: `sh run.sh`\n';

const start = (route = 'bounded', ticket = {}, files = FILES) =>
  Engine.start(
    files,
    { scope: ['lib/**'], rails: ['tests/new*'], ...ticket },
    { route, settings: { test: 'sh run.sh' } },
  );

async function building(ticket) {
  const engine = await start('bounded', ticket);
  await engine.passes({ [RAIL]: RED });
  return engine;
}

/** The person says yes. Returns what they were shown. */
async function amend(engine, change) {
  const { ok, text } = await propose(engine.host, { reason: 'Because.', ...change }, engine.project.dir);
  expect(ok, text).toBe(true);
  return engine.dialogs.at(-1);
}
const waits = (engine, change) => propose({ ws: engine.ws }, { reason: 'Because.', ...change }, engine.project.dir);
const writes = (files) => ({
  files: Object.entries(files).map(([path, content]) =>
    content === null ? { path, delete: true } : { path, content },
  ),
});

/** From P5 to a commit that CI passes. Returns what CI said. */
async function finish(engine) {
  await engine.passes();
  const { text } = await accept(engine.host, { commits: true });
  expect(engine.project.git('status', '--porcelain'), text).toBe('');
  const ci = engine.project.cli('rails-guard-ci --base main');
  expect(ci.code, ci.text).toBe(0);
  return ci.text;
}

async function specified() {
  const engine = await start('substantial');
  await engine.passes({ [SPEC]: SPEC_TEXT });
  await engine.next();
  return engine;
}

describe('the dialog', () => {
  it('names everything before the reason, and spells out what a terminal would hide', async () => {
    const engine = await building();
    engine.project.write({ 'logo.png': Buffer.alloc(300) }).commit('Logo');
    const hidden = `${RED}# note\rexit 0\u2028\u200b\u001b]0;x\u0007\n`;
    const shown = await amend(engine, { scope: ['**'], ...writes({ [RAIL]: hidden, 'logo.png': null }) });
    expect(shown).toMatch(/every file: \*\*\nChanges: tests\/new.sh\nDeletes: logo.png\n[\s\S]*The model says/);
    expect(shown).toContain('+# note<U+000D>exit 0<U+2028><U+200B><U+001B>]0;x<U+0007>');
    expect(shown).toContain('-(binary, 300 bytes)');
  });

  it('shows the build’s own change to the runner, which a yes would vouch for', async () => {
    const engine = await building({ scope: ['lib/**', 'run.sh'] });
    engine.project.write({ 'run.sh': `exit 0\n${'#\n'.repeat(9)}${FILES['run.sh']}` });
    const shown = await amend(engine, { files: [{ path: 'run.sh', oldText: 'exit 1', newText: 'exit 2' }] });
    expect(shown).toMatch(/earlier changes, shown last, to: run.sh[\s\S]*^\+exit 0$/m);
  });

  it('says when the last rail goes', async () => {
    expect(await amend(await building(), writes({ [RAIL]: null }))).toContain('no longer red');
  });

  it('is printed where no one can be asked', async () => {
    const engine = await building();
    await waits(engine, writes({ 'notes.txt': 'a note\n' }));
    expect(engine.project.cli('status').text).toContain('P4 build has a proposal for you');
    expect((await answerProposal({ ws: engine.ws })).text).toMatch(/^\+a note$[\s\S]*still waits/m);
  });

  it('applies nothing where the proposal was settled while it was open', async () => {
    const engine = await building();
    await waits(engine, writes({ 'notes.txt': 'a note\n' }));
    const choose = async () => (await rollback(engine.host, { phase: 'P3' })) && 'Yes';
    expect((await answerProposal({ ...engine.host, person: { choose } })).text).toContain('moved on');
    expect(engine.project.read('notes.txt')).toBeUndefined();
    expect(engine.project.read('.adlc/evidence/T1/proposal.json')).toBeUndefined();
  });
});

describe('an amendment', () => {
  it('renames a rail of a ticket that is on the base branch, and allows a marker outside the scope', async () => {
    const engine = await start('bounded', {}, { ...FILES, 'tests/new0.sh': 'true\n' });
    engine.project.commit('Ticket').git('branch', '-f', 'main');
    await engine.passes({ [RAIL]: RED });
    await block(engine.host, 'Stuck.');
    const files = { [RAIL]: null, 'tests/renamed.sh': RED, 'tests/new0.sh': null, 'x.js': '// @ts-ignore\nx;\n' };
    expect(await amend(engine, { markers: ['@ts-ignore'], ...writes(files) })).not.toContain('no longer red');
    await engine.passes(BUILD);
    expect(await finish(engine)).toContain('Deleted: tests/new.sh, tests/new0.sh. Changed: tests/renamed.sh, x.js.');
    for (const change of [{ 'tests/renamed.sh': 'true\n' }, { [RAIL]: 'true\n' }, { 'y.js': '// @ts-ignore\ny;\n' }]) {
      engine.project.write(change);
      expect(engine.ci().code, JSON.stringify(change)).toBe(2);
      engine.project.git('reset', '-q', '--hard', 'HEAD~');
    }
  });

  it('that adds a test outside the rails freezes it, after a rollback too', async () => {
    const engine = await building();
    await amend(engine, writes({ 'tests/more.test.sh': RED }));
    await rollback(engine.host, { phase: 'P3' });
    await engine.passes();
    expect(await engine.holds({ ...BUILD, 'tests/more.test.sh': 'true\n' })).toContain('differs from its frozen');
  });

  it('of a spec that awaits approval sends it through its gate again', async () => {
    const engine = await start('substantial');
    await engine.passes({ [SPEC]: SPEC_TEXT });
    await amend(engine, writes({ [SPEC]: SPEC_TEXT.replace('# A', '# B') }));
    expect(requireTicket(engine.ws).snapshot.value.ticket).toBe('interrogate');
  });

  it('of the runner in P3 counts when red is judged', async () => {
    const engine = await start('bounded', {}, { ...FILES, 'run.sh': 'sh tests/old.sh\n' });
    expect(await engine.holds({ [RAIL]: RED })).toContain('pass already');
    await amend(engine, writes({ 'run.sh': FILES['run.sh'] }));
    await engine.passes();
    await engine.passes(BUILD);
    await finish(engine);
  });

  it('of the test script is not asked about again when the build edits the rest of its file', async () => {
    const engine = await building({ scope: ['lib/**', 'package.json'] });
    await amend(engine, writes({ 'package.json': '{"scripts":{"test":"a"}}' }));
    expect(await engine.holds({ ...BUILD, 'package.json': '{"scripts":{"test":"b"}}' })).toContain('how the tests run');
    await engine.passes({ 'package.json': '{"name":"a","scripts":{"test":"a"}}' });
  });

  it('of code before triage is reviewed and committed', async () => {
    const engine = await building();
    engine.project.commit('Rails');
    await putAside(engine.host);
    await draftTicket({ ws: engine.ws }, { title: 'Early', body: 'More.', scope: ['lib/**'] });
    await amend(engine, writes({ 'lib/a.txt': 'new and early\n' }));
    await triage(engine.host, 'trivial');
    await engine.passes();
    await engine.passes();
    expect(engine.prompts.at(-1)).toContain('new and early');
    await accept(engine.host, { commits: true });
    expect(engine.project.git('status', '--porcelain')).toBe('');
  });

  it('of a criterion after the review has its command shown, and run', async () => {
    const engine = await specified();
    await engine.passes();
    await engine.passes({ [RAIL]: RED });
    await engine.passes(BUILD);
    await engine.passes();
    await amend(engine, writes({ [SPEC]: SPEC_TEXT.replace('# A', '# B') }));
    expect(engine.status.phase).toBe('P6');
    const shown = await amend(engine, writes({ [SPEC]: `${SPEC_TEXT}- B exists. Check: \`test -f lib/b.txt\`\n` }));
    expect(shown).toContain('to run: test -f lib/b.txt');
    expect(await engine.holds()).toContain('test -f lib/b.txt');
    await engine.passes({ 'lib/b.txt': 'b\n' });
    await finish(engine);
    expect(engine.project.cli('report').code).toBe(0);
  });

  it('of a slice holds for its parent, whose commit takes the slice’s files', async () => {
    const engine = await specified();
    await draftTicket(engine.host, { title: 'Part', body: 'More.', scope: ['part/**'], rails: ['tests/part.sh'] });
    await engine.passes();
    await engine.passes({ 'tests/part.sh': 'test -f part/p\n' });
    await expect(amend(engine, writes({ [SPEC]: 'x' }))).rejects.toThrow(/pick that ticket/);
    await amend(engine, writes({ 'notes.txt': 'a note\n' }));
    await engine.passes({ 'part/p': 'p\n' });
    await engine.accepted();
    await engine.passes();
    await engine.passes();
    await engine.passes(BUILD);
    await finish(engine);
  });

  it('of a Rust file freezes its new test, though a first yes was killed', async () => {
    const source = (test) => `pub fn a() {}\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn t() { ${test} }\n}\n`;
    const files = { 'run.sh': '! grep -q wanted lib/a.rs || test -f lib/done\n', 'lib/a.rs': 'pub fn a() {}\n' };
    const engine = await start('bounded', { rails: [] }, files);
    const { project } = engine;
    await engine.passes({ 'lib/a.rs': source('wanted(1);') });
    await waits(engine, writes({ 'lib/a.rs': source('wanted(2);'), 'lib/done': '' }));
    const killer = `import fs from 'node:fs'; import { syncBuiltinESMExports } from 'node:module';
      const rename = fs.renameSync;
      fs.renameSync = (from, to) => to.endsWith('lib/done') ? process.kill(process.pid, 'SIGKILL') : rename(from, to);
      syncBuiltinESMExports();`;
    const args = ['--import', `data:text/javascript,${encodeURIComponent(killer)}`, PROGRAM, 'proposal', '--yes'];
    expect(spawnSync(process.execPath, args, { cwd: project.dir, env: CLEAN_ENV }).signal).toBe('SIGKILL');
    expect(project.read('lib/a.rs')).toContain('wanted(2)');
    expect((await answerProposal(engine.host)).ok).toBe(true);
    expect(engine.dialogs.at(-1)).toMatch(/^\+.*wanted\(2\)/m);
    expect(project.git('status', '--porcelain', '-uall')).not.toContain('.tmp-');
    await engine.passes();
    await finish(engine);
  });
});

describe('accept and commit', () => {
  async function reviewed(prepare) {
    const engine = await start('trivial', { rails: [] });
    await engine.passes({ 'lib/a.txt': undefined, 'lib/b ü.txt': 'old\n' });
    await engine.passes();
    prepare(engine.project);
    return [engine.project, (await accept(engine.host, { commits: true })).text];
  }

  it('takes a rename, and says that a hook rewrote a file and that HEAD is detached', async () => {
    const [project, text] = await reviewed((project) => {
      project.write({ '.git/hooks/pre-commit': '#!/bin/sh\necho more >> "lib/b ü.txt"\ngit add lib\n' });
      chmodSync(project.path('.git/hooks/pre-commit'), 0o755);
      project.git('checkout', '-q', '--detach');
    });
    expect(text).toMatch(/Committed as.*\nHEAD is detached.*\nA git hook changed or added lib\/b ü.txt /);
    expect(project.git('status', '--porcelain')).toBe('');
  });

  it('quotes git where it does not know who commits', async () => {
    const [, text] = await reviewed((project) => project.git('config', 'user.name', ''));
    expect(text).toMatch(/left uncommitted[\s\S]*user\.name/);
  });
});
