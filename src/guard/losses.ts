// Commands that no check after the call could undo: a push to the trunk, and the loss of a stash or of ignored files.

import { dirname, join } from 'node:path';
import {
  askGit,
  catching,
  findTrunk,
  isBadInput,
  isCache,
  isOurs,
  listDir,
  lstat,
  nameOf,
  openWorkspace,
  readLocal,
  repoPath,
  sharedPath,
  type Workspace,
  writeLocal,
} from '../repo/index.ts';
import { FOREIGN, SOURCE_BUDGET } from './file-index.ts';
import { type Policy, type Refusal, realEntry, realPath } from './policy.ts';
import { type GitWords, gitChanges, ifAllKnown, readGitWords, withoutAlias } from './shell/git-rules.ts';
import { branchAfter, branchAt, isDryRun, pushesTo } from './shell/pushes.ts';
import type { Invocation, Script } from './shell/script.ts';
import { splitArguments, touchesOf } from './shell/touches.ts';
import type { ShellValue } from './shell/words.ts';

// The model may drop the stashes that it made.

const MODEL_STASHES = 'model-stashes';

/** Their commits, the newest first. */
export const listStashes = (ws: Workspace): string[] =>
  askGit(ws.root, ['stash', 'list', '--format=%H'])?.match(/^\w+$/gm) ?? [];

const modelStashes = (ws: Workspace): string[] => readLocal<string[]>(ws, MODEL_STASHES) ?? [];

/** `earlier` are the stashes from before a call. */
export function rememberModelStashes(ws: Workspace, earlier: readonly string[]): void {
  const known = modelStashes(ws);
  const own = listStashes(ws).filter((id) => known.includes(id) || !earlier.includes(id));
  if (own.join() !== known.join()) writeLocal(ws, MODEL_STASHES, own);
}

// The model may remove the ignored files that a tool makes again, and those that came from its own calls.

const MADE_FOLDER =
  /^(dist|builds?|out|outputs?|target|bin|obj|gen|generated|vendor|deps|pkg|coverage|htmlcov|te?mp|logs?|venv|site|Pods|DerivedData|test-results|.*(cache|-report|-static|[-_]build|\.egg-info).*|(dist|build|cmake-build)[-_.].*|_site|\.(next|nuxt|output|svelte-kit|astro|angular|docusaurus|turbo|nx|vite|vitest|yarn|nyc_output|venv|tox|nox|eggs|gradle|build|dart_tool|stack-work|te?mp))$/i;
const MADE_FILE =
  /\.(log|te?mp|pid|lock|map|tsbuildinfo|d\.[cm]?ts|[oad]|obj|so|dylib|dll|exe|wasm|node|class|jar|beam|tgz|whl|out|test|prof|lcov)$|cache$|^(\.?coverage|junit)\b|[-.]lock\./;
/** In a folder that git ignores whole, these are what a compiler wrote. */
const COMPILED_FILE = /\.([cm]?js|css|html)$/;
/** How many entries are looked at for one command. */
const MAX_WALKED = 5000;

/** Whether a file that was created at this time, in ms since the epoch, may have come from a call of the model's. */
export type IsModels = (born: number) => boolean;

/** Follows a script's commands in order, since one can change what the next would do. */
class LossFinder {
  readonly #policy: Policy;
  readonly #isModels: IsModels;
  /** By folder, the branch that an earlier command has checked out. */
  readonly #branches = new Map<string, ShellValue>();
  /** For each stash, the newest first, whether it may go. */
  #stashes: boolean[] | undefined;
  #hasWritten = false;
  #walked = 0;

  constructor(policy: Policy, isModels: IsModels) {
    this.#policy = policy;
    this.#isModels = isModels;
  }

