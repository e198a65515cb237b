import { execSync } from 'node:child_process';
import { chmodSync, existsSync, globSync, mkdirSync, symlinkSync, utimesSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { scratchFolder } from '../../scripts/harness/project.ts';
import { runCommand } from '../../src/repo/processes.ts';
import { commitTree, workTree } from '../../src/repo/tree.ts';
import { withCopy } from '../../src/tests/copies.ts';
import { lacks, Project, workspace } from '../support.ts';

afterEach(() => vi.unstubAllEnvs());

/** The output of a command in a copy of the last commit. */
async function before(project, command, contents) {
  const ws = workspace(project);
  const run = ({ root, env }) => runCommand(command, { cwd: root, env, timeoutSeconds: 60 });
  const { output, code } = await withCopy(ws, await workTree(ws), await commitTree(ws, 'HEAD'), run, contents);
  expect(code, output).toBe(0);
  return output.trim();
}

const now = (project, command) => execSync(command, { cwd: project.dir, encoding: 'utf8', stdio: 'pipe' }).trim();

function link(project, path, target) {
  mkdirSync(dirname(project.path(path)), { recursive: true });
  symlinkSync(target, project.path(path));
}

it('holds the wanted tree with other contents laid over it, and is removed', async () => {
  const project = Project.create({ 'a é.txt': 'old ', 'run.sh': '' });
  chmodSync(project.path('run.sh'), 0o755);
  project.commit('Run').write({ 'a é.txt': 'new', 'added.txt': '' });
  const contents = new Map([
    ['run.sh', Buffer.from('cat "a é.txt" t/new')],
    ['t/new', Buffer.from('laid')],
  ]);
  expect(await before(project, 'test ! -e added.txt && ./run.sh', contents)).toBe('old laid');
  expect(existsSync(await before(project, 'pwd'))).toBe(false);
});

it('refuses contents that would land outside it', async () => {
  const project = Project.create({});
  link(project, 'shared', scratchFolder());
  project.commit('Link');
  for (const path of ['../a', 'shared/new/a'])
    await expect(before(project, 'true', new Map([[path, Buffer.alloc(0)]]))).rejects.toThrow('outside the project');
});

it('answers questions to git, and keeps a commit to itself', async () => {
  const project = Project.create({ a: '' });
  project.git('tag', '-a', 'v1', '-m', 'One');
  const commit = 'git -c user.name=a -c user.email=a@b commit -q --allow-empty -m Inside';
  expect(await before(project, `git describe && git ls-files && git status --short && git branch && ${commit}`)).toBe(
    'v1\na\n* main',
  );
  expect(project.git('log', '--all', '--format=%s')).toBe('Start');
});

describe('node_modules', () => {
  const WORKSPACE = {
    'package.json': { workspaces: ['packages/*'] },
    'packages/a/package.json': { name: '@shop/a', version: '1.0.0' },
    'packages/a/index.js': "module.exports = 'old';",
    'packages/b/package.json': { name: 'b', version: '1.0.0' },
    '.gitignore': 'node_modules\n',
  };
  const EDIT = { 'packages/a/index.js': "module.exports = 'new';" };

  it('links npm’s workspace packages to the copy', async () => {
    const project = Project.create(WORKSPACE).write(EDIT);
    now(project, 'npm install --offline --no-audit --no-package-lock');
    const command = `node -p "require('@shop/a')"`;
    expect([now(project, command), await before(project, command)]).toEqual(['new', 'old']);
  });

  it('does so through pnpm’s layout, for a plugin that imports a workspace package', async () => {
    const store = 'node_modules/.pnpm/plugin@1/node_modules';
    const project = Project.create(WORKSPACE).write({
      ...EDIT,
      [`${store}/plugin/index.js`]: "module.exports = require('@shop/a');",
    });
    link(project, `${store}/@shop/a`, project.path('packages/a'));
    link(project, 'packages/b/node_modules/plugin', `../../../${store}/plugin`);
    const command = `cd packages/b && node -p "require('plugin')"`;
    expect([now(project, command), await before(project, command)]).toEqual(['new', 'old']);
  });

  it.each([
    ['a folder', 'node_modules/'],
    ['a link', 'node_modules'],
    ['a link', 'node_modules/'],
  ])('is not written to when it is %s and the pattern is %s', async (kind, pattern) => {
    const project = Project.create({ '.gitignore': pattern });
    if (kind === 'a link') link(project, 'node_modules', scratchFolder());
    project.write({ 'node_modules/client/index.js': 'real' });
    const command = 'cd node_modules/client && echo " changed" >> index.js && touch added && cat index.js';
    expect(await before(project, command)).toBe('real changed');
    expect([project.read('node_modules/client/index.js'), project.read('node_modules/client/added')]).toEqual([
      'real',
      undefined,
    ]);
  });
});

it('has ignored files, but none that may be made from the code it undoes', async () => {
  const project = Project.create({
    '.gitignore': '.env\ndist/\ngenerated/\ntarget/\n*.js\n',
    'a/src/sum.ts': 'old',
    'b/src/other.ts': '',
  });
  const kept = ['.env', 'a/src/generated/early', 'a/src/version.js', 'b/dist/other'];
  const made = ['a/dist/sum', 'a/src/generated/late', 'a/src/sum.js'];
  project.write(Object.fromEntries([...kept, ...made, 'target/debug/sum'].map((path) => [path, ''])));
  const list = async () => (await before(project, 'git ls-files --others')).split('\n');
  expect(await list()).toEqual([...kept, ...made].sort());
  project.write({ 'a/src/sum.ts': 'new' }).write({ 'a/src/generated/late': 'new' });
  for (const path of [...kept, 'a/dist/sum']) utimesSync(project.path(path), 1000, 1000);
  expect(await list()).toEqual(kept);
});

it('does not share cargo’s target folder, nor search the checkout for programs', async () => {
  const project = Project.create({ 'tools/greet': '' });
  vi.stubEnv('CARGO_TARGET_DIR', scratchFolder());
  vi.stubEnv('PATH', `${project.path('tools')}:${process.env.PATH}`);
  const [root, ...paths] = (await before(project, 'pwd; echo "$CARGO_TARGET_DIR"; echo "$PATH" | cut -d: -f1')).split(
    '\n',
  );
  expect(paths).toEqual([`${root}/target`, `${root}/tools`]);
});

describe.skipIf(lacks('pytest'))('an editable Python install', () => {
  const INSTALLS = {
    'a path': (lib) => ({ 'shop.pth': `${lib}\n` }),
    'an import hook': (lib) => ({
      'shop.pth': 'import _editable_impl_shop\n',
      '_editable_impl_shop.py': `import importlib.util, sys
class Finder:
    def find_spec(name, path=None, target=None):
        if name == 'shop': return importlib.util.spec_from_file_location(name, '${lib}/shop/__init__.py')
sys.meta_path.append(Finder)`,
    }),
  };
  const cases = Object.keys(INSTALLS).flatMap((how) => ['inside', 'linked', 'outside'].map((where) => [how, where]));

  it.each(cases)('by %s, in an environment that is %s, imports the copy', async (how, where) => {
    const project = Project.create({
      '.gitignore': '.venv\n',
      'lib/shop/__init__.py': '',
      'lib/shop/age.py': 'AGE = "old"',
    });
    project.write({ 'lib/shop/age.py': 'AGE = "newer"' });
    const venv = where === 'inside' ? project.path('.venv') : scratchFolder();
    now(project, `/usr/bin/python3 -m venv --without-pip ${venv}`);
    if (where === 'linked') link(project, '.venv', venv);
    const [site] = globSync(join(venv, 'lib/*/site-packages'));
    new Project(site).write(INSTALLS[how](project.path('lib')));
    new Project(venv).write({ 'bin/age': `#!${venv}/bin/python -I\nfrom shop.age import AGE\nprint(AGE)` });
    chmodSync(join(venv, 'bin/age'), 0o755);
    const command =
      where === 'outside' ? `${venv}/bin/python -c "from shop.age import AGE; print(AGE)"` : '.venv/bin/age';
    expect([await before(project, command), now(project, command)]).toEqual(['old', 'newer']);
  });
});
