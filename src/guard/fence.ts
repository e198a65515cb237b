// The fence around a worker: it writes only in its own repository, in temporary folders and in its tools' caches.

import { mkdirSync } from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import { dirname, isAbsolute, join } from 'node:path';
import {
  at,
  catching,
  isBadInput,
  isSystemError,
  lstat,
  ownWorkRecord,
  repoPath,
  SCRATCH,
  settingsOrDefaults,
  sharedPath,
  type Workspace,
  workspaceAt,
  wrappingCommands,
} from '../repo/index.ts';
import { type Refusal, realEntry, realPath, resolveAsPi } from './policy.ts';
import { sandboxed, sandboxProblem, type Zone } from './sandbox.ts';
import { readGitCall } from './shell/git-rules.ts';
import { type Invocation, onlyReads, type Script } from './shell/script.ts';
import { touchesOf } from './shell/touches.ts';

/** Some devices are links to wherever a stream leads, and on Windows the shell only pretends to have them. */
const DEVICE = /^(\w:)?[\\/]dev[\\/]/;
const TEMPORARY = ['/dev', '/proc', '/tmp', '/var/tmp', '/var/folders'];

/** Caches in the home folder that a tool cannot do without. They are made if the project has the tool's manifest. */
const NEEDED_CACHES: Readonly<Record<string, readonly string[]>> = {
  '.npm': ['package.json'],
  '.cargo': ['Cargo.toml'],
  'go/pkg': ['go.mod', 'go.work'],
  '.m2': ['pom.xml'],
  '.gradle': ['gradlew', 'build.gradle', 'build.gradle.kts'],
};
const OTHER_CACHES =
  `Library/Caches Library/pnpm/store .local/share/pnpm/store .pnpm-store .yarn/berry .bun/install/cache
  .node-gyp .local/share/uv .local/share/virtualenvs .local/share/hatch .bundle/cache .composer/cache .ivy2 .sbt .nuget
  .dotnet .pub-cache .hex .stack .cabal .ccache .conan2`.split(/\s+/);
/** The variables that move a cache, or name a folder for passing files. */
const CACHE_VARIABLES = `XDG_RUNTIME_DIR npm_config_cache NPM_CONFIG_CACHE YARN_CACHE_FOLDER DENO_DIR PIP_CACHE_DIR
  UV_CACHE_DIR CARGO_HOME CARGO_TARGET_DIR GOCACHE GOMODCACHE GOTMPDIR GRADLE_USER_HOME CCACHE_DIR SCCACHE_DIR`.split(
  /\s+/,
);
/** With these a worker could push, or act as the person elsewhere. */
const CREDENTIALS = ['.ssh', '.git-credentials', '.config/gh', '.aws', '.pi/agent/auth.json'];

function cachesOf(ws: Workspace, home: string): string[] {
  const { env } = ws;
  const needed = Object.entries(NEEDED_CACHES).filter(([, manifests]) => manifests.some((name) => lstat(at(ws, name))));
  const general = env.XDG_CACHE_HOME || join(home, '.cache');
  // Inside the fence, no tool could make its folder.
  for (const folder of [general, ...needed.map(([name]) => join(home, name))])
    catching(isSystemError, () => mkdirSync(folder, { recursive: true }));
  return [
    general,
    ...[...Object.keys(NEEDED_CACHES), ...OTHER_CACHES].map((name) => join(home, name)),
    ...CACHE_VARIABLES.map((name) => env[name] ?? ''),
    env.GOPATH ? join(env.GOPATH.split(':')[0] ?? '', 'pkg') : '',
  ];
}

const holds = (folder: string, path: string): boolean => repoPath(folder, path) !== undefined;

const accessAt = (zones: readonly Zone[], path: string): Zone['access'] | undefined =>
  zones.findLast((zone) => holds(zone.path, path))?.access;

/** Ordered so that a folder comes before those in it. Of two zones at one path, the later one holds. */
function zonesOf(ws: Workspace, checkout: Workspace): Zone[] {
  const home = ws.env.HOME || homedir();
  const cargo = ws.env.CARGO_HOME || join(home, '.cargo');
  const opened = settingsOrDefaults(checkout).work.writable.map((path) =>
    resolveAsPi(path, checkout.root, undefined, home),
  );
  const zones = (access: Zone['access'], ...paths: readonly string[]): Zone[] =>
    paths
      .filter((path) => isAbsolute(path) && catching(isSystemError, () => lstat(path)))
      .map((path) => ({ path: realPath(path), access }));
  const all = [
    // Beside the worker's repository are those of the other workers.
    ...zones('read', '/', home, dirname(ws.root)),
    ...zones('write', ...TEMPORARY, tmpdir(), ...cachesOf(ws, home)),
    ...zones('read', ...['bin', 'config.toml'].map((name) => join(cargo, name))),
    ...zones('read', checkout.root, dirname(sharedPath(checkout))),
    ...zones('none', ...CREDENTIALS.map((name) => join(home, name))),
    ...zones('write', ws.root, ws.gitDir ?? '', ...opened),
  ].sort((a, b) => a.path.length - b.path.length);
  // Each zone costs every command a mount, so those that change nothing are left out.
  return all.filter(({ path, access }, index) => accessAt(all.slice(0, index), path) !== access);
}