  #push(git: GitWords, current: ShellValue): Refusal | undefined {
    const trunk = findTrunk(this.#policy.ws);
    // The setting may name a remote too, as in upstream/main.
    const name = trunk?.refs[0]?.replace(/^refs\/(heads|remotes\/[^/]+)\//, '');
    if (name === undefined || isDryRun(git) || !pushesTo(git, name, current)) return undefined;
    const text = `This would push to ${name}, the trunk, while a ticket is active. Only the person does that. You may push another branch.`;
    return { kind: 'loss', path: name, text };
  }

  #stash(git: GitWords): Refusal | undefined {
    const { subcommand, args } = git;
    const { ws } = this.#policy;
    const [verb, ref = '0'] = splitArguments(args, /^(-m|--message)$/).operands;
    const said = [subcommand, ...args].join(' ');
    const clears =
      /^(stash clear|update-ref -d (refs\/)?stash|reflog expire(?=.* --expire=(now|all))(?=.* (--all|(refs\/)?stash)))/;
    if (subcommand !== 'stash' && !clears.test(said) && !/^reflog delete.*stash@/.test(said)) return undefined;
    const own = modelStashes(ws);
    this.#stashes ??= listStashes(ws).map((id) => own.includes(id));
    const stashes = this.#stashes;
    const index = Number(/^(?:(?:refs\/)?stash(?:@\{|$))?(\d*)\}?$/.exec(ref)?.[1]);
    const isCertain = !args.includes(undefined) && index < stashes.length;
    let lost = -1;
    if (clears.test(said)) lost = stashes.splice(0).indexOf(false);
    else if (verb === 'drop' || verb === 'delete') lost = isCertain && !stashes.splice(index, 1)[0] ? index : -1;
    else if (verb === 'pop') stashes.splice(index, isCertain ? 1 : 0);
    // What was applied is in the work tree, so dropping it next is no more than a pop.
    else if (verb === 'apply') stashes.fill(true, index, isCertain ? index + 1 : 0);
    else if (verb === undefined || !/^(list|show|branch|create)$/.test(verb)) {
      const use = ifAllKnown(git);
      // With nothing to save, git makes no stash, and a later drop takes the person's.
      if (this.#hasWritten || !use || gitChanges(use)?.paths.length) stashes.unshift(true);
    }
    if (lost < 0) return undefined;
    const text =
      'This would destroy a stash of the person’s, of which no copy is kept. Leave it. You may drop a stash that you made.';
    return { kind: 'loss', path: 'refs/stash', text };
  }

  /** The first file at or below `path` that git ignores and that only the person has. */
  #irreplaceable(path: string): string | undefined {
    const { ws, ignored } = this.#policy;
    const stats = ++this.#walked > MAX_WALKED ? undefined : lstat(join(ws.root, path));
    if (!stats || isCache(path) || isOurs(path)) return undefined;
    const isMade = (folder: string): boolean =>
      folder !== '.' &&
      ((MADE_FOLDER.test(nameOf(folder)) && ignored.ignoresFolder(folder)) || isMade(dirname(folder)));
    if (isMade(stats.isDirectory() ? path : dirname(path))) return undefined;
    if (stats.isDirectory()) {
      const names = listDir(join(ws.root, path)).map(({ name }) => name);
      if (path !== '' && names.some((name) => name !== '.git' && FOREIGN.has(name))) return undefined;
      return names
        .values()
        .map((name) => this.#irreplaceable(path === '' ? name : `${path}/${name}`))
        .find(Boolean);
    }
    if (!stats.isFile() || stats.size === 0 || !ignored.ignoresFile(path) || MADE_FILE.test(nameOf(path)))
      return undefined;
    const isCompiled = COMPILED_FILE.test(path) && path.includes('/') && ignored.ignoresFolder(dirname(path));
    return isCompiled || this.#isModels(stats.birthtimeMs) ? undefined : path;
  }

  #removal(paths: readonly string[]): Refusal | undefined {
    const path = paths
      .values()
      .map((absolute) => repoPath(this.#policy.ws.root, realEntry(absolute)))
      .map((inside) => (inside === undefined ? undefined : this.#irreplaceable(inside)))
      .find(Boolean);
    if (path === undefined) return undefined;
    const text = `This would destroy ${path}, which git ignores, you did not make, and no copy is kept of. Remove only what you made or a build makes again. If it is in the way, move it aside, and tell the person.`;
    return { kind: 'loss', path, text };
  }

  #git(git: GitWords): Refusal | undefined {
    if (git.subcommand === 'clean') {
      const use = ifAllKnown(git);
      return use && this.#removal(gitChanges(use)?.paths ?? []);
    }
    if (!/^(push|stash|reflog|update-ref|checkout|switch|branch|rebase)$/.test(git.subcommand)) return undefined;
    const there = openWorkspace(git.cwd, {});
    const current = this.#branches.has(there.root) ? this.#branches.get(there.root) : branchAt(git.cwd);
    this.#branches.set(there.root, branchAfter(git, current));
    if (realPath(sharedPath(there)) !== realPath(sharedPath(this.#policy.ws))) return undefined;
    return git.subcommand === 'push' ? this.#push(git, current) : this.#stash(git);
  }

  judge(invocation: Invocation): Refusal | undefined {
    const git = invocation.program === 'git' ? readGitWords(invocation) : undefined;
    if (git) return this.#git(withoutAlias(git));
    const touches = touchesOf(invocation);
    this.#hasWritten ||= touches.some(({ path }) => repoPath(this.#policy.ws.root, realPath(path)));
    // The check around the call keeps a copy of a file that is removed by name.
    const uncopied = touches.filter(({ rule, path, isRecursive }) => {
      const stats = rule === 'remove' ? lstat(path) : undefined;
      return stats?.isDirectory() ? isRecursive : (stats?.size ?? 0) > SOURCE_BUDGET.fileBytes;
    });
    return this.#removal(uncopied.map(({ path }) => path));
  }
}

/** A command counts even where it may not run, since there is no second chance. */
export function judgeLosses(policy: Policy, { attempts }: Script, isModels: IsModels): Refusal | undefined {
  const finder = new LossFinder(policy, isModels);
  return attempts
    .values()
    .map((invocation) => catching(isBadInput, () => finder.judge(invocation)))
    .find(Boolean);
}
