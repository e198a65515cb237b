import { lstatSync } from 'node:fs';
import { expect, it } from 'vitest';
import { Project } from '../../scripts/harness/project.ts';
import { readTrackedFiles } from '../../src/git/tracked-files.ts';
import { openWorkspace } from '../../src/workspace/workspace.ts';

// Git orders these by their bytes, which is neither JavaScript's order nor that of a walk through the folders.
const NAMES = ['a', 'a b', 'a.b/c', 'a-b', 'ab/c', 'ab.c', 'B', 'tab\there', 'é', 'Ａ', '😀', 'z/z/z'];

const read = (project) => readTrackedFiles(openWorkspace(project.dir, {}));

it('finds every tracked file with its blob, and no other', async () => {
  const project = Project.create(Object.fromEntries(NAMES.map((name) => [name, `${name}\n`])));
  const tracked = await read(project);
  for (const name of NAMES) {
    expect(tracked.has(name), name).toBe(true);
    expect(tracked.blobFor(name, lstatSync(project.path(name)))).toBe(project.git('rev-parse', `HEAD:${name}`).trim());
  }
  expect(['', '0', 'ab', 'a.b', 'z/z/zz', '😁'].filter(tracked.has)).toEqual([]);
});

it('names no blob for a file that may differ from it', async () => {
  const project = Project.create({ edited: '1\n', assumed: '1\n', converted: '1\n' });
  project.git('update-index', '--assume-unchanged', 'assumed');
  const tracked = await read(project.write({ edited: '2\n', assumed: '2\n', untracked: '1\n' }));
  for (const name of ['edited', 'assumed', 'untracked'])
    expect(tracked.blobFor(name, { size: 2 }), name).toBeUndefined();
  expect(tracked.blobFor('converted', { size: 3 })).toBeUndefined();
});

it('reads an empty index', async () => {
  const project = Project.create({ a: '1\n' });
  project.git('read-tree', '--empty');
  expect((await read(project)).has('a')).toBe(false);
});
