// Everything that a ticket's reviewers and judged gates have found, and what became of it.
import type { Note, OpenFinding, View } from '../../machines/vocabulary.ts';
import type { Step } from './history.ts';

export type FindingState = 'open' | 'fixed' | 'dismissed' | 'note';

interface Fate {
  /** A verifier's test failed on it. */
  readonly reproduced: boolean;
  /** Why the person dismissed it. */
  readonly reason?: string;
}

/** `fixed`: a later review did not find it again, or a rollback took its code away. */
type HeldFinding = OpenFinding & Fate & { readonly state: Exclude<FindingState, 'note'> };
type KeptNote = Note & Fate & { readonly state: 'note'; readonly severity: 'note'; readonly id?: undefined };
export type TicketFinding = HeldFinding | KeptNote;

export const viewsOf = (finding: Note): View[] => [finding, ...(finding.others ?? [])];

/** The findings in the order of their first review, then the notes. */
export function findingsOf(steps: readonly Step[]): TicketFinding[] {
  const findings = new Map<string, HeldFinding>();
  const fromReviews = new Map<string, Note>();
  const fromGates = new Map<string, readonly Note[]>();
  const closeAll = (): void => {
    for (const [id, finding] of findings)
      if (finding.state === 'open') findings.set(id, { ...finding, state: 'fixed' });
  };
  for (const { event } of steps) {
    if (event.type === 'gate.planned' || event.type === 'gate.railsRed') fromGates.set(event.type, event.notes ?? []);
    if (event.type === 'person.dismissed') {
      const finding = findings.get(event.finding);
      if (finding) findings.set(event.finding, { ...finding, state: 'dismissed', reason: event.reason });
    }
    if (event.type === 'person.rolledBack' && event.files && event.to <= 'P4') closeAll();
    if (event.type !== 'review.found' && event.type !== 'review.dry') continue;
    closeAll();
    for (const finding of event.type === 'review.found' ? event.findings : []) {
      const reproduced = finding.tests !== undefined || findings.get(finding.id)?.reproduced === true;
      findings.set(finding.id, { ...finding, state: 'open', reproduced });
    }
    for (const note of event.notes ?? []) fromReviews.set(`${note.file}\0${note.title.toLowerCase()}`, note);
  }
  const notes = [...[...fromGates.values()].flat(), ...fromReviews.values()];
  return [
    ...findings.values(),
    ...notes.map((note): KeptNote => ({ ...note, severity: 'note', state: 'note', reproduced: false })),
  ];
}

export const notesOf = (steps: readonly Step[]): KeptNote[] =>
  findingsOf(steps).filter((finding) => finding.state === 'note');

export const lastReviewOf = (steps: readonly Step[]): Step | undefined =>
  steps.findLast(({ event }) => event.type === 'review.found' || event.type === 'review.dry');

export const asksForTest = (finding: OpenFinding): boolean => viewsOf(finding).some(({ lens }) => lens === 'tests');

/** This lasts until the next review, so that a dismissal does not turn a test that was just added into a violation. */
export function mayAddTests(steps: readonly Step[]): boolean {
  const event = lastReviewOf(steps)?.event;
  return event?.type === 'review.found' && event.findings.some(asksForTest);
}
