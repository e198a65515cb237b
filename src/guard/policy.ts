// What the model may write, as the machine's current state has it.

import { readlinkSync, realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, isAbsolute, join, posix, resolve, win32 } from 'node:path';
import { fileURLToPath } from 'node:url';
import { phaseOf, ticketMeta } from '../../machines/snapshot.ts';
import type { WritePolicy } from '../../machines/vocabulary.ts';
import {
  catching,
  DENY_SENTINEL,
  EVIDENCE,
  evidenceDirOf,
  FINDINGS,
  HANDOFFS,
  type IgnoreRules,
  isCache,
  isOurs,
  isSupportFile,
  isSystemError,
  isTrustRoot,
  isWithin,
  LEGACY_ARCHIVE,
  LENS_NOTES,
  LESSONS,
  listFirst,
  lstat,
  POINTER,
  ROOT_LEDGER,
  repoPath,
  reportPathOf,
  SCRATCH,
  SEGMENTS,
  SHARDED_ARCHIVE,
  specPathOf,
  TRUST_ROOTS,
  type Workspace,
} from '../repo/index.ts';
import { isAddableTest, mayHoldInlineTests } from '../tests/index.ts';
import {
  type ActiveTicket,
  isActive,
  Ownership,
  ownershipOf,
  type Rails,
  storePaths,
  type Ticket,
  type TicketState,
} from '../ticket/index.ts';

// Where a path that the model gave really leads.

const MAX_LINKS = 40;

/** Git Bash, WSL and Cygwin write `C:\x` as `/c/x`, `/mnt/c/x` and `/cygdrive/c/x`. */
export function fromShellDrive(path: string): string {
  const [, drive, rest = ''] = /^\/(?:mnt\/|cygdrive\/)?([a-z])(?:\/([^\\]*))?$/i.exec(path) ?? [];
  return drive ? `${drive.toUpperCase()}:\\${rest.replaceAll('/', '\\')}` : path;
}

/** The path that pi's `write` and `edit` open. pi does not export its resolver; a test compares the two. */
export function resolveAsPi(
  given: string,
  cwd: string,
  windows: boolean = process.platform === 'win32',
  home: string = homedir(),
): string {
  const paths = windows ? win32 : posix;
  const path = windows ? fromShellDrive(given) : given;
  const isHome = path === '~' || path.startsWith('~/') || (windows && path.startsWith('~\\'));
  const resolved = paths.resolve(
    cwd,
    isHome ? paths.join(home, path.slice(2)) : path.startsWith('file://') ? fileURLToPath(path, { windows }) : path,
  );
  // Windows opens the same file with a device prefix, a stream name, or trailing dots and spaces.
  return windows
    ? resolved
        .replace(/^\\\\[?.]\\(?=[a-z]:)/i, '')
        .replace(/::\$DATA$/i, '')
        .replace(/[. ]+(?=\\|$)/g, '')
    : resolved;
}

/** Follows symlinks as a write would, through parts that do not exist yet. */
export function realPath(absolute: string, links = 0): string {
  const stats = catching(isSystemError, () => lstat(absolute));
  const real = stats && catching(isSystemError, () => realpathSync.native(absolute));
  if (real) return real;
  if (dirname(absolute) === absolute || links > MAX_LINKS) return absolute;
  const folder = realPath(dirname(absolute), links);
  return stats?.isSymbolicLink()
    ? realPath(resolve(folder, readlinkSync(absolute)), links + 1)
    : join(folder, basename(absolute));
}

/** For removing or renaming, which act on a link itself. */
export const realEntry = (absolute: string): string => join(realPath(dirname(absolute)), basename(absolute));

/** How the guard names a file: relative to the root, or absolute outside it. */
export const keyOf = (ws: Workspace, absolute: string): string => repoPath(ws.root, absolute) ?? absolute;

/** Files of these kinds are put back after a call that changed them. */
export type GuardedKind = 'handoff' | 'protected' | 'spec' | 'rail';

export interface Refusal {
  readonly kind: GuardedKind | 'phase' | 'scope' | 'fence' | 'loss';
  readonly path: string;
  /** What, why, and the next step. */
  readonly text: string;
}

