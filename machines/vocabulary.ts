// The words that the machines and their readers share.

export const PHASES = ['P0', 'P1', 'P2', 'P3', 'P4', 'P5', 'P6', 'P7'] as const;
export type Phase = (typeof PHASES)[number];

export const PHASE_NAMES: Readonly<Record<Phase, string>> = {
  P0: 'triage',
  P1: 'interrogate',
  P2: 'decompose',
  P3: 'rail',
  P4: 'build',
  P5: 'prosecute',
  P6: 'integrate',
  P7: 'distill',
};

export const ROUTES = ['trivial', 'bounded', 'substantial', 'architectural'] as const;
export type Route = (typeof ROUTES)[number];

export const ROUTE_HINTS: Readonly<Record<Route, string>> = {
  trivial: 'build at once (P4)',
  bounded: 'tests first (P3)',
  substantial: 'a spec first (P1)',
  architectural: 'a spec with alternatives first (P1)',
};

/** What the model adds to a ticket that has only a title and prose. */
export interface Shape {
  readonly scope: readonly string[];
  readonly rails: readonly string[];
  readonly route: Route;
  readonly risk?: 'high';
}

export type Health = 'ok' | 'degraded' | 'overridden' | 'handoff-denied';
export type WritePolicy = 'anything' | 'nothing' | 'spec' | 'rails' | 'scope' | 'lessons';
/** The check that the engine runs to leave a state. */
export type GateName = 'spec' | 'plan' | 'predecessors' | 'slices' | 'rails' | 'build' | 'review' | 'distill';
/** What a ticket waits for: other tickets, or a decision of the person's. */
export type Wait = 'slices' | 'triage' | 'approval' | 'acceptance' | 'merge' | 'proposal' | 'resume' | 'waiver';

export type Tag =
  /** A ticket is active and its write policy applies. */
  | 'enforcing'
  /** Every tool call is blocked. */
  | 'locked'
  /** No work is left: the ticket is done, only awaits its merge, or was closed before that. */
  | 'finished'
  /** Nothing moves until the person has decided. */
  | 'personsTurn'
  /** A block or a proposal has stopped the phase where it is. */
  | 'paused'
  | 'unrouted'
  /** The person has left the scope, the rails and the route to the model. */
  | 'shapes'
  | 'writesSpec'
  /** A ticket that is drafted now becomes a slice of this one. */
  | 'plans'
  | 'waitsForPredecessors'
  | 'waitsForSlices'
  | 'writesRails'
  | 'awaitsReview'
  | 'builds'
  /** The state is valid only for one revision of the code, and is left when the code changes. */
  | 'boundToRevision'
  | 'reviewed'
  | 'denied'
  /** The session is denied, but may make one call that writes. */
  | 'granted'
  /** A high-risk ticket cannot build. */
  | 'unfit';

export interface TicketMeta {
  readonly phase?: Phase | 'done';
  readonly pill: string;
  readonly writes: WritePolicy;
  readonly gate?: GateName;
  readonly waitsFor?: Wait;
  /** What the model is told to do. */
  readonly doctrine: string;
  /** What the person is told, most useful first. */
  readonly next: readonly string[];
}

export interface HealthMeta {
  readonly health: Health;
  readonly doctrine: string;
  readonly next: readonly string[];
}

/** The files of the work tree at one moment: a commit, plus a locally kept record of what differed from it. */
export interface Checkpoint {
  readonly commit: string | null;
  readonly overlay: string | null;
  /** Seconds since the epoch. */
  readonly at: number;
}

/** By a criterion's key, its tests: each is `file > title`, a file or a title. */
export type Ties = Readonly<Record<string, readonly string[]>>;

