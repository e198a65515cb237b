// Files that follow from a change, and so need no place in a ticket's scope: lock files and the changelog.

import { childOf, nameOf, parentOf } from '../repo/base-paths.ts';
import { askGit, splitNul } from '../repo/git.ts';
import type { Globs } from '../repo/glob.ts';
import type { Workspace } from '../repo/workspace.ts';

const LOCK_FILES: Readonly<Record<string, readonly string[]>> = {
  'package.json': ['package-lock.json', 'npm-shrinkwrap.json', 'pnpm-lock.yaml', 'yarn.lock', 'bun.lock', 'bun.lockb'],
  'pnpm-workspace.yaml': ['pnpm-lock.yaml'],
  'deno.json': ['deno.lock'],
  'pyproject.toml': ['uv.lock', 'poetry.lock', 'pdm.lock', 'pylock.toml'],
  Pipfile: ['Pipfile.lock'],
  'Cargo.toml': ['Cargo.lock'],
  'go.mod': ['go.sum', 'go.work.sum'],
  Gemfile: ['Gemfile.lock'],
  'composer.json': ['composer.lock'],
  'build.gradle': ['gradle.lockfile'],
  'build.gradle.kts': ['gradle.lockfile'],
};

const CHANGELOG =
  /(^|\/)([Cc]hange[Ll]og|CHANGELOG|[Cc]hanges|CHANGES|History|HISTORY|NEWS|RELEASE[-_]?NOTES)(\.(md|rst|txt|adoc))?$|(^|\/)(\.changeset|changelog\.d|newsfragments)\/[^/]+\.(md|rst|txt)$/;

export const isManifest = (path: string): boolean => Object.hasOwn(LOCK_FILES, nameOf(path));

export const isLockFile = (path: string): boolean =>
  Object.values(LOCK_FILES).some((names) => names.includes(nameOf(path)));

export function followsFromScope(ws: Workspace, scope: Globs, path: string): boolean {
  const manifests = Object.keys(LOCK_FILES).filter((manifest) => LOCK_FILES[manifest]?.includes(nameOf(path)));
  if (manifests.length === 0) return CHANGELOG.test(path);
  // A workspace has one lock file, above the manifests of all its packages.
  const below = manifests.map((manifest) => `:(glob)**/${manifest}`);
  const folder = parentOf(path);
  const listed = askGit(ws.root, [
    '-C',
    folder,
    'ls-files',
    '-z',
    '--cached',
    '--others',
    '--exclude-standard',
    ...below,
  ]);
  return [...manifests, ...splitNul(listed ?? '')].some((manifest) => scope.matches(childOf(folder, manifest)));
}
