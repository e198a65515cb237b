// Which files a ticket's rail globs cover.

import { realpathSync } from 'node:fs';
import { byUnits } from '../repo/base-hash.ts';
import { childOf, isWithin, parentOf, repoPath } from '../repo/base-paths.ts';
import { attempt } from '../repo/errors.ts';
import { listDir, lstat } from '../repo/files.ts';
import { at } from '../repo/git-repo.ts';
import { type Glob, Globs } from '../repo/glob.ts';
import type { IgnoreRules } from '../repo/ignore-rules.ts';
import { isOurs } from '../repo/layout.ts';
import type { Workspace } from '../repo/workspace.ts';
import { isCache } from '../repo/workspace-path-kinds.ts';

/** What a build or a test run writes. Where git ignores it, it is no rail. */
const OUTPUT =
  /(^|\/)\.?(dist|build|target|out|output|tmp|temp|logs?|coverage|cache|venv|test-results)(\/|$)|\.(log|tmp|out|o|class)$/;

const realPathIn = (ws: Workspace, path: string): string | undefined =>
  attempt(() => repoPath(ws.root, realpathSync.native(at(ws, path)))).value;

export class Rails {
  readonly patterns: readonly string[];
  readonly #globs: Globs;
  readonly #ws: Workspace;
  readonly #ignored: IgnoreRules;

  constructor(ws: Workspace, patterns: readonly string[], ignored: IgnoreRules) {
    this.patterns = patterns;
    const behindLinks = new Globs(patterns).readings.flatMap(({ base, pattern }) => {
      const real = realPathIn(ws, base);
      return real && real !== base ? [real + pattern.slice(base.length)] : [];
    });
    this.#globs = new Globs([...patterns, ...behindLinks], ws.ignoresCase);
    this.#ws = ws;
    this.#ignored = ignored;
  }

  /** What a glob names outright is never a by-product: only the part that its wildcards reach can be. */
  #isByproduct(glob: Glob, path: string, isFolder: boolean): boolean {
    const reached = path.slice(glob.base.length);
    if (reached === '') return false;
    if (isCache(reached) || (isOurs(path) && !isOurs(glob.base))) return true;
    if (OUTPUT.test(reached)) return isFolder ? this.#ignored.ignoresFolder(path) : this.#ignored.ignoresFile(path);
    return glob.base === '' && this.#ignored.ignoresFolder(isFolder ? path : parentOf(path));
  }

  has(path: string): boolean {
    if (!this.#globs.matches(path)) return false;
    const globs = this.#globs.matching(path);
    return globs.length === 0 || globs.some((glob) => !this.#isByproduct(glob, path, false));
  }

  /** Whether a rail could lie in or below a folder. */
  mayHold(folder: string): boolean {
    const fold = (path: string): string => (this.#ws.ignoresCase ? path.toLowerCase() : path);
    return this.#globs.readings.some(
      (glob) =>
        isWithin(fold(glob.base), fold(folder)) ||
        (isWithin(fold(folder), fold(glob.base)) && !this.#isByproduct(glob, folder, true)),
    );
  }

  /** The folders of which every file is a rail. */
  wholeFolders(): string[] {
    const bases = this.#globs.readings.filter((glob) => glob.coversBase).map((glob) => glob.base);
    return bases.filter((base) => base !== '' && lstat(at(this.#ws, base))?.isDirectory());
  }

  /** Every rail on disk, ignored by git or not, sorted. */
  list(): string[] {
    const walk = (folder: string): string[] =>
      listDir(at(this.#ws, folder)).flatMap((entry) => {
        const path = childOf(folder, entry.name);
        if (entry.isDirectory()) return this.mayHold(path) ? walk(path) : [];
        return this.has(path) ? [path] : [];
      });
    return this.patterns.length === 0 ? [] : walk('').sort(byUnits);
  }
}