export interface Freeze {
  readonly globs: readonly string[];
  /** Path to content hash. */
  readonly rails: Readonly<Record<string, string>>;
  readonly runner: Readonly<Record<string, string>>;
  readonly commit: string | null;
  /** The rails and support files that P3 added, changed or deleted. Like the fields below, only P3 sets it. */
  readonly written?: readonly string[];
  /** Those of them that no glob names: fixtures, helpers and snapshots. */
  readonly support?: readonly string[];
  /** By source file, the tests that P3 wrote inside it. */
  readonly inline?: Readonly<Record<string, FrozenItems>>;
  /** The skips and suppressions that P3 wrote, which no ticket needs to declare. */
  readonly markers?: readonly RailMarker[];
  /** Which tests are whose, as the rail audit saw it. */
  readonly ties?: Ties;
  /** The checks that were found in the project then, so that the build cannot drop one. */
  readonly checks?: readonly string[];
  /** Names the locally kept results of the run that the rails froze on. */
  readonly results?: string;
  /** The test files that joined after P3, each with the number of its tests that must pass. */
  readonly joined?: Readonly<Record<string, number>>;
  /** Only as stored in the ledger, where `rails` leaves out `count` rails that are as this commit has them. */
  readonly unlisted?: {
    readonly commit: string;
    /** In the toolkit's dialect, which never changes. One that does not end in a wildcard may name a folder. */
    readonly globs: readonly string[];
    readonly digest: string;
    readonly count: number;
    /** The commit's files that match a glob, and did not freeze. */
    readonly absent?: readonly string[];
  };
}

/** A test file that joins the rails after P3. */
export interface JoinedTest {
  readonly path: string;
  readonly hash: string;
  readonly count: number;
  /** No rail glob names it. */
  readonly isSupport: boolean;
}

/** A test item's name to the hash of its text, or to null where P3 removed it. */
export type FrozenItems = Readonly<Record<string, string | null>>;

export interface RailMarker {
  readonly path: string;
  readonly marker: string;
  readonly line: string;
}

export interface Waiver {
  readonly key: string;
  readonly text: string;
  readonly phase: Phase;
}

export type Severity = 'critical' | 'high' | 'medium' | 'low';

/** A follow-up is real harm that is not this change's to fix. A note is true, and harms no user. Neither holds anything. */
export type Grade = Severity | 'follow-up' | 'note';

/** What one lens, or a judged gate, said of a fault. */
export interface View {
  readonly lens: string;
  /** Where it is not that of the finding. */
  readonly file?: string;
  readonly line: number;
  readonly title: string;
  readonly advice: string;
  /** The lens's own grade, where the finding has another. */
  readonly claimed?: Grade;
}

export interface Note extends View {
  /** Empty for the note of a judged gate. */
  readonly file: string;
  /** What was said of the same cause besides. */
  readonly others?: readonly View[];
  /** Set on a follow-up. Its test failed on the fault, and is in no file yet. */
  readonly followUp?: {
    readonly verified: boolean;
    readonly test?: { readonly path: string; readonly content: string };
  };
}

export interface OpenFinding extends Note {
  readonly id: string;
  readonly severity: Severity;
  readonly verified: boolean;
  /** The verifiers' test files that reproduce it. */
  readonly tests?: readonly string[];
}

/** A finding and what became of it. `fixed`: a later review did not find it again, or a rollback took its code away. */
export interface LoggedFinding extends OpenFinding {
  readonly state: 'open' | 'fixed' | 'dismissed';
  /** A verifier's test failed on it. */
  readonly reproduced: boolean;
  /** Why the person dismissed it. */
  readonly reason?: string;
}

/** A finding that holds a gate until it is mended or waived. */
export interface SoftHold {
  /** A waiver with this key lifts it. */
  readonly key: string;
  readonly kind: string;
  readonly message: string;
  readonly waysOn: readonly string[];
}

export interface Dismissal {
  readonly finding: OpenFinding;
  readonly reason: string;
}

/** An exception that the model asks for. */
export interface Proposal {
  readonly reason: string;
  readonly scope: readonly string[];
  readonly markers: readonly string[];
  readonly files: readonly string[];
  /** Names all that it would change, which is kept with the ticket's evidence while it waits. */
  readonly digest: string;
}

/** A proposal that was applied. */
export interface Amendment extends Proposal {
  /** Each file's new content hash, or null where it was deleted. */
  readonly hashes: Readonly<Record<string, string | null>>;
  /** The ticket's hash before and after, so that evidence bound to it still holds. */
  readonly ticket: readonly [before: string, after: string];
  /** What it changed in the files, cut where it is long. */
  readonly diff?: string;
  /** The person's comment that it was applied under. Where this is set, nobody was asked. */
  readonly underComment?: string;
}

