// Tickets of `adlc-pi work` while the person's branch moves under them.
import { expect, it } from 'vitest';
import { accept } from '../../src/flow/decisions/acceptance.ts';
import { conflictNotice, isBehind } from '../../src/flow/work/catch-up.ts';
import { acceptAndMerge, tidyMerged } from '../../src/flow/work/merge.ts';
import { workRows } from '../../src/flow/work/overview.ts';
import { AGREEING } from '../../ui/terminal.ts';
import { begun, built, checkoutOf, night } from '../checkout.ts';

const merges = async ({ host }, id, options) =>
  expect((await acceptAndMerge(host, id, options)).text).toBe(`${id} is accepted, and merged into main.`);
const WIDE = { scope: ['lib/**'] };
const filesOnBranch = (project, id) => project.git('diff', '--name-only', 'main', `adlc/${id}`, '--', ':!.adlc');

it('an amended commit is brought in with no model, and what it dropped stays dropped', async () => {
  const checkout = checkoutOf({ a: {}, b: {} });
  const { project, ws } = checkout;
  project.write({ 'oops.txt': 'oops\n', 'notes.txt': 'frist\n' }).commit('Notes');
  await built(checkout, 'a');
  await built(checkout, 'b', { builtOn: ['a'] });
  project
    .write({ 'oops.txt': undefined, 'notes.txt': 'first\n' })
    .git('commit', '--quiet', '--all', '--amend', '--no-edit');
  expect(isBehind(ws, 'a')).toBe(true);
  expect(await night(checkout)).toMatchObject({ a: { waiting: 'acceptance' }, b: { waiting: 'acceptance' } });
  expect([isBehind(ws, 'a'), project.git('rev-parse', 'adlc/b~2'), filesOnBranch(project, 'b')]).toEqual([
    false,
    project.git('rev-parse', 'main'),
    'lib/a.js\nlib/b.js',
  ]);
  project.write({ 'notes.txt': 'second\n' }).git('commit', '--quiet', '--all', '--amend', '--no-edit');
  for (const id of ['a', 'b']) await merges(checkout, id);
  expect(['oops.txt', 'notes.txt'].map((path) => project.read(path))).toEqual([undefined, 'second\n']);
});

it('files that the trunk has changed or removed are the model’s to resolve, and the gates judge the result', async () => {
  const files = (both, gone) => ({ 'lib/both.js': both, 'lib/gone.js': gone });
  const checkout = checkoutOf({ a: WIDE }, {}, files('old\n', 'was here\n'));
  const { project, host } = checkout;
  const engine = await built(checkout, 'a', { files: files('ours\n', 'still here\n') });
  project.write({ ...files('theirs\n', undefined), 'lib/other.js': '' }).commit('Theirs');
  expect((await acceptAndMerge(host, 'a')).text).toMatch(/conflict in lib.both.js.*`adlc-pi work` brings that in/);
  expect((await night(checkout)).a).toMatchObject({ phase: 'P4', cause: expect.stringContaining('pi could not be') });
  expect(engine.project.read('lib/both.js')).toContain('=======\ntheirs\n');
  expect(engine.project.read('lib/gone.js')).toContain('still here\n=======\n(this side removed the file)\n');
  for (const told of [await conflictNotice(engine.ws, 'a'), await engine.holds()])
    expect(told.match(/\S+(?= has a conflict)/g)).toEqual(['lib/both.js', 'lib/gone.js']);
  await engine.passes(files('resolved\n', undefined));
  await engine.passes();
  expect(engine.prompts.at(-1)).toContain('+resolved');
  expect(engine.prompts.at(-1)).not.toContain('lib/other.js');
  await merges(checkout, 'a');
  expect([project.read('lib/both.js'), project.cli('report --ticket a').code]).toEqual(['resolved\n', 0]);
});

it('a conflict in a binary file is the person’s, and their merge in the worktree is taken up', async () => {
  const [old, ours, theirs] = [1, 2, 3].map((byte) => ({ 'lib/logo.png': Buffer.from([0, 0, 0, 0, byte]) }));
  const checkout = checkoutOf({ a: WIDE }, {}, old);
  const { project } = await built(checkout, 'a', { files: ours });
  checkout.project.write(theirs).commit('Theirs');
  expect((await night(checkout)).a.cause).toContain(`cannot resolve. Run \`git -C ${project.dir} merge main\``);
  project.git('merge', '--quiet', '--strategy-option=ours', 'main');
  await night(checkout);
  expect(checkout.project.git('rev-parse', 'adlc/a^')).toBe(checkout.project.git('rev-parse', 'main'));
});

