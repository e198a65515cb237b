// Everything that a ticket's reviewers and judged gates have found, and what became of it.
import type { LoggedFinding, Note, TicketContext } from '../../machines/vocabulary.ts';
import type { Step } from './history.ts';

export { asksForTest, viewsOf } from '../../machines/findings.ts';

interface KeptNote extends Note {
  readonly id?: undefined;
  readonly state: 'note';
  readonly severity: 'note';
  readonly reproduced: false;
}

export type TicketFinding = LoggedFinding | KeptNote;
export type FindingState = TicketFinding['state'];

export const notesOf = ({ notes: { plan, rails, review } }: TicketContext): KeptNote[] =>
  [...plan, ...rails, ...review].map((note) => ({ ...note, severity: 'note', state: 'note', reproduced: false }));

/** The findings in the order of their first review, then the notes. */
export const findingsOf = (context: TicketContext): TicketFinding[] => [...context.findingLog, ...notesOf(context)];

export const lastReviewOf = (steps: readonly Step[]): Step | undefined =>
  steps.findLast(({ event }) => event.type === 'review.found' || event.type === 'review.dry');
