// The person's decision in P6.

import { ticketMeta } from '../../machines/snapshot.ts';
import { escapeName, joinLines, listFirst, oneLine } from '../base/text.ts';
import { append } from '../ledger/append.ts';
import type { Draft } from '../ledger/entry.ts';
import { entriesFor, readSoundLedger } from '../ledger/ledger.ts';
import { type AcceptanceFiles, draftAcceptance, recordAcceptance } from '../record/acceptance-entry.ts';
import { buildPacket, describePacket, writePacket } from '../record/packet.ts';
import { recordSteps } from '../state/steps.ts';
import { requireTicket } from '../state/ticket-state.ts';
import { requirePerson } from '../workspace/authority.ts';
import { type Host, held, type Outcome, passed, undecided } from '../workspace/host.ts';
import { refreshAndRetest, runGate } from './advance.ts';
import { describePosition } from './gate-text.ts';
import { refreshTicket } from './refresh.ts';
import { unacceptedBases } from './stacked.ts';

const ACCEPT = 'Accept';
const COMMIT = 'Accept and commit';
const REJECT = 'Reject, with a comment';
const PULL_REQUEST_HINT =
  'To open the pull request with its report, the person pushes the branch and runs:\n  adlc-pi report | gh pr create --fill --body-file -';

export interface AcceptOptions extends Partial<AcceptanceFiles> {
  readonly ticket?: string;
  /** Offers only to accept and commit. */
  readonly commits?: boolean;
  /** Another way to accept, offered first. Its `check` runs before anything is recorded, and may throw. */
  readonly first?: { readonly label: string; check(): Promise<void> };
  /** Rejects with this comment, without asking. */
  readonly rejection?: string;
}

export async function accept(host: Host, options: AcceptOptions = {}): Promise<Outcome & { readonly record?: Draft }> {
  const { ws, person } = host;
  requirePerson(ws, 'accept or reject a result');
  const { active, setback } = await refreshAndRetest(host, options.ticket);
  if (ticketMeta(active.snapshot).waitsFor !== 'acceptance')
    return held(`${setback ?? 'Nothing waits for acceptance.'}\n${describePosition(active)}`);

  const packet = await buildPacket(ws, active, options);
  const title = `Accept "${oneLine(active.ticket.title, 80)}"?\n\n${await describePacket(ws, active, packet)}`;
  const { first } = options;
  const bases = unacceptedBases(ws);
  const usual = first ? [first.label, ACCEPT] : [...(options.commits ? [] : [ACCEPT]), COMMIT];
  const choice = options.rejection === undefined ? await person?.choose(title, [...usual, REJECT, 'Not now']) : REJECT;
  if (choice === REJECT) {
    const comment = (options.rejection ?? (await person?.write('What must change?')))?.trim();
    if (!comment) return { ...held('A rejection needs a comment: nothing changed.'), isUndecided: true };
    return passed(
      `Rejected: ${comment}\n${describePosition(await recordSteps(ws, active, [{ type: 'person.rejected', comment }]))}`,
    );
  }
  if (!usual.includes(choice ?? '')) return undecided(host, 'Not accepted', 'accept');
  if (bases.length > 0) return held(`Not accepted: it is built on ${listFirst(bases)}, which must be accepted first.`);
  if (choice === first?.label) await first?.check();

  const now = await refreshTicket(ws, options.ticket);
  if (now.setback) return held(`${now.setback}\n${describePosition(now.active)}`);
  const files = { packet: options.packet ?? writePacket(ws, packet), before: packet.before, after: packet.after };
  const answer = { revision: packet.revision, commit: choice === COMMIT || undefined };
  const { moved, record } = await recordAcceptance(ws, active, answer, files);
  // The record is whole only when the ticket is complete, so the P7 gate makes the commit.
  const { text } = choice === COMMIT ? await runGate(host, moved) : { text: describePosition(moved) };
  return { ...passed(joinLines('Accepted.', text, PULL_REQUEST_HINT)), record };
}

/** For a ticket whose review was recorded without the machine. It adds the P6 evidence, and moves nothing. */
export async function acceptOnEvidence(
  host: Host,
  options: AcceptOptions,
  revision?: string,
): Promise<Outcome & { readonly record?: Draft }> {
  const { ws, person } = host;
  requirePerson(ws, 'accept a result');
  const active = requireTicket(ws, options.ticket);
  const { id, title } = active.ticket;
  if (!entriesFor(readSoundLedger(ws), id).some(({ type }) => type === 'p5-complete'))
    return held(`${escapeName(id)} has no completed review to accept.`);
  let { packet } = options;
  if (packet === undefined) {
    const built = await buildPacket(ws, active, options);
    if (!(await person?.confirm(`Accept "${oneLine(title, 80)}"?`, await describePacket(ws, active, built))))
      return undecided(host, 'Not accepted', 'accept');
    packet = writePacket(ws, built);
  }
  const record = await draftAcceptance(ws, id, { ...options, packet }, revision);
  append(ws, [record]);
  return { ...passed(`The acceptance of ${escapeName(id)} is on the record.`), record };
}
