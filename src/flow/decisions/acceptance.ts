// The person's decision in P6.

import type { Amendment } from '../../../machines/vocabulary.ts';
import {
  type AcceptanceFiles,
  buildPacket,
  draftAcceptance,
  historyOf,
  linesOf,
  type Packet,
  pageOf,
  plainText,
  type Report,
  recordAcceptance,
  reportOf,
  type Section,
  writePacket,
} from '../../proof/index.ts';
import {
  attempt,
  bullets,
  escapeName,
  type Host,
  held,
  homeOf,
  isTestPath,
  joinLines,
  listFirst,
  oneLine,
  passed,
  plural,
  requirePerson,
  splitLines,
  undecided,
  visible,
  type Workspace,
} from '../../repo/index.ts';
import { renderPatches } from '../../review/index.ts';
import {
  type ActiveTicket,
  append,
  changeOf,
  type Draft,
  describeAmendment,
  entriesFor,
  readLedger,
  readSoundLedger,
  requireTicket,
} from '../../ticket/index.ts';
import { refreshAndRetest } from '../advance.ts';
import { forgetCommit, messageFor, requestCommit } from '../commit.ts';
import { type Answer, ask, type Decision, decide, type Question, recordAnswer, YES } from '../decision.ts';
import { forgeAddress } from '../forge/connect.ts';
import { describePosition } from '../gates/gate-run.ts';
import { unacceptedBases } from '../gates/plan.ts';
import { openPullRequest } from './delivery.ts';
import { type CommitOptions, type CommitOutcome, completeAndCommit, finishCommit } from './finish-commit.ts';
import { answerFor, fileFollowUp, followUpAnswers, isFollowUpAnswer, unfiledFollowUps } from './follow-ups.ts';

// A result as the person reads it at acceptance: a summary for one screen, then each file's diff, then the report.

const MAX_SHOWN_DIFF_CHARS = 400_000;
/** The summary's limits. All that it cuts is on the pages after it. */
const BRIEF = { items: 3, files: 5, diffLines: 6, chars: 150 };

/** The lines that a patch adds or removes, without its headers. */
const changedLines = (patch: string): string[] =>
  splitLines(patch).filter(
    (line) => /^[-+]/.test(line) && !/^(--- a\/|\+\+\+ b\/|(---|\+\+\+) \/dev\/null)/.test(line),
  );

function countLines(patch: string): string {
  const lines = changedLines(patch);
  const added = lines.filter((line) => line.startsWith('+')).length;
  return `+${added} -${lines.length - added}`;
}

function describeVerdict({ tests, review, exceptions, findings }: Report): string {
  const fixed = findings.filter(({ state }) => state === 'fixed').length;
  const parts = [
    tests.perTest ? `${plural(tests.passed, 'test')} passed, ${tests.railCount} new` : 'No result for each test',
    review ? `review left nothing open${fixed > 0 ? ` (${fixed} fixed)` : ''}` : 'no review',
    exceptions.length > 0 ? plural(exceptions.length, 'exception') : 'no exceptions',
  ];
  return `${parts.join('; ')}.`;
}

const amendmentLine = (amendment: Amendment): string =>
  `${describeAmendment(amendment)} The model’s reason: ${amendment.reason}`;

function briefAmendment(amendment: Amendment): string {
  const lines = changedLines(amendment.diff ?? '');
  const more = lines.length - BRIEF.diffLines;
  const shown = [
    ...lines.slice(0, BRIEF.diffLines).map((line) => line.slice(0, BRIEF.chars)),
    more > 0 && `and ${plural(more, 'more line')}`,
  ];
  return joinLines(oneLine(amendmentLine(amendment), 2 * BRIEF.chars), ...shown).replaceAll('\n', '\n    ');
}

/** Criteria are marked, and those that the record does not confirm come first. */
function briefSection({ title, items }: Section): string {
  const lines = items.map((item) => oneLine(linesOf(item)[0] ?? '', BRIEF.chars));
  lines.sort((a, b) => Number(a.startsWith('✓')) - Number(b.startsWith('✓')));
  return `${title}:\n${bullets(lines, BRIEF.items)}`;
}

