// What the model may write, as the machine's current state has it.

import { isAbsolute } from 'node:path';
import { phaseOf, ticketMeta } from '../../machines/snapshot.ts';
import type { WritePolicy } from '../../machines/vocabulary.ts';
import { isWithin } from '../repo/base-paths.ts';
import type { IgnoreRules } from '../repo/ignore-rules.ts';
import * as layout from '../repo/layout.ts';
import { LESSONS, specPathOf } from '../repo/layout.ts';
import { reportPathOf } from '../repo/settings.ts';
import { listFirst } from '../repo/text.ts';
import type { Workspace } from '../repo/workspace.ts';
import { isCache, isSupportFile } from '../repo/workspace-path-kinds.ts';
import { isTrustRoot, TRUST_ROOTS } from '../repo/workspace-trust-roots.ts';
import { isAddableTest } from '../tests/rails-added-tests.ts';
import { mayHoldInlineTests } from '../tests/rails-inline-tests.ts';
import { Ownership, ownershipOf } from '../ticket/ownership.ts';
import { type ActiveTicket, isActive, type TicketState } from '../ticket/state.ts';
import type { Rails } from '../ticket/state-rail-globs.ts';
import { storePaths } from '../ticket/store.ts';
import type { Ticket } from '../ticket/ticket.ts';
import { keyOf } from './guard-tool-path.ts';

/** Files of these kinds are put back after a call that changed them. */
export type GuardedKind = 'handoff' | 'protected' | 'spec' | 'rail';

export interface Refusal {
  readonly kind: GuardedKind | 'phase' | 'scope';
  readonly path: string;
  /** What, why, and the next step. */
  readonly text: string;
}

const HANDOFF_ROOTS = [layout.HANDOFFS, layout.DENY_SENTINEL];
/** What only the engine writes. */
const RECORD = [
  layout.POINTER,
  layout.ROOT_LEDGER,
  layout.SEGMENTS,
  layout.FINDINGS,
  layout.LEGACY_ARCHIVE,
  layout.SHARDED_ARCHIVE,
  '.adlc/ticket-transactions',
];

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
  return {
    anything: 'any file',
    nothing: 'no file of the repository',
    spec: `only the spec, ${specPathOf(ticket.id)}`,
    rails:
      'only the rails of the ticket, their fixtures and helpers in test folders, and in a Rust file in scope the items under #[cfg(test)]',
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
      for (const path of [...TRUST_ROOTS, ...RECORD, ...storePaths(ws), layout.evidenceDirOf(ticket.id)])
        roots.set(path, 'protected');
      if (snapshot.context.approvedSpec) roots.set(layout.specPathOf(ticket.id), 'spec');
      if (typeof ticket.sliceOf === 'string') roots.set(layout.specPathOf(ticket.sliceOf), 'spec');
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
    if (this.rails.has(path) || (isSupportFile(path) && !layout.isOurs(path))) return 'whole file';
    return mayHoldInlineTests(path) && !layout.isOurs(path) && this.#ownership.scope.matches(path)
      ? 'test items'
      : undefined;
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
    if (layout.isOurs(path))
      return ![layout.specPathOf(ticket), layout.LESSONS, layout.LENS_NOTES].some((closed) => this.#isIn(path, closed));
    return this.ignored.ignoresFile(path) || path === reportPathOf(this.ws);
  }

  /** `path` is relative to the root, or absolute outside it. */
  refusal(path: string): Refusal | undefined {
    const guarded = this.guardedRefusal(path, this.#isIn(path, this.#local) ? 'protected' : undefined);
    if (guarded || !this.active) return guarded;
    const { ticket, snapshot } = this.active;
    if (this.#isIn(path, layout.EVIDENCE) || isTrustRoot(path, this.ws.ignoresCase))
      return this.guardedRefusal(path, 'protected');
    const { writes, doctrine } = ticketMeta(snapshot);
    const isOpen = {
      anything: (): boolean => true,
      nothing: (): boolean => false,
      spec: (): boolean => this.#isIn(path, layout.specPathOf(ticket.id)),
      rails: (): boolean => this.railAccess(path) !== undefined,
      scope: (): boolean => !layout.isOurs(path) && (this.#isInScope(path) || this.#isAddableTest(path)),
      lessons: (): boolean => this.#isIn(path, layout.LESSONS),
    }[writes];
    if (isOpen() || this.#isAlwaysWritable(path, ticket.id)) return undefined;
    if (writes === 'scope' && !layout.isOurs(path)) {
      const text = `${path} is outside the scope (${listFirst(ticket.scope ?? [])}). If the ticket needs it, call adlc_propose with that scope. Throwaway files go in ${layout.SCRATCH}/.`;
      return { kind: 'scope', path, text };
    }
    const when = snapshot.hasTag('paused') ? 'while the ticket is blocked' : `in ${phaseOf(snapshot)}`;
    const text = `${path} is closed: ${when} you may write ${describePolicy(writes, ticket)}. ${doctrine} If this file must change now, propose it with adlc_propose.`;
    return { kind: 'phase', path, text };
  }
}