export class Fence {
  readonly #zones: readonly Zone[];
  readonly #checkout: Workspace;

  /** `ws` is the worker's repository, and `checkout` the person's. */
  constructor(ws: Workspace, checkout: Workspace) {
    this.#zones = zonesOf(ws, checkout);
    this.#checkout = checkout;
  }

  /** Whether the system holds the fence up. If not, there are only the refusals before a call. */
  get isEnforced(): boolean {
    return fenceProblem(this.#checkout) === undefined;
  }

  /** `inner` are further zones inside the repository. */
  wrap(command: string, inner: readonly Zone[] = []): string {
    return `unset SSH_AUTH_SOCK; ${sandboxed([...this.#zones, ...inner], command)}`;
  }

  /** Every command that `action` runs is inside the fence. */
  around<T>(action: () => Promise<T>): Promise<T> {
    return this.isEnforced ? wrappingCommands((command) => this.wrap(command), action) : action();
  }

  /** `path` is real. A folder that is removed whole must not hold a closed one either. */
  #isOpen(path: string, isWhole = false): boolean {
    const holdsClosed = isWhole && this.#zones.some((zone) => zone.access !== 'write' && holds(path, zone.path));
    return accessAt(this.#zones, path) === 'write' && !holdsClosed;
  }

  judgePath(path: string, isWhole = false): Refusal | undefined {
    if (this.#isOpen(path, isWhole)) return undefined;
    const text = `${path} is outside your repository, which is the working folder: use paths inside it. Throwaway files go in ${SCRATCH}/ or ${tmpdir()}.`;
    return { kind: 'fence', path, text };
  }

  #judgeInvocation(invocation: Invocation): Refusal | undefined {
    const git = invocation.program === 'git' ? readGitCall(invocation) : undefined;
    const { cwd } = git ?? invocation;
    const words = git ? ['git', git.subcommand, ...git.args] : [invocation.program, ...invocation.args];
    const touches = touchesOf(invocation);
    // What a program does inside cannot be seen, so only those that read, or name what they write, run there.
    const isOpaque = touches.length === 0 && !onlyReads(words);
    const isInCheckout = cwd && holds(this.#checkout.root, realPath(cwd));
    const made = invocation.program === 'mkdir' ? touchesOf({ ...invocation, program: 'touch' }) : [];
    return [
      isOpaque && isInCheckout ? this.judgePath(realPath(cwd)) : undefined,
      ...[...touches, ...made]
        .filter(({ how, path }) => !DEVICE.test(path) && !(how === 'create' && lstat(path)))
        .map(({ how, path, isRecursive }) =>
          this.judgePath(how === 'remove' || how === 'replace' ? realEntry(path) : realPath(path), isRecursive),
        ),
    ].find(Boolean);
  }

  /** Nothing outside the repository is put back after a call, so a command counts even where it may not run. */
  judgeScript({ attempts }: Script): Refusal | undefined {
    return attempts
      .values()
      .map((invocation) => catching(isBadInput, () => this.#judgeInvocation(invocation)))
      .find(Boolean);
  }
}

/** Why the system does not hold the fence up for this checkout's workers, or nothing. */
export const fenceProblem = (checkout: Workspace): string | undefined =>
  settingsOrDefaults(checkout).work.sandbox ? sandboxProblem() : '"work.sandbox" is false';

/** For the plan of `work`. */
export function describeFence(checkout: Workspace): string {
  const problem = fenceProblem(checkout);
  return problem
    ? `Workers run with no sandbox, because ${problem}. The guard refuses the writes outside their repositories that it can see, but a program that they run can change any file of yours.`
    : 'A worker can write only in its own repository, temporary folders and tool caches.';
}

/** Kept for the life of the process, so that a call which damages the record takes no fence away. */
const fences = new Map<string, Fence>();

/** Undefined unless `ws` is a repository that `work` made. */
export function fenceOf(ws: Workspace): Fence | undefined {
  const checkout = fences.has(ws.root) ? undefined : ownWorkRecord(ws)?.checkout;
  if (checkout) fences.set(ws.root, new Fence(ws, workspaceAt(checkout, ws.env)));
  return fences.get(ws.root);
}

/** Runs `action` inside the fence of `ws`, if it has one. */
export const withinFence = <T>(ws: Workspace, action: () => Promise<T>): Promise<T> =>
  fenceOf(ws)?.around(action) ?? action();
