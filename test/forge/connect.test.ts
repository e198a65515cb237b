import { expect, it } from 'vitest';
import { forgeAddress, forgeToken, issueNumberIn } from '../../src/flow/forge/connect.ts';
import { config, Project, workspace } from '../support.ts';

const project = Project.create({});
function at(origin, forge = {}, env = {}) {
  project.write(config({ forge })).git('config', 'remote.origin.url', origin);
  return workspace(project, env);
}

it.each([
  ['https://github.com/o/r.git', {}, 'github https://github.com'],
  ['https://me:secret@github.com/o/r/', {}, 'github https://github.com'],
  ['git@github.com:o/r.git', {}, 'github https://github.com'],
  ['ssh://git@ssh.github.com:443/o/r', {}, 'github https://github.com'],
  ['work:o/r.git', { url: 'https://api.github.com' }, 'github https://github.com'],
  ['git@codeberg.org:o/r.git', {}, 'gitea https://codeberg.org'],
  ['http://box:3000/git/o/r.git', { kind: 'gitea' }, 'gitea http://box:3000/git'],
  ['git@box:o/r.git', { kind: 'github', url: 'https://web.box/api/v3/' }, 'github https://web.box'],
])('finds the forge of %s', (origin, forge, wanted) => {
  const { kind, url, owner, repo } = forgeAddress(at(origin, forge));
  expect(`${kind} ${url} ${owner} ${repo}`).toBe(`${wanted} o r`);
});

it('guesses no forge for another host, and gives one forge’s token to no other', () => {
  expect(forgeAddress(at('https://github.com.example.com/o/r'))).toBeUndefined();
  const ws = at('https://codeberg.org/o/r', {}, { GH_TOKEN: 'sample' });
  expect(() => forgeToken(ws, forgeAddress(ws))).toThrow(/Set GITEA_TOKEN/);
});

it('reads an issue’s number, of this repository alone', () => {
  const ws = at('git@github.com:o/r.git');
  const typed = ['#12', 'https://github.com/O/r/issues/7#issuecomment-1', 'fix #12', 'TODO.md'];
  expect(typed.map((text) => issueNumberIn(ws, text))).toEqual([12, 7, undefined, undefined]);
  expect(() => issueNumberIn(ws, 'https://github.com/else/r/issues/7')).toThrow(/Only the issues of/);
});
