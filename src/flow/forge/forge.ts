// What we need of a forge: the place that holds a team's issues and pull requests. GitHub and Gitea are behind it.

import { AdlcError } from '../../repo/index.ts';

export interface ForgeAddress {
  readonly kind: 'github' | 'gitea';
  /** Where its web pages are, without a closing slash. */
  readonly url: string;
  readonly owner: string;
  readonly repo: string;
}

/** The forge is down, or has asked for a pause. Nothing is wrong that a later try would not mend. */
export class ForgeBusy extends AdlcError {
  /** When it may be asked again, if it said so. */
  readonly until: number | undefined;

  constructor(message: string, until?: number) {
    super(message);
    this.until = until;
  }
}

/** For reading an issue or a pull request that may have been deleted. */
export const unlessGone = <T>(call: Promise<T>): Promise<T | undefined> =>
  call.catch((error) => ([404, 410].includes(error?.status) ? undefined : Promise.reject(error)));

/** Times are in milliseconds, by the forge's clock. */
export interface Issue {
  readonly number: number;
  readonly title: string;
  readonly body: string;
  readonly author: string;
  readonly url: string;
  readonly labels: readonly string[];
  readonly isOpen: boolean;
  /** Both forges list pull requests among the issues. */
  readonly isPull: boolean;
  readonly updatedAt: number;
}

export interface Labelling {
  readonly id: string;
  readonly by: string;
  readonly at: number;
}

export interface ForgeComment {
  readonly id: string;
  readonly author: string;
  /** Written with a workflow's or an app's token. */
  readonly isByApp: boolean;
  readonly body: string;
  readonly at: number;
}

export interface Pull {
  readonly number: number;
  readonly url: string;
  readonly title: string;
  readonly body: string;
  readonly state: 'open' | 'merged' | 'closed';
  readonly branch: string;
  readonly head: string;
  readonly base: string;
  /** A fork's branch may have the same name as ours. */
  readonly isFromFork: boolean;
  readonly updatedAt: number;
  /** Only `Forge.pull` is sure to give it. */
  readonly mergedBy?: string;
}

export type PullText = Pick<Pull, 'title' | 'body' | 'base'>;

export interface PullReview {
  readonly id: string;
  readonly author: string;
  /** A dismissed review is a `comment`. */
  readonly verdict: 'changes' | 'approval' | 'comment';
  readonly body: string;
  readonly at: number;
}

export interface LineComment {
  readonly author: string;
  readonly path: string;
  readonly line?: number;
  readonly body: string;
}

export interface FailedCheck {
  readonly name: string;
  readonly summary: string;
  /** Fetches the job's log, where the forge itself ran the job and still has it. */
  log(): Promise<string | undefined>;
}

export interface ForgeAccess {
  /** Undefined for a workflow's token, whose rights the forge does not tell. */
  readonly mayPush?: boolean;
  /** For a classic GitHub token. */
  readonly scopes?: readonly string[];
}

export interface Forge {
  readonly address: ForgeAddress;
  /** The forge's clock at its last reply. */
  readonly time: number;
  access(): Promise<ForgeAccess>;
  mayWrite(user: string): Promise<boolean>;
  hasLabel(name: string): Promise<boolean>;

  issue(number: number): Promise<Issue>;
  /** The open issues with that label, oldest first. */
  labelled(label: string): Promise<Issue[]>;
  /** Whether any issue or pull request has changed. It takes one request. */
  hasChangedSince(time: number): Promise<boolean>;
  /** The last time that the label was put on. */
  labelling(issue: Issue, label: string): Promise<Labelling | undefined>;
  /** False only where the title and the body are known to be as they were then. */
  mayBeEditedSince(issue: Issue, time: number): Promise<boolean>;
  /** Of an issue or a pull request, oldest first. */
  comments(number: number): Promise<ForgeComment[]>;
  comment(number: number, body: string): Promise<void>;

  pull(number: number): Promise<Pull>;
  /** The newest pull request from that branch of this repository, in any state. One updated since that time is sure to be found. */
  pullFrom(branch: string, since?: number): Promise<Pull | undefined>;
  openPull(branch: string, text: PullText): Promise<Pull>;
  updatePull(number: number, text: Partial<PullText>): Promise<void>;
  /** Those that were submitted, oldest first. */
  reviews(number: number): Promise<PullReview[]>;
  lineComments(number: number, review: PullReview): Promise<LineComment[]>;
  failedChecks(commit: string): Promise<FailedCheck[]>;
}
