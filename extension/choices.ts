// What slash commands' arguments complete to.
import { rollbackTargets } from '../machines/snapshot.ts';
import { PHASE_NAMES, ROUTE_HINTS, ROUTES } from '../machines/vocabulary.ts';
import { attempt } from '../src/repo/errors.ts';
import { oneLine } from '../src/repo/text.ts';
import { loadStore } from '../src/ticket/store.ts';
import { isCompleted } from '../src/ticket/ticket.ts';
import type { Session } from './session.ts';

export type Choice = readonly [value: string, description: string];
export type ChoiceKind = 'ticket' | 'route' | 'phase' | 'finding';

export const CHOICES: Readonly<Record<ChoiceKind, (session: Session) => readonly Choice[]>> = {
  ticket: ({ ws }) => [
    ['new', 'draft a ticket from a request'],
    ['edit', 'edit the active ticket'],
    ['off', 'deactivate it'],
    ...(attempt(() => loadStore(ws).tickets).value ?? [])
      .filter((ticket) => !isCompleted(ticket))
      .map(({ id, title }): Choice => [oneLine(id), oneLine(title, 80)]),
  ],
  route: () => ROUTES.map((route) => [route, ROUTE_HINTS[route]]),
  phase: (session) =>
    rollbackTargets(session.ticketState().snapshot).flatMap((phase): Choice[] => [
      [phase, PHASE_NAMES[phase]],
      [`${phase} --files`, 'and restore its files'],
    ]),
  finding: (session) =>
    session.ticketState().snapshot.context.findings.map(({ id, title }) => [id, oneLine(title, 80)]),
};