export interface TicketContext {
  readonly route: Route | 'adopted' | 'slice' | null;
  readonly base: Checkpoint | null;
  readonly lintedSpec: string | null;
  readonly risks: readonly string[];
  readonly approvedSpec: string | null;
  /** A spec was approved at some time, though it may have changed since. */
  readonly hadApproval: boolean;
  /** The person was shown the approved spec's `Check:` commands, so the P4 gate may run them. */
  readonly runsChecks: boolean;
  readonly freeze: Freeze | null;
  /** The ticket has passed the P3 gate at some time. */
  readonly wroteRails: boolean;
  /** The test files that have joined a freeze. After a rollback they join the next one too. */
  readonly joinedTests: readonly string[];
  /** The last review asked for a test. A dismissal leaves this set, or a test just added would become a violation. */
  readonly mayAddTests: boolean;
  readonly green: string | null;
  readonly reviewed: string | null;
  readonly accepted: string | null;
  /** The revision that went into a pull request with no acceptance. Merging that accepts it. */
  readonly delivered: string | null;
  /** How often a failing check has sent it back from its pull request, and what the last one said. */
  readonly checkFailures: number;
  readonly failedChecks: string | null;
  /** Names the ticket's own changes as they last passed P4. It stays the same when only the code around them moves. */
  readonly patch: string | null;
  /** The patch that had a dry review, and the one that was accepted. Neither is asked for again. */
  readonly reviewedPatch: string | null;
  readonly acceptedPatch: string | null;
  /** The person asked for a commit when they accepted. */
  readonly commits: boolean;
  readonly findings: readonly OpenFinding[];
  /** Every finding so far, in the order of their first review. */
  readonly findingLog: readonly LoggedFinding[];
  /** What the latest P2 and P3 gates noted, and all reviews. */
  readonly notes: Readonly<Record<'plan' | 'rails' | 'review', readonly Note[]>>;
  readonly dismissals: readonly Dismissal[];
  readonly failedReviews: number;
  /** Work that the person only sent back needs a review of what changed. Work that started over needs a whole one. */
  readonly sinceDryReview: 'sentBack' | 'startedOver' | null;
  /** What the person last asked to have changed, in the spec or in the result. */
  readonly rejection: string | null;
  /** Their comment on a result, until the next acceptance. While it is open, the rails may be amended with no dialog. */
  readonly openComment: string | null;
  readonly waivers: readonly Waiver[];
  /** What held the latest gate, if all of it can be waived. */
  readonly holds: readonly SoftHold[];
  /** Why the model leaves those to the person. */
  readonly objection: string | null;
  /** It waits for the person. */
  readonly proposal: Proposal | null;
  readonly amendments: readonly Amendment[];
  /** The digests of the proposals that the person refused. */
  readonly declined: readonly string[];
  readonly block: { readonly reason: string } | null;
  /** What the person answered where the model could not go on. */
  readonly replies: readonly { readonly question: string; readonly answer: string }[];
  /** The phase in which the store marked the ticket complete, if that was before it was done. */
  readonly closedIn: Phase | null;
  readonly cause: string | null;
}

export interface LifecycleContext extends TicketContext {
  /** The state that the session returns to when a deny is lifted or a grant ends. */
  readonly healthBeforeDeny: Exclude<Health, 'handoff-denied'> | 'full';
}