/** Past the limit, a file is named and not shown. */
function withinLimit(patches: readonly string[], paths: readonly string[]): string[] {
  let room = MAX_SHOWN_DIFF_CHARS;
  return patches.map((patch, index) => {
    if (patch.length > room) return `${oneLine(paths[index] ?? '')} is too long to show here.`;
    room -= patch.length;
    return patch.replace(/\n$/, '');
  });
}

export async function describeResult(
  ws: Workspace,
  active: ActiveTicket,
  packet: Packet,
): Promise<Omit<Question, 'answers'>> {
  const { ticket, snapshot } = active;
  const report = reportOf(ws, ticket, historyOf(readLedger(ws), ticket.id), packet);
  const change = await changeOf(ws, active);
  const paths = change.paths.toSorted((a, b) => Number(isTestPath(a)) - Number(isTestPath(b)));
  const patches = await renderPatches(ws, change.baseline.tree, change.tree, paths);
  // Nobody has seen those that were applied under a comment, so they come first, the latest on top.
  const amendments = snapshot.context.amendments
    .toReversed()
    .sort((a, b) => Number(!a.underComment) - Number(!b.underComment));
  const exceptions = report.exceptions.filter(({ kind }) => kind !== 'amendment');
  const sections = pageOf({ ...report, exceptions }).sections.filter(
    ({ title, isDetail, isQuote }) => title === 'Criteria' || !(isDetail || isQuote || title === 'Results'),
  );
  const files = paths.map((path, index) => `${escapeName(path)} ${countLines(patches[index] ?? '')}`);
  const body = joinLines(
    describeVerdict(report),
    snapshot.context.openComment && `Your comment was: ${oneLine(snapshot.context.openComment, 2 * BRIEF.chars)}`,
    amendments.length > 0 && `Amendments:\n${bullets(amendments.map(briefAmendment), BRIEF.items)}`,
    ...sections.map(briefSection),
    `${plural(paths.length, 'file')} changed, ${countLines(patches.join(''))}:`,
    bullets(files, BRIEF.files),
  );
  const pages = [
    ...amendments.flatMap((each) =>
      each.diff ? `Amended. ${amendmentLine(each)}\n${each.diff.replace(/\n$/, '')}` : [],
    ),
    ...withinLimit(patches, paths),
    `The whole report\n\n${plainText(pageOf(report))}`,
  ];
  return { title: `Accept "${oneLine(ticket.title, 80)}"?`, body: visible(body), pages: pages.map(visible) };
}

const ACCEPT: Answer = { id: 'accept', label: 'Accept' };
const COMMIT: Answer = { id: 'commit', label: 'Accept and commit' };
const REWORD: Answer = { id: 'message', label: 'Accept and commit, with my own message' };
const REJECT: Answer = { id: 'no', label: 'Reject, with a comment', asks: 'What must change?' };
const DELIVER: Answer = { id: 'pr', label: 'Open a pull request, whose merge accepts it' };
const PULL_REQUEST_HINT =
  'To open the pull request with its report, the person pushes the branch and runs:\n  adlc-pi report | gh pr create --fill --body-file -';

/** A worker's repository has no remote, so the person's checkout is asked. */
const hasForge = (ws: Workspace): boolean => attempt(() => forgeAddress(homeOf(ws))).value !== undefined;

export interface AcceptOptions extends Partial<AcceptanceFiles>, CommitOptions {
  /** Another way to accept, offered first. Its `check` runs before anything is recorded, and may throw. */
  readonly first?: { readonly label: string; check(): Promise<void> };
  /** An acceptance also makes a ticket of every follow-up. */
  readonly filesFollowUps?: boolean;
  /** Rejects with this comment, without asking. */
  readonly rejection?: string;
}

export type Accepted = CommitOutcome & { readonly record?: Draft };

