// A follow-up of the review becomes a ticket of its own.

import { viewsOf } from '../../../machines/findings.ts';
import type { Note } from '../../../machines/vocabulary.ts';
import { codeBlock, joinBlocks, oneLine, sha256, type Workspace } from '../../repo/index.ts';
import {
  type ActiveTicket,
  applyChange,
  loadArchive,
  loadStore,
  mintId,
  type Ticket,
  ticketLabel,
} from '../../ticket/index.ts';
import type { Answer } from '../decision.ts';

/** A dialog has room for few answers. The rest are offered as these are taken. */
const MAX_OFFERED = 3;

/** The test stays in the body until its own P3, since it would fail the suite meanwhile. */
function ticketOf({ ticket }: ActiveTicket, note: Note): Ticket {
  const { file, title, followUp } = note;
  const views = viewsOf(note).map((view) => ({ ...view, file: view.file ?? file }));
  const test = followUp?.test;
  return {
    // The same follow-up always has the same id, which shows that it has its ticket.
    id: mintId(title).replace(/\w+$/, sha256(`${ticket.id}\0${file}\0${title}`).slice(0, 4)),
    title: oneLine(title),
    body: joinBlocks(
      `The review of ${ticketLabel(ticket)} found this${followUp?.verified ? '' : ', and no verifier confirmed it'}.`,
      ...views.map((view) => `${view.file}:${view.line}: ${view.advice || view.title}`),
      test && `This test fails on it. Write it as ${test.path}:\n${codeBlock(test.content.trimEnd())}`,
    ),
    ...(test && { scope: [...new Set(views.map((view) => view.file))], rails: [test.path] }),
  };
}

/** The tickets that the follow-ups would become, without those that exist. */
export function unfiledFollowUps(ws: Workspace, active: ActiveTicket): Ticket[] {
  const drafts = active.snapshot.context.notes.review.flatMap((note) => (note.followUp ? ticketOf(active, note) : []));
  if (drafts.length === 0) return [];
  const store = loadStore(ws);
  const known = new Set([...store.tickets, ...loadArchive(ws, store).tickets].map(({ id }) => id));
  return drafts.filter(({ id }) => !known.has(id));
}

export const answerFor = ({ id, title }: Ticket): Answer => ({
  id: `follow-up:${id}`,
  label: `Make a ticket of "${oneLine(title, 60)}" (${id})`,
});

export const isFollowUpAnswer = (id: string): boolean => id.startsWith('follow-up:');

export const followUpAnswers = (ws: Workspace, active: ActiveTicket): Answer[] =>
  unfiledFollowUps(ws, active).slice(0, MAX_OFFERED).map(answerFor);

export function fileFollowUp(ws: Workspace, ticket: Ticket): string {
  applyChange(ws, { operation: 'create', ticket });
  return `The follow-up is now the ticket ${ticketLabel(ticket)}.`;
}
