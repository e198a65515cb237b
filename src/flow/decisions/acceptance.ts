// The person's decision in P6.

import { type AcceptanceFiles, draftAcceptance, recordAcceptance } from '../../proof/record-acceptance-entry.ts';
import { buildPacket, writePacket } from '../../proof/record-packet.ts';
import { type Host, held, passed, undecided } from '../../repo/host.ts';
import { escapeName, joinLines, listFirst } from '../../repo/text.ts';
import { requirePerson } from '../../repo/workspace-authority.ts';
import { append } from '../../ticket/append.ts';
import { entriesFor, readSoundLedger } from '../../ticket/ledger.ts';
import type { Draft } from '../../ticket/ledger-entry.ts';
import { requireTicket } from '../../ticket/state.ts';
import { refreshAndRetest } from '../advance.ts';
import { forgetCommit, messageFor, requestCommit } from '../commit.ts';
import { type Answer, ask, type Decision, decide, recordAnswer, YES } from '../decision.ts';
import { describePosition } from '../gates/lifecycle-gate-text.ts';
import { unacceptedBases } from '../gates/lifecycle-stacked.ts';
import { type CommitOptions, type CommitOutcome, completeAndCommit, finishCommit } from './finish-commit.ts';
import { describeResult } from './lifecycle-result-text.ts';

const ACCEPT: Answer = { id: 'accept', label: 'Accept' };
const COMMIT: Answer = { id: 'commit', label: 'Accept and commit' };
const REWORD: Answer = { id: 'message', label: 'Accept and commit, with my own message' };
const REJECT: Answer = { id: 'no', label: 'Reject, with a comment', asks: 'What must change?' };
const PULL_REQUEST_HINT =
  'To open the pull request with its report, the person pushes the branch and runs:\n  adlc-pi report | gh pr create --fill --body-file -';

export interface AcceptOptions extends Partial<AcceptanceFiles>, CommitOptions {
  /** Another way to accept, offered first. Its `check` runs before anything is recorded, and may throw. */
  readonly first?: { readonly label: string; check(): Promise<void> };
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
    return { ...result, answers: [...ways, REJECT], later: 'Not now' };
  },
  async take(host, active, { id, comment = '' }): Promise<Accepted> {
    const { ws } = host;
    if (id === REJECT.id) {
      const moved = await recordAnswer(host, active, [{ type: 'person.rejected', comment }]);
      return passed(`Rejected: ${comment}\n${describePosition(moved)}`);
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
    forgetCommit(ws, active.ticket.id);
    if (commit) await requestCommit(ws, active, id === REWORD.id ? comment : options.message);
    const { moved, record } = await recordAcceptance(
      ws,
      active,
      { revision: packet.revision, commit },
      files,
      host.person?.via,
    );
    const outcome = commit ? await completeAndCommit(host, moved) : passed(describePosition(moved));
    return { ...outcome, text: joinLines('Accepted.', outcome.text, outcome.ok && PULL_REQUEST_HINT), record };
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