export const acceptance = (options: AcceptOptions = {}): Decision => ({
  waitsFor: 'acceptance',
  unanswered: ['Not accepted', 'accept'],
  refresh: refreshAndRetest,
  async question({ ws }, active) {
    const { first, commits } = options;
    const [subject] = (await messageFor(ws, active, options.message)).split('\n');
    const toCommit = [COMMIT, { ...REWORD, asks: `The commit's message, in place of "${subject}":` }];
    const ways = first ? [{ id: 'first', label: first.label }, ACCEPT] : commits ? toCommit : [ACCEPT, ...toCommit];
    const result = await describeResult(ws, active, await buildPacket(ws, active, options));
    return {
      ...result,
      answers: [...ways, ...(hasForge(ws) ? [DELIVER] : []), REJECT, ...followUpAnswers(ws, active)],
      later: 'Not now',
    };
  },
  async take(host, active, { id, comment = '' }): Promise<Accepted> {
    const { ws } = host;
    if (id === REJECT.id) {
      const moved = await recordAnswer(host, active, [{ type: 'person.rejected', comment }]);
      return passed(`Rejected: ${comment}\n${describePosition(moved)}`);
    }
    if (id === DELIVER.id) return openPullRequest(host, active.ticket.id);
    const followUps = unfiledFollowUps(ws, active);
    const chosen = followUps.find((ticket) => answerFor(ticket).id === id);
    if (isFollowUpAnswer(id)) {
      const filed = chosen && fileFollowUp(ws, chosen);
      // The result still waits for its answer, and --yes is none.
      const isAsked = host.person?.via === 'dialog' || host.person?.via === 'terminal';
      const outcome = await decide(
        isAsked ? host : { ...host, person: undefined },
        acceptance(options),
        active.ticket.id,
      );
      return { ...outcome, text: joinLines(filed, outcome.text) };
    }
    const bases = unacceptedBases(ws);
    if (bases.length > 0)
      return held(`Not accepted: it is built on ${listFirst(bases)}, which must be accepted first.`);
    if (id === 'first') await options.first?.check();

    const packet = await buildPacket(ws, active, options);
    if (packet.revision !== active.snapshot.context.reviewed)
      return held('Not accepted: the code changed meanwhile. Look at it again.');
    const files = { packet: options.packet ?? writePacket(ws, packet), before: packet.before, after: packet.after };
    const commit = id === COMMIT.id || id === REWORD.id || undefined;
    const filed = options.filesFollowUps ? followUps.map((ticket) => fileFollowUp(ws, ticket)) : [];
    forgetCommit(ws, active.ticket.id);
    if (commit) await requestCommit(ws, active, id === REWORD.id ? comment : options.message);
    const { moved, record } = await recordAcceptance(
      ws,
      active,
      { revision: packet.revision, commit },
      files,
      host.person,
    );
    const outcome = commit ? await completeAndCommit(host, moved) : passed(describePosition(moved));
    return {
      ...outcome,
      text: joinLines(
        'Accepted.',
        ...filed,
        outcome.text,
        outcome.ok && (hasForge(ws) ? '`adlc-pi pr` opens its pull request.' : PULL_REQUEST_HINT),
      ),
      record,
    };
  },
});

export async function accept(host: Host, options: AcceptOptions = {}): Promise<Accepted> {
  const comment = options.rejection?.trim();
  if (comment === '') return held('A rejection needs a comment: nothing changed.');
  const finished = comment === undefined && !options.first && (await finishCommit(host, options));
  if (finished) return finished;
  return decide(host, acceptance(options), options.ticket, comment ? { id: REJECT.id, comment } : undefined);
}

/** For a ticket whose review was recorded without the machine. It adds the P6 evidence, and moves nothing. */
export async function acceptOnEvidence(host: Host, options: AcceptOptions, revision?: string): Promise<Accepted> {
  const { ws } = host;
  requirePerson(ws, 'accept a result');
  const active = requireTicket(ws, options.ticket);
  const { id } = active.ticket;
  if (!entriesFor(readSoundLedger(ws, id), id).some(({ type }) => type === 'p5-complete'))
    return held(`${escapeName(id)} has no completed review to accept.`);
  let { packet } = options;
  if (packet === undefined) {
    const built = await buildPacket(ws, active, options);
    if (!(await ask(host, { ...(await describeResult(ws, active, built)), answers: [YES] })))
      return undecided(host, 'Not accepted', 'accept');
    packet = writePacket(ws, built);
  }
  const record = await draftAcceptance(ws, id, { ...options, packet }, revision);
  append(ws, [record]);
  return { ...passed(`The acceptance of ${escapeName(id)} is on the record.`), record };
}
