import * as fs from 'node:fs';
import { dirname, relative } from 'node:path';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { EffectCheck } from '../../src/guard/effect-check.ts';
import { DISPLACED_LIMITS, keepDisplaced, keepUndone, listDisplaced, recover } from '../../src/repo/displaced.ts';
import { loadTicketState } from '../../src/ticket/state.ts';
import { adopted, OLD_RAIL, workspace } from '../support.ts';

/** Each file and symlink outside .git, with its mode and content. */
function photograph(project, folder = project.dir, into = {}) {
  for (const entry of fs.readdirSync(folder, { withFileTypes: true }).filter(({ name }) => name !== '.git')) {
    const path = `${folder}/${entry.name}`;
    if (entry.isDirectory()) photograph(project, path, into);
    else
      into[relative(project.dir, path)] = entry.isSymbolicLink()
        ? `→ ${fs.readlinkSync(path)}`
        : `${fs.lstatSync(path).mode} ${fs.readFileSync(path, 'latin1')}`;
  }
  return into;
}

function checker(project, watches = true) {
  const ws = workspace(project);
  const said = [];
  const effects = new EffectCheck(ws, (text) => said.push(text), watches);
  const around = async (action) => {
    await effects.open('call', loadTicketState(ws), {});
    action();
    return effects.close('call', undefined);
  };
  return { ws, effects, around, said };
}

describe.each([
  ['the watcher', true],
  ['the sweep alone', false],
])('with %s', (_, watches) => {
  it('random file operations leave every guarded byte as it was, and no other byte is touched', async () => {
    const paths = fc.constantFrom(
      'rails',
      OLD_RAIL,
      'rails/deep',
      'rails/deep/b.js',
      'rails/new.js',
      'rails/link',
      '.adlc',
      '.adlc/tickets.json',
      '.adlc/config.json',
      'lib',
      'lib/greet.js',
      'lib/new',
      'lib/new/c.js',
      'NOTES.txt',
    );
    const operation = fc.tuple(
      fc.constantFrom('write', 'append', 'remove', 'rename', 'chmod', 'symlink', 'mkdir', 'sameSize'),
      paths,
      paths,
      fc.uint8Array({ maxLength: 12 }),
    );
    const isGuarded = (path) => /^rails(\/|$)|^\.adlc(\/(tickets|config|current-ticket)\.json(\/|$)|$)/.test(path);
    const part = (photo, guarded) =>
      Object.fromEntries(Object.entries(photo).filter(([path]) => isGuarded(path) === guarded));
    await fc.assert(
      fc.asyncProperty(
        fc.array(fc.array(operation, { minLength: 1, maxLength: 4 }), { minLength: 1, maxLength: 3 }),
        async (calls) => {
          const project = adopted({ files: { 'rails/deep/b.js': 'b\r\n' } }).write({ [OLD_RAIL]: '// uncommitted\n' });
          fs.symlinkSync('deep/b.js', project.path('rails/link'));
          const { effects, around } = checker(project, watches);
          const index = fs.readFileSync(project.path('.git/index'));
          for (const operations of calls) {
            const before = photograph(project);
            let during = {};
            const { violations } = await around(() => {
              for (const [kind, from, to, bytes] of operations) {
                const [a, b] = [project.path(from), project.path(to)];
                try {
                  if (kind !== 'remove') fs.mkdirSync(dirname(a), { recursive: true });
                  ({
                    write: () => fs.writeFileSync(a, bytes),
                    append: () => fs.appendFileSync(a, bytes),
                    remove: () => fs.rmSync(a, { recursive: true }),
                    rename: () => fs.renameSync(a, b),
                    chmod: () => fs.chmodSync(a, 0o711),
                    symlink: () => fs.symlinkSync(b, a),
                    mkdir: () => fs.mkdirSync(a),
                    sameSize: () => fs.writeFileSync(a, fs.readFileSync(a).fill(120)),
                  })[kind]();
                } catch {}
              }
              during = photograph(project);
            });
            const now = photograph(project);
            expect(part(now, true)).toEqual(part(before, true));
            expect(part(now, false)).toEqual(part(during, false));
            if (JSON.stringify(part(during, true)) !== JSON.stringify(part(before, true)))
              expect(violations).not.toEqual([]);
          }
          expect(fs.readFileSync(project.path('.git/index')).equals(index)).toBe(true);
          await effects.dispose();
        },
      ),
      { numRuns: 120 },
    );
  });

  it.each([
    ['committed', (project) => project, 'one\n'],
    ['uncommitted', (project) => project.write({ 'lib/a.js': 'mine\n' }), 'mine\n'],
    [
      'hidden from git',
      (project) =>
        project.git('update-index', '--assume-unchanged', 'lib/a.js') || project.write({ 'lib/a.js': 'two\n' }),
      'two\n',
    ],
    ...['a\r\nb\r\n', 'a\nb\n'].map((text) => [
      `${JSON.stringify(text)} under autocrlf`,
      (project) => project.git('config', 'core.autocrlf', 'true') || project.write({ 'lib/a.js': text }).commit('Ends'),
      text,
    ]),
  ])('a file that is %s and gains a marker gets its own bytes back', async (__, prepare, bytes) => {
    const project = adopted({ files: { 'lib/a.js': 'one\n' } });
    prepare(project);
    await new Promise((resolve) => setTimeout(resolve, 40));
    const { effects, around } = checker(project, watches);
    const { violations } = await around(() => project.write({ 'lib/a.js': '// @ts-nocheck\n', 'lib/b.js': 'fine\n' }));
    expect([violations.length, project.read('lib/a.js'), project.read('lib/b.js')]).toEqual([1, bytes, 'fine\n']);
    await effects.dispose();
  });
});