it('lines that tickets add to the changelog are all kept, and make none of them stale', async () => {
  const log = (...lines) => `## Next\n${lines.map((line) => `- ${line}\n`).join('')}- old\n`;
  const checkout = checkoutOf({ a: {}, b: {}, c: {} }, {}, { 'CHANGELOG.md': log() });
  for (const id of ['a', 'b', 'c']) await built(checkout, id, { files: { 'CHANGELOG.md': log(id) } });
  for (const id of ['a', 'b']) await merges(checkout, id);
  expect((await night(checkout)).c).toMatchObject({ waiting: 'acceptance', cause: null });
  expect(checkout.project.git('show', 'adlc/c:CHANGELOG.md')).toBe(log('c', 'b', 'a').trim());
  expect(checkout.project.cli('report --ticket b').code).toBe(0);
});

it('other people’s tests among the frozen rails wait until the review is over', async () => {
  const checkout = checkoutOf({ a: { rails: ['test/**'] } }, {}, { 'test/old.txt': '' });
  const engine = await begun(checkout, 'a');
  checkout.project.write({ 'test/theirs.txt': '' }).commit('Theirs');
  await night(checkout);
  await engine.passes({ 'lib/a.js': 'a\n' });
  await engine.passes();
  expect((await night(checkout)).a).toMatchObject({ waiting: 'acceptance', cause: null });
  expect(engine.project.read('test/theirs.txt')).toBe('');
});

it('a ticket keeps to its branch while the person is on another', async () => {
  const checkout = checkoutOf({ a: {} });
  await built(checkout, 'a');
  checkout.project.git('switch', '--quiet', '--create', 'spike');
  checkout.project.write({ 'spike.txt': '' }).commit('Spike');
  expect(isBehind(checkout.ws, 'a')).toBe(false);
});

it.each([
  ['accepted and squashed', true, ['merge', '--squash']],
  ['squashed', false, ['merge', '--squash']],
])('a ticket that the person has %s holds up no other, and leaves nothing behind', async (_, isAccepted, words) => {
  const checkout = checkoutOf({ a: {}, b: {} });
  const { project, ws } = checkout;
  const first = await built(checkout, 'a');
  await built(checkout, 'b', { builtOn: ['a'] });
  if (isAccepted) await accept(first.host, { commits: true });
  project.git(...words, 'adlc/a');
  project.commit('Take a').write({ 'lib/a.js': 'changed since\n' }).commit('Change a');
  await merges(checkout, 'b');
  await (isAccepted ? tidyMerged(ws) : merges(checkout, 'a'));
  expect([workRows(ws), project.git('branch'), project.read('lib/a.js'), project.status('a').phase]).toEqual([
    [],
    '* main',
    'changed since\n',
    'done',
  ]);
});

it('a done ticket merges, with the person’s message, after the code around its changes has moved', async () => {
  const checkout = checkoutOf({ a: {} });
  const { project } = checkout;
  const engine = await built(checkout, 'a');
  await accept(engine.host, { commits: true });
  project.write({ 'lib/other.js': '' }).commit('Other');
  engine.project.git('pull', '--quiet', '--no-rebase', project.dir, 'main');
  expect(project.cli(['accept', '--ticket=a', '--merge', '--yes', '--message=My own words']).code).toBe(0);
  expect(project.git('log', '-1', '--format=%B')).toBe('My own words\n\nADLC-Ticket: a');
});

it('a soft finding on the merged tree can be waived, though not by --yes alone', async () => {
  const checkout = checkoutOf({ a: {} }, { test: 'node --test' }, { 'old.test.js': '' });
  const { project, host } = checkout;
  await built(checkout, 'a');
  project
    .write({ 'old.test.js': "import test from 'node:test';\ntest('broken', () => { throw 1; });\n" })
    .commit('Break');
  expect((await acceptAndMerge({ ...host, person: AGREEING }, 'a')).text).toMatch(/--waive.*broken/s);
  await merges(checkout, 'a');
  expect(project.cli('report --ticket a').text).toMatch(/waive.*broken/is);
});
