// The person picks, edits and reopens tickets.

import { isDeepStrictEqual } from 'node:util';
import type { Freeze } from '../../../machines/vocabulary.ts';
import { checkoutOnDisk, driftOf, lastReviewedFiles, reopenCommand, ticketsOnBranch } from '../../proof/index.ts';
import {
  AdlcError,
  attempt,
  bullets,
  commitTree,
  escapeName,
  forkPointIfAny,
  type Host,
  held,
  joinLines,
  listFirst,
  type Outcome,
  oneLine,
  operationInProgress,
  ownWorkRecord,
  passed,
  REBASE_IN_PROGRESS,
  readWorkRecord,
  requirePerson,
  undecided,
  type Workspace,
} from '../../repo/index.ts';
import { differingKeys, takeFreeze } from '../../tests/index.ts';
import {
  type ActiveTicket,
  activePointer,
  appendStart,
  applyChange,
  asOpen,
  findTicket,
  formOf,
  hasStore,
  isCompleted,
  isEnforced,
  loadStore,
  loadTicketState,
  ownershipOf,
  planChange,
  pointAt,
  readForm,
  readSoundLedger,
  replay,
  requireSwitchable,
  requireTicket,
  type Ticket,
  ticketHash,
  ticketLabel,
  ticketStateIn,
  validateTicket,
} from '../../ticket/index.ts';
import { recordAnswer, refreshTicket } from '../decision.ts';
import { describePosition } from '../gates/gate-run.ts';

export async function pickTicket(host: Host, id?: string): Promise<Outcome> {
  const { ws } = host;
  requirePerson(ws, 'change the active ticket');
  const store = loadStore(ws);
  const open = store.tickets.filter((ticket) => !isCompleted(ticket));
  if (id === undefined && open.length === 0)
    return held('There is no open ticket. Draft one with /adlc-ticket new <request>.');
  const labels = open.map((ticket) => oneLine(`${ticket.id}  ${ticket.title}`, 100));
  const ticket =
    id === undefined
      ? open[labels.indexOf((await host.person?.choose('Which ticket?', labels)) ?? '')]
      : findTicket(store, id);
  if (!ticket) return held(`No ticket was picked. Open tickets:\n${bullets(labels)}`);
  if (isCompleted(ticket)) return held(`${escapeName(ticket.id)} is done.`);
  requireSwitchable(ws, ticket.id);
  const isCurrent = loadTicketState(ws).ticket?.id === ticket.id;
  const { snapshot } = ticketStateIn(ws, store, readSoundLedger(ws), ticket.id);
  // The pointer moves last, so that a failure leaves the earlier ticket in force.
  if (!isCurrent && !snapshot.hasTag('enforcing')) appendStart(ws, ticket.id, { type: 'ticket.opened' });
  pointAt(ws, ticket);
  return passed(describePosition(requireTicket(ws)));
}

export function putAside({ ws }: Host): Outcome {
  requirePerson(ws, 'deactivate a ticket');
  pointAt(ws, undefined);
  requireSwitchable(ws, undefined);
  return passed('No ticket is active. /adlc-ticket picks one up where it stood.');
}

// /adlc-ticket edit.

export async function editTicket(host: Host, edit: (form: string) => Promise<string | undefined>): Promise<Outcome> {
  const { ws } = host;
  requirePerson(ws, 'change a ticket');
  const before = findTicket(loadStore(ws), activePointer(ws)?.id ?? requireTicket(ws).ticket.id);
  let text = await edit(formOf(before));
  while (text !== undefined) {
    const typed = text;
    const { value: ticket, error } = attempt(() => validateTicket(readForm(before, typed), 'The edited ticket'));
    if (ticket) return save(host, before, ticket);
    text = (await host.person?.confirm('Edit it again?', error ?? '')) ? await edit(typed) : undefined;
    if (text === undefined || text === typed) return held(`${error} Nothing changed.`);
  }
  return undecided(host, 'Not edited', 'ticket update');
}

async function save(host: Host, before: Ticket, ticket: Ticket): Promise<Outcome> {
  const { ws } = host;
  if (ticket.id !== before.id) throw new AdlcError('A ticket’s id cannot change.');
  if (ticketHash(ticket) === ticketHash(before)) return undecided(host, 'Not edited', 'ticket update');
  const { sensitive } = planChange(ws, { operation: 'update', ticket });
  if (sensitive.length > 0 && !(await host.person?.confirm('Loosen the ticket?', bullets(sensitive.map(escapeName)))))
    return undecided(host, 'Not edited', 'ticket update');
  requirePerson(ws, 'change a ticket');
  applyChange(ws, { operation: 'update', ticket });
  return passed(`The person edited ${escapeName(ticket.id)}.`);
}

// The person takes a done ticket up again: for a comment, or to have their own later edits checked.

export interface Reopening {
  readonly ticket: string;
  readonly comment?: string;
  /** The command was the person's answer already, so they are asked only about changes to the ticket's own rails. */
  readonly isDecided?: boolean;
  /** The reviews and comments on its pull request that the comment was made from. */
  readonly heard?: readonly string[];
}

