// Whose file is this? One answer for the guard, the gates, proposals, the commit and CI.

import { realpathSync } from 'node:fs';
import type { Amendment, Freeze, FrozenItems, TicketContext } from '../../machines/vocabulary.ts';
import {
  askGit,
  at,
  attempt,
  byUnits,
  childOf,
  type Glob,
  Globs,
  IgnoreRules,
  isCache,
  isChangelog,
  isOurs,
  isSnapshot,
  isTrustRoot,
  isWithin,
  listDir,
  lstat,
  nameOf,
  parentOf,
  repoPath,
  splitNul,
  type Workspace,
} from '../repo/index.ts';
import { replay, stepsOf } from './history.ts';
import { readLedger } from './ledger.ts';
import { readLocalRecord, updateLocalRecord } from './local-record.ts';
import type { ActiveTicket } from './state.ts';
import { slicesOf, type Ticket } from './ticket.ts';

// Files that follow from a change, and so need no place in a ticket's scope: lock files and the changelog.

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

export const isManifest = (path: string): boolean => Object.hasOwn(LOCK_FILES, nameOf(path));

export const isLockFile = (path: string): boolean =>
  Object.values(LOCK_FILES).some((names) => names.includes(nameOf(path)));

export function followsFromScope(ws: Workspace, scope: Globs, path: string): boolean {
  const manifests = Object.keys(LOCK_FILES).filter((manifest) => LOCK_FILES[manifest]?.includes(nameOf(path)));
  if (manifests.length === 0) return isChangelog(path);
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

// Which files a ticket's rail globs cover.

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

export type PathClass =
  /** Decides how the gates work. Only the person changes it. */
  | 'trust-root'
  /** In .adlc or .omo: the lifecycle's own files, and notes. */
  | 'record'
  | 'rail'
  /** Where a test runner keeps the snapshots of a rail that the ticket wrote. The build may add entries. */
  | 'rail-snapshot'
  | 'scope'
  /** Follows from a change in scope: a lock file or the changelog. */
  | 'companion'
  /** Outside the scope, and changed by a proposal that the person agreed to. */
  | 'amended'
  | 'stray';

/** A parent answers for the work of its slices. */
export const withSlices = ({ ticket, store }: ActiveTicket): Ticket[] => [ticket, ...slicesOf(ticket, store.tickets)];

function contextsWithSlices(ws: Workspace, { ticket, store, snapshot }: ActiveTicket): TicketContext[] {
  const slices = slicesOf(ticket, store.tickets).map(({ id }) => replay(stepsOf(readLedger(ws), id)));
  return [...slices, snapshot].map(({ context }) => context);
}

export const amendmentsOf = (ws: Workspace, active: ActiveTicket): Amendment[] =>
  contextsWithSlices(ws, active).flatMap(({ amendments }) => amendments);

/** The freeze, in which what the slices' P3 wrote counts as written for their parent. */
export function withSliceFreezes(ws: Workspace, active: ActiveTicket, freeze: Freeze): Freeze {
  const slices = contextsWithSlices(ws, active)
    .slice(0, -1)
    .flatMap((context) => context.freeze ?? []);
  if (slices.length === 0) return freeze;
  const { written, markers, inline, ties } = mergeFreezes([...slices, freeze]);
  return { ...freeze, written, markers, inline, ties };
}

/** The freezes of several tickets as one. Of a file in two, the later one counts. */
export function mergeFreezes(freezes: readonly Freeze[]): Freeze {
  const inline: Record<string, FrozenItems> = {};
  for (const [path, items] of freezes.flatMap((freeze) => Object.entries(freeze.inline ?? {})))
    inline[path] = { ...inline[path], ...items };
  const ties: Record<string, readonly string[]> = {};
  for (const [key, tests] of freezes.flatMap((freeze) => Object.entries(freeze.ties ?? {})))
    ties[key] = [...(ties[key] ?? []), ...tests];
  const joinedRecords = <T>(pick: (freeze: Freeze) => Readonly<Record<string, T>> | undefined): Record<string, T> =>
    Object.assign({}, ...freezes.map(pick));
  return {
    globs: freezes.flatMap(({ globs }) => globs),
    rails: joinedRecords(({ rails }) => rails),
    runner: joinedRecords(({ runner }) => runner),
    joined: joinedRecords(({ joined }) => joined),
    commit: freezes.at(-1)?.commit ?? null,
    written: [...new Set(freezes.flatMap(({ written = [] }) => written))],
    support: freezes.flatMap(({ support = [] }) => support),
    markers: freezes.flatMap(({ markers = [] }) => markers),
    inline,
    ties,
  };
}

/** Runners name a snapshot file, or its folder, after the test file. One that P3 wrote is a rail like any other. */
export function isRailSnapshot({ written = [], inline = {}, joined = {} }: Freeze, path: string): boolean {
  if (!isSnapshot(path) || (written.includes(path) && !(path in joined))) return false;
  return [...written, ...Object.keys(inline)].some((rail) => {
    const stem = nameOf(rail).replace(/\.\w+$/, '');
    const names = path.slice(parentOf(rail).length).split(/\/|__/);
    return (
      !isSnapshot(rail) && isWithin(path, parentOf(rail)) && names.some((name) => `${name}.`.startsWith(`${stem}.`))
    );
  });
}

/** A ticket's terms with its slices and amendments folded in. */
export class Ownership {
  /** The ticket's own rails, with the support files that froze beside them. */
  readonly rails: Rails;
  /** An empty scope allows every file. */
  readonly scope: Globs;
  readonly #ws: Workspace;
  readonly #freeze: Freeze | null;
  readonly #otherRails: Globs;
  readonly #written: ReadonlySet<string>;
  readonly #amended: ReadonlySet<string>;

  /** The contexts are those of `tickets`, as far as they have begun, with the ticket's own last. */
  constructor(ws: Workspace, tickets: readonly Ticket[], contexts: readonly TicketContext[], ignored: IgnoreRules) {
    const [ticket, ...slices] = tickets;
    this.#ws = ws;
    this.#freeze = contexts.at(-1)?.freeze ?? null;
    this.rails = new Rails(ws, [...(ticket?.rails ?? []), ...(this.#freeze?.support ?? [])], ignored);
    this.scope = new Globs(
      tickets.flatMap(({ scope }) => (scope?.length ? scope : '**')),
      ws.ignoresCase,
    );
    // A glob that was taken off the ticket after the freeze still froze its files.
    this.#otherRails = new Globs(
      [...slices.flatMap(({ rails = [] }) => rails), ...(this.#freeze?.globs ?? [])],
      ws.ignoresCase,
    );
    this.#written = new Set(contexts.flatMap(({ freeze }) => freeze?.written ?? []));
    this.#amended = new Set(contexts.flatMap(({ amendments }) => amendments.flatMap(({ files }) => files)));
  }

  /** `path` is relative to the root. */
  classify(path: string): PathClass {
    if (isTrustRoot(path, this.#ws.ignoresCase)) return 'trust-root';
    if (this.isRailSnapshot(path)) return 'rail-snapshot';
    if (this.rails.has(path)) return 'rail';
    if (isOurs(path)) return 'record';
    if (this.scope.matches(path)) return 'scope';
    if (this.#otherRails.matches(path) || this.#written.has(path)) return 'rail';
    if (followsFromScope(this.#ws, this.scope, path)) return 'companion';
    return this.#amended.has(path) ? 'amended' : 'stray';
  }

  isRailSnapshot(path: string): boolean {
    return this.#freeze !== null && isRailSnapshot(this.#freeze, path);
  }

  /** Whether a change to the file is the ticket's to make. */
  covers(path: string): boolean {
    return !isCache(path) && !['trust-root', 'record', 'stray'].includes(this.classify(path));
  }
}

export const ownershipOf = (ws: Workspace, active: ActiveTicket, ignored = new IgnoreRules(ws)): Ownership =>
  new Ownership(ws, withSlices(active), contextsWithSlices(ws, active), ignored);

/** The strays that the model's calls made. Only those are the model's to undo. */
export const modelStrays = (ws: Workspace, ticket: string): Set<string> => new Set(readLocalRecord(ws, ticket).strays);

export function rememberModelStrays(ws: Workspace, ticket: string, paths: readonly string[]): void {
  if (paths.length > 0)
    updateLocalRecord(ws, ticket, ({ strays = [] }) => ({ strays: [...new Set([...strays, ...paths])] }));
}
