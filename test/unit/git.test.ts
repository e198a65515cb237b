import { expect, it } from 'vitest';
import { Project } from '../../scripts/harness/project.ts';
import { askGit, git, gitBytes, gitSync } from '../../src/repo/git.ts';

const project = Project.create({ 'a.txt': 'é line\n'.repeat(50_000) });
const place = { root: project.dir };

it('gives the same output as text, as bytes and without awaiting', async () => {
  const [args, input] = [['cat-file', '--batch='], 'HEAD:a.txt\n'];
  const outputs = [
    await git(place, args, { input }),
    await gitBytes(place, args, { input }),
    gitSync(place, args, { input }),
  ];
  expect(outputs.map((output) => String(output).trim())).toEqual(Array(3).fill(project.read('a.txt').trim()));
});

it('stops at the bytes that were asked for, and takes exit code 1 as an answer only if told to', async () => {
  expect(String(await gitBytes(place, ['grep', '-h', 'line'], { firstBytes: 7 }))).toBe('é line');
  expect(await git(place, ['grep', 'absent'], { mayExitOne: true })).toBe('');
  await expect(git(place, ['-c', 'a.b=c', 'grep', 'absent'])).rejects.toThrow(/^git grep failed/);
  await expect(git(place, ['grep', '-E', '('], { mayExitOne: true })).rejects.toThrow(/^git grep failed: ./);
  expect(askGit(project.dir, ['grep', 'absent'])).toBeUndefined();
});

it('says so outside a repository', async () => {
  await expect(git({ ...place, gitDir: null }, ['status'])).rejects.toThrow(/not a git repository/);
});
