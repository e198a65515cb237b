// A repository that works as a checkout does, and shares nothing with it that git changes.
// Its objects are hard links, so it is cheap, and the checkout's gc cannot take them away.

import { constants, cpSync, linkSync, mkdirSync, renameSync } from 'node:fs';
import { copyFile } from 'node:fs/promises';
import { dirname, isAbsolute, join, resolve } from 'node:path';
import { commonDirOf } from './commits.ts';
import { changeRepo, gitPath } from './committing.ts';
import { codeOf, isMissing } from './errors.ts';
import { listDir, listNames, lstat, readText, remove, stat, tempNameFor, writeAtomic } from './files.ts';
import { askGit, at, CLONE_SETTINGS, checkoutAt, commitOf, git, gitList, type Repo } from './git.ts';
import { blobOf, commitTree, modeOf, SUBMODULE } from './tree.ts';
import { type Workspace, workspaceAt } from './workspace.ts';

/** Who the person is, and how files are read and written. Nothing that names a remote or holds a credential. */
const INHERITED =
  /^(user|author|committer|gpg|filter|i18n)\.|^(diff|merge)\..+\.|^(format\.signoff|lfs\.storage)$|^core\.(autocrlf|eol|safecrlf|filemode|symlinks|ignorecase|precomposeunicode|longpaths|whitespace|excludesfile|attributesfile|hookspath|sparsecheckout\w*)$/;

const OWN_SETTINGS: readonly (readonly [string, string])[] = [
  // An empty prefix matches every address.
  ['url.no-push://.pushInsteadOf', ''],
  ['commit.gpgSign', 'false'],
  ['tag.gpgSign', 'false'],
  ['gc.auto', '0'],
  ['maintenance.auto', 'false'],
  // A file that the checkout has not downloaded stays a pointer here too.
  ['lfs.skipDownloadErrors', 'true'],
];

/** The hooks that judge a commit come along. Those that act on one do not. */
const IDLE_HOOK = /^(post-|pre-push|reference-transaction)|\.sample$/;

const commonDir = ({ gitDir }: Repo): string => commonDirOf(gitDir ?? '');

function configText(settings: readonly (readonly [string, string])[]): string {
  const lines = settings.map(([key, value]) => {
    const [, section, subsection, name] = /^([^.]+)\.(?:(.*)\.)?([^.]+)$/s.exec(key) ?? [];
    return `[${section}${subsection ? ` ${JSON.stringify(subsection)}` : ''}]\n\t${name} = ${JSON.stringify(value)}\n`;
  });
  return lines.join('');
}

async function copySettings(from: Repo, clone: Repo): Promise<void> {
  const settings = (await gitList(from, ['config', '--list', '-z'])).flatMap((row): [string, string][] => {
    const [, key = '', value = 'true'] = /^([^\n]*)(?:\n(.*))?$/s.exec(row) ?? [];
    // An install step may rewrite the hooks, so it gets the copy.
    const isOutside = key === 'core.hookspath' && (isAbsolute(value) || /^(~|\.\.)/.test(value));
    return INHERITED.test(key) ? [[key, isOutside ? '.git/hooks' : value]] : [];
  });
  writeAtomic(join(commonDir(clone), CLONE_SETTINGS), configText([...settings, ...OWN_SETTINGS]), { durable: false });
  const hooks = gitPath(from, 'hooks');
  for (const name of listNames(hooks).filter((each) => !IDLE_HOOK.test(each) && stat(join(hooks, each)))) {
    const copy = join(commonDir(clone), 'hooks', name);
    remove(copy);
    cpSync(join(hooks, name), copy, { recursive: true, verbatimSymlinks: true });
  }
}

/** Across file systems it is a copy. */
async function linkFile(from: string, to: string): Promise<void> {
  mkdirSync(dirname(to), { recursive: true });
  try {
    linkSync(from, to);
  } catch (error) {
    if (codeOf(error) === 'EEXIST') return;
    const temp = tempNameFor(to);
    await copyFile(from, temp, constants.COPYFILE_FICLONE);
    renameSync(temp, to);
  }
}

/** Loose objects come before `pack` by name. That is the safe order, since a gc writes its pack before it removes them. */
async function linkMissing(from: string, to: string): Promise<void> {
  const known = new Set(listNames(to));
  for (const entry of listDir(from).sort((a, b) => (a.name < b.name ? -1 : 1))) {
    const { name } = entry;
    if (/^(\.|tmp_|info$|multi-pack-index)|\.(keep|bitmap|lock)$/.test(name)) continue;
    if (entry.isDirectory()) await linkMissing(join(from, name), join(to, name));
    else if (!known.has(name)) await linkFile(join(from, name), join(to, name));
  }
}

const lfsObjects = (repo: Repo): string =>
  resolve(commonDir(repo), askGit(repo.root, ['config', 'lfs.storage']) ?? 'lfs', 'objects');

