import { expect, it } from 'vitest';
import { Project } from '../../scripts/harness/project.ts';
import { readTrackedFiles } from '../../src/repo/tracked-files.ts';
import { openWorkspace } from '../../src/repo/workspace.ts';

// Git orders these by their bytes, which is neither JavaScript's order nor that of a walk through the folders.
const NAMES = ['a', 'a b', 'a.b/c', 'a-b', 'ab/c', 'ab.c', 'B', 'tab\there', 'é/é', 'Ａ', '😀', 'z/z/z'];

const read = (project) => readTrackedFiles(openWorkspace(project.dir, {}), project.path('.git/index-copy'));

it('finds every tracked file with its blob, and no other', async () => {
  const project = Project.create(Object.fromEntries(NAMES.map((name) => [name, `${name}\n`])));
  const tracked = await read(project);
  for (const name of NAMES)
    expect(tracked.entryOf(name)).toEqual({ mode: 0o100644, blob: project.git('rev-parse', `HEAD:${name}`).trim() });
  expect(['', '0', 'ab', 'a.b', 'z/z/zz', '😁'].filter(tracked.entryOf)).toEqual([]);
  expect([...tracked.folders].sort()).toEqual(['', 'a.b', 'ab', 'z', 'z/z', 'é']);
  expect(['ab', 'é', 'a'].map((folder) => [...tracked.below(folder)])).toEqual([['ab/c'], ['é/é'], []]);
});

it('has no entry for a file that no commit holds, or that git does not look at', async () => {
  const project = Project.create({ staged: '1\n', assumed: '1\n' }).write({ staged: '2\n' });
  project.git('update-index', '--assume-unchanged', 'assumed');
  project.git('add', 'staged');
  const tracked = await read(project);
  expect([...tracked.unsure]).toEqual(['staged', 'assumed']);
  expect(['staged', 'assumed'].filter(tracked.entryOf)).toEqual([]);
});

it('suspects what changed since the copy was taken, though it has been committed', async () => {
  const project = Project.create({ edited: '1\n', same: '1\n', gone: '1\n' });
  const tracked = await read(project);
  project.write({ edited: '2\n', gone: undefined, 'new/deep/a': '', 'hide/.gitignore': '*' }).commit('Work');
  expect(await tracked.suspects()).toEqual(['edited', 'gone', 'hide', 'new']);
});

it('reads an empty index', async () => {
  const project = Project.create({ a: '1\n' });
  project.git('read-tree', '--empty');
  expect((await read(project)).entryOf('a')).toBeUndefined();
});
