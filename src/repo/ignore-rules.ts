import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import ignore, { type Ignore } from 'ignore';
import { catching, isSystemError } from './errors.ts';
import { ancestorsOf, childOf, parentOf, readBytes } from './files.ts';
import { askGit, at, type Repo, splitNul } from './git.ts';

/**
 * What git ignores. Each .gitignore is read once and kept until `forget`, so that a command can be judged by the
 * rules from before it ran.
 */
export class IgnoreRules {
  readonly #repo: Repo;
  readonly #byFolder = new Map<string, Ignore | undefined>();
  readonly #folders = new Map<string, boolean>();
  #shared: Ignore | undefined;
  /** Tracked files are never ignored, nor are the folders that lead to them. */
  #tracked: ReadonlySet<string> | undefined;

  constructor(repo: Repo) {
    this.#repo = repo;
  }

  #parse(...files: readonly string[]): Ignore | undefined {
    const text = files.map((file) => catching(isSystemError, () => readBytes(file)?.toString()) ?? '').join('\n');
    return text.trim() === ''
      ? undefined
      : ignore({ ignorecase: this.#repo.ignoresCase, allowRelativePaths: true }).add(text);
  }

  #sharedRules(): Ignore {
    const { root, env } = this.#repo;
    this.#shared ??=
      this.#parse(
        askGit(root, ['config', '--path', 'core.excludesFile']) ??
          join(env.XDG_CONFIG_HOME || join(homedir(), '.config'), 'git', 'ignore'),
        resolve(root, askGit(root, ['rev-parse', '--git-path', 'info/exclude']) ?? '.git/info/exclude'),
      ) ?? ignore({ allowRelativePaths: true });
    return this.#shared;
  }

  /** Reads a folder's rules now, unless they are known. `absent` records that it has none. */
  load(folder: string, absent = false): Ignore | undefined {
    if (!this.#byFolder.has(folder))
      this.#byFolder.set(folder, absent ? undefined : this.#parse(at(this.#repo, childOf(folder, '.gitignore'))));
    return this.#byFolder.get(folder);
  }

  forget(folder: string): void {
    this.#byFolder.delete(folder);
    this.#folders.clear();
    this.#tracked = undefined;
  }

  #matches(path: string, suffix: string): boolean {
    if (path === '') return false;
    if (this.#matchesFolder(parentOf(path))) return true;
    // The nearest file with a rule for the path decides.
    for (const folder of ['', ...ancestorsOf(path)].reverse()) {
      const verdict = this.load(folder)?.test(`${path.slice(folder === '' ? 0 : folder.length + 1)}${suffix}`);
      if (verdict?.ignored || verdict?.unignored) return verdict.ignored;
    }
    return this.#sharedRules().ignores(`${path}${suffix}`);
  }

  #matchesFolder(folder: string): boolean {
    if (!this.#folders.has(folder)) this.#folders.set(folder, this.#matches(folder, '/'));
    return this.#folders.get(folder) === true;
  }

  #isTracked(path: string): boolean {
    const args = ['ls-files', '-z', '--cached', '--ignored', '--exclude-standard'];
    const withFolders = (file: string): string[] => [file, ...ancestorsOf(file)];
    this.#tracked ??= new Set(splitNul(askGit(this.#repo.root, args) ?? '').flatMap(withFolders));
    return this.#tracked.has(path);
  }

  ignoresFile(path: string): boolean {
    return this.#matches(path, '') && !this.#isTracked(path);
  }

  ignoresFolder(path: string): boolean {
    return this.#matchesFolder(path) && !this.#isTracked(path);
  }
}