async function linkObjects(from: Repo, clone: Repo): Promise<void> {
  const objects = join(commonDir(from), 'objects');
  const borrowed = readText(join(objects, 'info', 'alternates'))?.match(/^[^#\n].*/gm) ?? [];
  for (const folder of ['.', ...borrowed]) {
    const link = (): Promise<void> => linkMissing(resolve(objects, folder), join(commonDir(clone), 'objects'));
    // A file is gone if a gc has packed it meanwhile.
    await link().catch((error) => (isMissing(error) ? link() : Promise.reject(error)));
  }
  await linkMissing(lfsObjects(from), lfsObjects(clone));
  const cuts = new Set([from, clone].flatMap((repo) => readText(join(commonDir(repo), 'shallow'))?.match(/.+/g) ?? []));
  if (cuts.size > 0) writeAtomic(join(commonDir(clone), 'shallow'), `${[...cuts].join('\n')}\n`);
}

/** Gives a clone the objects, branches, tags, settings and hooks that `from` has now. Its own `branch` stays. */
export async function refreshClone(from: Repo, clone: Repo, branch?: string): Promise<void> {
  const format = '--format=%(objectname) %(refname) %(symref)';
  const rows = await git(from, ['for-each-ref', format, 'refs/heads', 'refs/remotes', 'refs/tags']);
  await linkObjects(from, clone);
  await copySettings(from, clone);
  const [folder, own] = [commonDir(clone), `refs/heads/${branch ?? ''}`];
  const packed = (readText(join(folder, 'packed-refs')) ?? '').split('\n').filter((row) => row.endsWith(` ${own}`));
  for (const [, id, name = '', target] of rows.matchAll(/^(\w+) (\S+) (\S*)$/gm)) {
    if (name === own) continue;
    // A branch that was moved in the clone has a file, which would hide its packed entry.
    if (name.startsWith('refs/heads/') && lstat(join(folder, name))?.isFile()) remove(join(folder, name));
    if (target) writeAtomic(join(folder, name), `ref: ${target}\n`, { durable: false });
    else packed.push(`${id} ${name}`);
  }
  writeAtomic(join(folder, 'packed-refs'), packed.map((row) => `${row}\n`).join(''));
}

/** Makes `root/.git`, with no index and no files yet. Without a `branch`, HEAD is detached. */
export async function createBareClone(from: Repo, root: string, commit: string, branch?: string): Promise<Repo> {
  const gitDir = join(root, '.git');
  const format = (await git(from, ['rev-parse', '--show-object-format'])).trim();
  const isUsual = format === 'sha1';
  const config = configText([
    ['core.repositoryformatversion', isUsual ? '0' : '1'],
    ...(isUsual ? [] : [['extensions.objectformat', format] as const]),
    ['include.path', CLONE_SETTINGS],
  ]);
  const head = branch ? { [`refs/heads/${branch}`]: commit, HEAD: `ref: refs/heads/${branch}` } : { HEAD: commit };
  for (const name of ['refs/heads', 'objects/pack', 'hooks']) mkdirSync(join(gitDir, name), { recursive: true });
  for (const [name, text] of Object.entries({ config, ...head }))
    writeAtomic(join(gitDir, name), `${text}\n`, { durable: false });
  for (const name of ['info/exclude', 'info/attributes', 'info/sparse-checkout', 'git-crypt']) {
    const source = [from.gitDir ?? '', commonDir(from)].map((folder) => join(folder, name)).find(stat);
    if (source) cpSync(source, join(gitDir, name), { recursive: true, dereference: true });
  }
  const clone = { root, gitDir, env: from.env, ignoresCase: from.ignoresCase };
  await refreshClone(from, clone, branch);
  return clone;
}

/** Checks out, at the commits that the clone's HEAD names, the submodules that `from` has checked out. */
export async function fillSubmodules(from: Repo, clone: Repo): Promise<void> {
  if (!lstat(at(clone, '.gitmodules'))) return;
  for (const [path, entry] of await commitTree(clone, 'HEAD')) {
    const source = modeOf(entry) === SUBMODULE && checkoutAt(from, path);
    const [commit, known] = [blobOf(entry), source && checkoutAt(clone, path)];
    if (!source || !commitOf(source, commit)) continue;
    if (!known) {
      remove(at(clone, `${path}/.git`));
      await createClone(source, at(clone, path), commit);
    } else if (commitOf(known, 'HEAD') !== commit) {
      await linkObjects(source, known);
      await changeRepo(known, ['checkout', '--quiet', '--detach', commit]);
      await fillSubmodules(source, known);
    }
  }
}

/** The clone has no remote, and git refuses to push from it. */
export async function createClone(from: Repo, root: string, commit: string, branch?: string): Promise<Workspace> {
  const clone = await createBareClone(from, root, commit, branch);
  await changeRepo(clone, ['reset', '--quiet', '--hard', '--no-recurse-submodules']);
  await fillSubmodules(from, clone);
  return workspaceAt(root, from.env);
}

/** Gives `to` a commit of a clone's with all that it reaches, and moves no ref there. */
export async function sendCommit(clone: Repo, to: Repo, commit: string): Promise<void> {
  const ref = 'refs/adlc/outgoing';
  const flags = ['--quiet', '--no-tags', '--no-recurse-submodules', '--no-write-fetch-head'];
  await changeRepo(clone, ['update-ref', ref, commit]);
  await linkMissing(lfsObjects(clone), lfsObjects(to));
  await changeRepo(to, ['-c', 'protocol.file.allow=always', 'fetch', ...flags, clone.root, ref]);
}