it('sees a marker after more events than the kernel’s queue holds, and says what it did not read', async () => {
  const project = adopted({ ticket: { scope: [] } });
  const { effects, around } = checker(project);
  const { violations, unchecked } = await around(() => {
    for (let n = 0; n < 10_100; n++) fs.writeFileSync(project.path(`lib/z${n}`), 'x');
    project.write({ 'lib/greet.js': '// eslint-disable\n', [OLD_RAIL]: '' });
  });
  expect(violations).toEqual([expect.stringContaining(OLD_RAIL), expect.stringContaining('lib/greet.js:1')]);
  expect(unchecked).toEqual([expect.stringMatching(/too large or too many/)]);
  await effects.dispose();
});

it('judges by the ignore rules from before the call, and leaves caches and environments alone', async () => {
  const project = adopted({ ticket: { scope: [] } });
  const { effects, around } = checker(project);
  const marked = 'x = 1  # noqa\n';
  const spared = {
    'out/a.py': marked,
    'env/pyvenv.cfg': '',
    'env/lib/a.py': marked,
    'rails/__pycache__/a.pyc': '',
    'rails/run.log': '',
  };
  const { violations } = await around(() => project.write({ ...spared, 'hide/.gitignore': '*', 'hide/a.py': marked }));
  expect(violations).toEqual([expect.stringContaining('hide/a.py')]);
  expect((await around(() => project.write({ 'hide/a.py': marked }))).violations).toEqual([]);
  await effects.dispose();
});

it('a marker may be cut in one call and pasted in the next, once', async () => {
  const marked = '// @ts-ignore\nold();\n';
  const project = adopted({ files: { 'lib/a.js': marked } });
  const { effects, around } = checker(project);
  const counts = [];
  for (const files of [{ 'lib/a.js': '' }, { 'lib/b.js': marked }, { 'lib/c.js': marked }])
    counts.push((await around(() => project.write(files))).violations.length);
  expect(counts).toEqual([0, 0, 1]);
  await effects.dispose();
});

it('restores a rail that is too large for memory, and names one that is too large to copy', async () => {
  const large = Buffer.alloc(5 * 2 ** 20, 7);
  const project = adopted().write({ 'rails/large.bin': large, 'rails/huge.bin': '' });
  fs.truncateSync(project.path('rails/huge.bin'), 2 ** 30);
  const { effects, around, said } = checker(project);
  const { violations } = await around(() => {
    for (const name of ['large', 'huge']) fs.appendFileSync(project.path(`rails/${name}.bin`), 'x');
  });
  expect(fs.readFileSync(project.path('rails/large.bin')).equals(large)).toBe(true);
  expect(said[0]).toMatch(/Too large to keep a copy of: rails\/huge.bin/);
  expect(violations.join()).toMatch(/huge.bin .* is too large to have been kept/);
  await effects.dispose();
});

it('recover swaps a file back in; undone writes are bounded, and push out nothing of the person’s', () => {
  const project = adopted().write({ mine: 'mine' });
  const ws = workspace(project);
  const { batches } = DISPLACED_LIMITS.call;
  keepDisplaced(ws, ['mine']);
  for (let n = 0; n <= batches + 5; n++) {
    project.write({ a: String(n) });
    keepUndone(ws, ['a']);
  }
  expect(listDisplaced(ws).map(({ path }) => path)).toEqual([...Array(batches).fill('a'), 'mine']);
  project.write({ a: 'newer' });
  const afterRecovering = () => recover(ws, { path: 'a' }) && project.read('a');
  expect([afterRecovering(), afterRecovering()]).toEqual([String(batches + 5), 'newer']);
  expect(listDisplaced(ws)).toHaveLength(batches + 3);
});

it('the loss of .adlc brings back lessons and notes too, which are otherwise free to change', async () => {
  const project = adopted().write({ '.adlc/lessons/a.md': 'lesson', '.adlc/notes.md': 'old' });
  const { effects, around } = checker(project);
  expect((await around(() => project.write({ '.adlc/notes.md': 'new' }))).violations).toEqual([]);
  await around(() => project.write({ '.adlc': undefined }));
  expect([project.read('.adlc/lessons/a.md'), project.read('.adlc/notes.md')]).toEqual(['lesson', 'new']);
  await effects.dispose();
});