const HANDOFF_ROOTS = [HANDOFFS, DENY_SENTINEL];
/** What only the engine writes. */
const RECORD = [POINTER, ROOT_LEDGER, SEGMENTS, FINDINGS, LEGACY_ARCHIVE, SHARDED_ARCHIVE, '.adlc/ticket-transactions'];

export const KIND_NAMES: Readonly<Record<GuardedKind, string>> = {
  handoff: 'a handoff record',
  protected: 'a protected lifecycle file',
  spec: 'the approved spec',
  rail: 'a rail',
};

const ADVICE: Readonly<Record<GuardedKind, string>> = {
  handoff: 'Only the person changes those, with /adlc-handoff.',
  protected: 'Only the person and the engine change those. Reading is fine, and notes may go elsewhere in .adlc/.',
  spec: 'If it is wrong, propose the change with adlc_propose.',
  rail: 'Change the code, not the test. If the test is wrong, propose the change with adlc_propose.',
};

export function describePolicy(writes: WritePolicy, ticket: Ticket): string {
  const mayHaveRust = !ticket.scope?.length || ticket.scope.some((glob) => !/\.(?!rs$)\w+$/.test(glob));
  return {
    anything: 'any file',
    nothing: 'no file of the repository',
    spec: `only the spec, ${specPathOf(ticket.id)}`,
    rails: `only the rails of the ticket, and their fixtures and helpers in test folders${mayHaveRust ? ', and in a Rust file in scope the items under #[cfg(test)]' : ''}`,
    scope: 'files in the scope of the ticket, with their lock files and the changelog, but not what P3 froze',
    lessons: `only ${LESSONS}/`,
  }[writes];
}

export class Policy {
  readonly ws: Workspace;
  readonly state: TicketState;
  readonly ignored: IgnoreRules;
  /** Absent when no ticket is enforced: only the handoff files are closed then. */
  readonly active: ActiveTicket | undefined;
  readonly rails: Rails;
  readonly guardsRails: boolean;
  /** The files and folders that are guarded whole, rails aside. */
  readonly roots: ReadonlyMap<string, GuardedKind>;
  readonly #ownership: Ownership;
  readonly #local: string;

  constructor(ws: Workspace, state: TicketState, ignored: IgnoreRules) {
    const active = isActive(state) && state.snapshot.hasTag('enforcing') ? state : undefined;
    const roots = new Map<string, GuardedKind>(HANDOFF_ROOTS.map((path) => [path, 'handoff']));
    // Otherwise the model could come back to a ticket whose record it had rewritten, or to none.
    if (state.away) for (const path of [...TRUST_ROOTS, ...RECORD, ...storePaths(ws)]) roots.set(path, 'protected');
    if (active) {
      const { ticket, snapshot } = active;
      for (const path of [...TRUST_ROOTS, ...RECORD, ...storePaths(ws), evidenceDirOf(ticket.id)])
        roots.set(path, 'protected');
      if (snapshot.context.approvedSpec) roots.set(specPathOf(ticket.id), 'spec');
      if (typeof ticket.sliceOf === 'string') roots.set(specPathOf(ticket.sliceOf), 'spec');
    }
    this.ws = ws;
    this.state = state;
    this.ignored = ignored;
    this.active = active;
    this.roots = roots;
    this.#ownership = active ? ownershipOf(ws, active, ignored) : new Ownership(ws, [], [], ignored);
    this.rails = this.#ownership.rails;
    this.guardsRails = ticketMeta(state.snapshot).writes !== 'rails';
    this.#local = keyOf(ws, ws.local);
  }

