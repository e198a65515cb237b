import { mkdirSync, rmSync, symlinkSync } from 'node:fs';
import { relative } from 'node:path';
import { beforeAll, expect, it } from 'vitest';
import { scratchFolder } from '../../scripts/harness/project.ts';
import { READING_TOOLS } from '../../src/review/reading-tools.ts';
import { Project, workspace } from '../support.ts';

let project: Project;
let outside: Project;
const use = (name, args) =>
  READING_TOOLS.find((tool) => tool.name === name)
    .run(workspace(project), args)
    .catch((error) => `refused: ${error.message}`);

beforeAll(() => {
  outside = new Project(scratchFolder()).write({ 'a.txt': 'SECRET\n' });
  project = Project.create({
    '.gitignore': '.env\nout/\n',
    'lib/a.js': '\uFEFFone\r\ntwo 22\r\nthree\r\n',
    'app/[id]/é x.ts': 'two\n',
    'swapped/a.txt': 'plain\n',
    'gone.js': '',
    '.adlc/record.jsonl': '33\n',
  });
  project.write({ '.env': 'SECRET\n', 'out/a.txt': 'SECRET\n', '.git/a.txt': 'SECRET\n', 'lib/new.js': 'two\n' });
  for (const path of ['swapped', 'gone.js']) rmSync(project.path(path), { recursive: true });
  mkdirSync(project.path('links'));
  symlinkSync(outside.dir, project.path('swapped'));
  const targets = { env: '../.env', out: '../out', git: '../.git', away: outside.dir, lib: '../lib/a.js' };
  for (const [name, target] of Object.entries(targets)) symlinkSync(target, project.path(`links/${name}`));
});

it.each([
  ['read', { path: 'lib/a.js' }, '1 one\n2 two 22\n3 three'],
  ['read', { path: 'links/lib', offset: 2, limit: 1 }, '2 two 22\n[The file has 3 lines. Go on at offset 3.]'],
  ['grep', { pattern: '\\d{2}' }, 'lib/a.js:2:two 22'],
  ['grep', { pattern: 'TWO', ignoreCase: true, path: 'app/[id]', glob: '*.{ts,js}' }, 'app/[id]/é x.ts:1:two'],
  ['grep', { pattern: 'two', path: 'lib' }, 'lib/a.js:2:two 22\nlib/new.js:1:two'],
  ['grep', { pattern: '--help(', literal: true }, 'Nothing matches.'],
  ['grep', { pattern: '(' }, expect.stringMatching(/^refused: git grep failed/)],
  ['find', { pattern: '*.js' }, 'lib/a.js\nlib/new.js'],
  ['ls', { path: 'app' }, '[id]/'],
  ['ls', { path: 'lib/a.js' }, 'lib/a.js'],
  ['ls', {}, expect.stringMatching(/^\.adlc\/\n\.gitignore\napp\/\nlib\/\nlinks\/\n/)],
])('%s %j', async (name, args, expected) => {
  expect(await use(name, args)).toEqual(expected);
});

it('no spelling of a path reaches an ignored file, .git, or a file outside', async () => {
  const away = outside.path('a.txt');
  const paths = ['.env', 'lib/../.env', project.path('.env'), 'out/a.txt', '.git/a.txt', '.git', 'out', away, ':/.env'];
  const links = ['links/env', 'links/out/a.txt', 'links/git/a.txt', 'links/away', 'links/away/a.txt', 'swapped/a.txt'];
  for (const path of [...paths, ...links, relative(project.dir, away), 'a\0b']) {
    for (const name of ['read', 'grep', 'find', 'ls'])
      expect(await use(name, { path, pattern: '.*' }), `${name} ${path}`).toMatch(/^refused: .* is ignored by git/);
    for (const glob of [path, `../${path}`, `../${path}/**`])
      expect(await use('grep', { pattern: 'SECRET', glob }), glob).not.toContain(':SECRET');
  }
  expect(await use('grep', { pattern: 'SECRET' })).toBe('Nothing matches.');
});