/** Only events named `person.*` carry authority; the model can cause any of the others. */
export type TicketEvent =
  | { type: 'ticket.opened' }
  | { type: 'ticket.adopted'; base: Checkpoint; freeze: Freeze }
  | { type: 'ticket.broke'; cause: string }
  | { type: 'ticket.left'; cause: string }
  /** The store marks the ticket complete. This is read from the store each time, and is never a step. */
  | { type: 'ticket.closed' }
  | { type: 'person.sliced' }
  | { type: 'person.triaged'; route: Route; base: Checkpoint; freeze?: Freeze }
  | { type: 'person.delegated'; base: Checkpoint }
  | ({ type: 'model.shaped'; freeze?: Freeze } & Shape)
  | { type: 'gate.specClean'; spec: string; risks: readonly string[] }
  | { type: 'person.approved'; spec: string; runsChecks?: boolean }
  | { type: 'spec.changed' }
  | { type: 'gate.planned'; slices: number; notes?: readonly Note[] }
  | { type: 'gate.predecessorsDone'; base: Checkpoint }
  | { type: 'gate.slicesDone'; freeze: Freeze }
  | { type: 'gate.railsRed'; freeze: Freeze; notes?: readonly Note[] }
  | { type: 'gate.green'; revision: string; patch?: string; joined?: readonly JoinedTest[] }
  | { type: 'review.dry'; revision: string; notes?: readonly Note[] }
  | {
      type: 'review.found';
      findings: readonly OpenFinding[];
      maxRounds: number;
      notes?: readonly Note[];
      joined?: readonly JoinedTest[];
    }
  | { type: 'code.changed' }
  | { type: 'gate.held'; holds: readonly SoftHold[] }
  /** A gate that was held for a waiver has failed in a way that no waiver lifts. */
  | { type: 'gate.failed' }
  /** In an unattended run, the model will not mend a soft finding, and leaves it to the person. */
  | { type: 'model.objected'; reason: string }
  /** The person's words for the model, in place of a waiver or after a stop. */
  | { type: 'person.replied'; question: string; answer: string }
  | { type: 'person.waived'; waivers: readonly Waiver[]; freeze?: Freeze }
  | { type: 'person.dismissed'; finding: string; reason: string }
  | { type: 'person.requestedChanges'; comment: string }
  | { type: 'model.proposed'; proposal: Proposal }
  /** `spec` is the amended spec's hash. `changesCode` is set where a file outside .adlc changed, or a criterion. */
  | {
      type: 'person.amended';
      amendment: Amendment;
      freeze?: Freeze;
      spec?: string;
      base?: Checkpoint;
      changesCode: boolean;
      /** The answer also lifts a block, and starts the count of failed reviews again. */
      resumes?: boolean;
    }
  /** Only a refusal that was migrated from format 1 `resumes`. */
  | { type: 'person.declined'; comment: string; resumes?: boolean }
  /** A proposal that was applied under the person's open comment. */
  | { type: 'rails.amended'; amendment: Amendment; freeze: Freeze }
  /** With `commit`, the ticket's files are committed once it is complete. */
  | { type: 'person.accepted'; revision: string; commit?: boolean }
  | { type: 'person.rejected'; comment: string }
  | { type: 'gate.distilled' }
  /** The person leaves the acceptance to whoever merges the pull request. */
  | { type: 'person.delivered'; revision: string; commit?: boolean }
  /** The trunk has the ticket's last step. This is read from git each time, and is never a step. */
  | { type: 'pull.merged' }
  | { type: 'pull.checksFailed'; report: string }
  /** The pull request cannot be merged as it is, because the trunk or its own branch has moved. */
  | { type: 'pull.outdated' }
  /**
   * The comment is empty where only the person's own later edits are to be checked.
   * `heard` names the reviews and comments on the pull request that it was made from.
   */
  | { type: 'person.reopened'; comment: string; freeze?: Freeze; heard?: readonly string[] }
  | { type: 'model.blocked'; reason: string }
  | { type: 'person.resumed'; comment?: string }
  /** With `files`, the work tree went back too. */
  | { type: 'person.rolledBack'; to: Phase; files?: boolean };

export type HealthEvent =
  | { type: 'context.degraded' }
  | { type: 'person.overrode' }
  /** This conversation reached the handoff band, or was handed off. */
  | { type: 'context.filled' }
  /** The checkout's deny records stop this session. */
  | { type: 'handoff.denied' }
  | { type: 'handoff.resumed' }
  /** The person signed a grant that lifts every reason for the deny. */
  | { type: 'person.granted' }
  /** The grant was used, has expired, or no longer lifts every reason. */
  | { type: 'grant.ended' };

export type LifecycleEvent = TicketEvent | HealthEvent;