/** What `/adlc-amend` means to reopen: the done ticket that it names first, or with none active, the branch's last. */
export async function reopeningIn(ws: Workspace, words: string): Promise<Reopening | undefined> {
  const done = new Set(hasStore(ws) ? loadStore(ws).tickets.flatMap((each) => (isCompleted(each) ? each.id : [])) : []);
  const [first = ''] = words.split(/\s/, 1);
  if (done.has(first)) return { ticket: first, comment: words.slice(first.length).trim(), isDecided: true };
  if (isEnforced(loadTicketState(ws))) return undefined;
  if (first && !ownWorkRecord(ws) && readWorkRecord(ws, first))
    throw new AdlcError(
      `${escapeName(first)} is in a worktree of \`adlc-pi work\`. Run \`${reopenCommand(first)} --comment <text>\`.`,
    );
  if (done.size === 0) return undefined;
  const ticket = (await ticketsOnBranch(ws)).findLast((id) => done.has(id));
  return ticket === undefined ? undefined : { ticket, comment: words, isDecided: true };
}

/**
 * The files that were accepted, and those in the ticket's terms that the branch has changed with no ticket.
 * `edited` are those of them with a change that neither a ticket nor the trunk made.
 */
async function ownFilesOf(ws: Workspace, active: ActiveTicket): Promise<{ ownFiles: string[]; edited: string[] }> {
  const [{ id }, ledger, fork] = [active.ticket, readSoundLedger(ws), forkPointIfAny(ws)];
  const accepted = lastReviewedFiles(ws, active);
  const trunk = fork ? await commitTree(ws, fork) : undefined;
  const { unticketed, changed } = await driftOf(ws, await checkoutOnDisk(ws), ledger, [id], trunk);
  const ownership = ownershipOf(ws, active);
  const later = unticketed.filter((path) => ownership.covers(path));
  return { ownFiles: [...accepted.map(({ path }) => path), ...later], edited: [...(changed.get(id) ?? []), ...later] };
}

/** Other work has gone on since the ticket was done, so its rails freeze again as they are now. */
async function freezeAgain(ws: Workspace, ticket: Ticket, frozen: Freeze): Promise<Freeze | undefined> {
  const now = await takeFreeze(ws, ticket, frozen);
  return isDeepStrictEqual({ ...now, commit: frozen.commit }, frozen) ? undefined : now;
}

/** Where a ticket that is not done needs checking again, it goes back to P4 by itself. */
async function goOnWith(host: Host, { ticket }: ActiveTicket, comment: string): Promise<Outcome> {
  const { ws } = host;
  const { active, setback } = await refreshTicket(ws, ticket.id);
  const rejection = { type: 'person.rejected', comment } as const;
  const isTaken = comment === '' || comment === active.snapshot.context.rejection;
  if (!isTaken && !active.snapshot.can(rejection))
    return held(
      `${escapeName(ticket.id)} is not done, so the comment was not recorded. Give it to the model in pi.\n${describePosition(active)}`,
    );
  const moved = isTaken ? active : await recordAnswer(host, active, [rejection]);
  pointAt(ws, ticket);
  return passed(joinLines(setback ?? `${escapeName(ticket.id)} is open.`, describePosition(moved)));
}

export async function reopen(
  host: Host,
  { ticket: id, comment: given = '', isDecided, heard }: Reopening,
): Promise<Outcome> {
  const { ws, person } = host;
  requirePerson(ws, 'reopen a ticket');
  if (operationInProgress(ws).onto) throw new AdlcError(REBASE_IN_PROGRESS);
  requireSwitchable(ws, id);
  const [active, comment] = [requireTicket(ws, id), given.trim()];
  if (!active.snapshot.hasTag('finished')) return goOnWith(host, active, comment);

  const ticket = asOpen(active.ticket);
  // The store's word aside, this is where the steps have led.
  const byRecord = replay(active.steps);
  const { freeze: frozen } = byRecord.context;
  const wasFinished = byRecord.can({ type: 'person.reopened', comment });
  if (!wasFinished && !byRecord.hasTag('enforcing'))
    return held(`${escapeName(id)} was not worked in pi, so there is nothing to take up again. Draft a new ticket.`);
  const { ownFiles, edited } = await ownFilesOf(ws, active);
  const freeze = wasFinished && frozen ? await freezeAgain(ws, ticket, frozen) : undefined;
  const changedRails = freeze && frozen ? differingKeys(frozen.rails, freeze.rails) : [];
  const ownRails = changedRails.filter((path) => edited.includes(path));
  const current = loadTicketState(ws);
  const putAside = isEnforced(current) && `${ticketLabel(current.ticket)} is put aside.`;
  const body = joinLines(
    comment ? `Your comment, for the model: ${comment}` : 'With no comment, the files are checked as they are.',
    'It needs its tests, one round of review and your acceptance again.',
    ownRails.length > 0 &&
      `These rails have changed since it was done, and freeze as they are now: ${listFirst(ownRails)}.`,
    putAside,
  );
  const isAgreed = isDecided && ownRails.length === 0;
  if (!isAgreed && !(await person?.confirm(`Reopen "${oneLine(ticket.title, 80)}"?`, body)))
    return undecided(host, 'Not reopened', 'reopen');

  // The step is recorded last, so that a run that was killed can be run again as it was.
  requirePerson(ws, 'reopen a ticket');
  if (isCompleted(active.ticket)) applyChange(ws, { operation: 'reopen', ticket });
  pointAt(ws, ticket);
  if (!wasFinished) return goOnWith(host, active, comment);
  const event = { type: 'person.reopened', comment, freeze, heard } as const;
  const moved = await recordAnswer(host, requireTicket(ws, id), [event], { evidence: { ownFiles } });
  return passed(
    joinLines(
      `Reopened ${ticketLabel(ticket)}.`,
      putAside,
      ownWorkRecord(ws) ? 'The next `adlc-pi work` takes it up.' : describePosition(moved),
      !host.models && !ownWorkRecord(ws) && comment && 'In pi, /adlc-next sets the model going.',
    ),
  );
}