  #isIn(path: string, folder: string): boolean {
    return this.ws.ignoresCase ? isWithin(path.toLowerCase(), folder.toLowerCase()) : isWithin(path, folder);
  }

  #isRail(path: string): boolean {
    return !isAbsolute(path) && this.rails.has(path) && !this.#isAddableTest(path) && !this.#isOpenSnapshot(path);
  }

  #isOpenSnapshot(path: string): boolean {
    return this.state.snapshot.hasTag('builds') && this.#ownership.isRailSnapshot(path);
  }

  #isAddableTest(path: string): boolean {
    return this.active !== undefined && !isAbsolute(path) && isAddableTest(this.ws, this.active, this.rails, path);
  }

  /** How much of a file P3 may write now. */
  railAccess(path: string): 'whole file' | 'test items' | undefined {
    if (this.guardsRails || isAbsolute(path)) return undefined;
    if (this.rails.has(path) || (isSupportFile(path) && !isOurs(path))) return 'whole file';
    return mayHoldInlineTests(path) && !isOurs(path) && this.#ownership.scope.matches(path) ? 'test items' : undefined;
  }

  #isInScope(path: string): boolean {
    return isAbsolute(path) || ['scope', 'companion', 'rail-snapshot'].includes(this.#ownership.classify(path));
  }

  rootKindOf(path: string): GuardedKind | undefined {
    for (const [root, kind] of this.roots) if (this.#isIn(path, root)) return kind;
    return undefined;
  }

  guardedKindOf(path: string): GuardedKind | undefined {
    return this.rootKindOf(path) ?? (this.guardsRails && this.#isRail(path) ? 'rail' : undefined);
  }

  /** Whether a guarded file could lie in or below a folder. */
  mayHoldGuarded(folder: string): boolean {
    for (const root of this.roots.keys()) if (this.#isIn(root, folder) || this.#isIn(folder, root)) return true;
    return this.guardsRails && !isAbsolute(folder) && this.rails.mayHold(folder);
  }

  guardedRefusal(path: string, kind: GuardedKind | undefined = this.guardedKindOf(path)): Refusal | undefined {
    if (!kind) return undefined;
    const isFrozen = this.active?.snapshot.context.freeze;
    if (kind === 'rail' && !isFrozen)
      return { kind, path, text: `${path} is a rail, and rails are written in P3. Finish this phase first.` };
    return { kind, path, text: `${path} is ${kind === 'rail' ? 'a frozen rail' : KIND_NAMES[kind]}. ${ADVICE[kind]}` };
  }

  #isAlwaysWritable(path: string, ticket: string): boolean {
    if (isAbsolute(path) || isCache(path)) return true;
    if (isOurs(path)) return ![specPathOf(ticket), LESSONS, LENS_NOTES].some((closed) => this.#isIn(path, closed));
    return this.ignored.ignoresFile(path) || path === reportPathOf(this.ws);
  }

  /** `path` is relative to the root, or absolute outside it. */
  refusal(path: string): Refusal | undefined {
    const guarded = this.guardedRefusal(path, this.#isIn(path, this.#local) ? 'protected' : undefined);
    if (guarded || !this.active) return guarded;
    const { ticket, snapshot } = this.active;
    if (this.#isIn(path, EVIDENCE) || isTrustRoot(path, this.ws.ignoresCase))
      return this.guardedRefusal(path, 'protected');
    const { writes, doctrine } = ticketMeta(snapshot);
    const isOpen = {
      anything: (): boolean => true,
      nothing: (): boolean => false,
      spec: (): boolean => this.#isIn(path, specPathOf(ticket.id)),
      rails: (): boolean => this.railAccess(path) !== undefined,
      scope: (): boolean => !isOurs(path) && (this.#isInScope(path) || this.#isAddableTest(path)),
      lessons: (): boolean => this.#isIn(path, LESSONS),
    }[writes];
    if (isOpen() || this.#isAlwaysWritable(path, ticket.id)) return undefined;
    if (writes === 'scope' && !isOurs(path)) {
      const text = `${path} is outside the scope (${listFirst(ticket.scope ?? [])}). If the ticket needs it, call adlc_propose with that scope. Throwaway files go in ${SCRATCH}/.`;
      return { kind: 'scope', path, text };
    }
    const when = snapshot.hasTag('paused') ? 'while the ticket is blocked' : `in ${phaseOf(snapshot)}`;
    const text = `${path} is closed: ${when} you may write ${describePolicy(writes, ticket)}. ${doctrine} If this file must change now, propose it with adlc_propose.`;
    return { kind: 'phase', path, text };
  }
}
