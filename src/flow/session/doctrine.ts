// What the model is told. The system prompt gets only what lasts for the whole ticket, because a change to it empties
// the provider's cache. The rest goes into the conversation. Nothing here holds a counter or a time.
// Its own words are ASCII: one wider character doubles the string of the whole request, and slows its encoding.

import { healthMeta, type LifecycleSnapshot, needsAlternatives, ticketMeta } from '../../../machines/snapshot.ts';
import type { Freeze } from '../../../machines/vocabulary.ts';
import { describePolicy } from '../../guard/policy.ts';
import { SCRATCH } from '../../repo/layout.ts';
import { clip, fenced, joinBlocks, joinLines, listFirst, oneLine } from '../../repo/text.ts';
import type { Workspace } from '../../repo/workspace.ts';
import { bankedLessons } from '../../review/lessons-banked-lessons.ts';
import { type ActiveTicket, isActive, type TicketState } from '../../ticket/state.ts';
import { governingSpec } from '../../ticket/state-spec.ts';
import { describeFinding, describeTicket } from '../../ticket/ticket-text.ts';
import { allowedMarkers } from '../../ticket/tickets-terms.ts';

const MAX_QUOTED_CHARS = 24_000;
const MAX_LISTED_RAILS = 20;

const quoted = (label: string, text: string, whole: string): string =>
  fenced(
    text.length > MAX_QUOTED_CHARS ? `${label}, shortened; read all of it ${whole}` : label,
    clip(text, MAX_QUOTED_CHARS),
  );

/** A builder in a fresh session cannot tell from the ticket's globs which tests are new. */
function describeWritten(freeze: Freeze | null): string | false {
  const inline = Object.entries(freeze?.inline ?? {}).map(
    ([path, items]) => `${Object.keys(items).join(', ')} in ${path}`,
  );
  const written = [...(freeze?.written ?? []), ...inline];
  return written.length > 0 && `P3 wrote: ${listFirst(written, MAX_LISTED_RAILS)}`;
}

function phaseNotice(ws: Workspace, active: ActiveTicket): string {
  const { snapshot, ticket } = active;
  const { pill, writes, doctrine } = ticketMeta(snapshot);
  const { findings, rejection, freeze } = snapshot.context;
  const lessons = writes === 'spec' ? bankedLessons(ws) : '';
  return joinBlocks(
    joinLines(
      `ADLC phase of ${oneLine(ticket.id)}: ${pill}. You may write ${describePolicy(writes, ticket)}.`,
      doctrine,
      writes === 'spec' &&
        needsAlternatives(snapshot.context) &&
        'This route also needs a section "Alternatives": the designs you weighed, and why not.',
    ),
    writes === 'scope' && describeWritten(freeze),
    findings.length > 0 && fenced('Open review findings, to fix in the code', findings.map(describeFinding).join('\n')),
    rejection !== null && `The person rejected the last result: ${rejection}`,
    lessons && fenced('Lessons from earlier tickets; answer each that applies in the spec', lessons),
  );
}

function ticketDoctrine(active: ActiveTicket): string {
  const markers = allowedMarkers(active.ticket);
  return joinBlocks(
    'This repository follows the Agentic Development Lifecycle. The engine runs each gate, and only the person approves, accepts or waives. The latest ADLC notice in the conversation gives the phase, and what you may write in it.',
    quoted('The ticket', describeTicket(active.ticket), 'with adlc_gate ticket show'),
    joinLines(
      `Put throwaway scripts in ${SCRATCH}/, which git ignores: you may fill and empty it in any phase. The work must not need an ignored file that you wrote, or an edit of an installed package, since no commit holds those.`,
      'Tickets, the ledger, the settings and what pi loads from .pi/ are never yours to write.',
      `Outside the rails, add no marker that skips a test or silences a checker${markers.length > 0 ? `, except: ${markers.join(' ')}` : ''}.`,
      'adlc_gate with gate "tests" shows the tests as the gate would judge them, and takes no step.',
      'If a rail or the spec is wrong, or you need a wider scope or a marker, call adlc_propose with the exact change. The person answers at once, and you go on.',
      'If the ticket cannot be done honestly at all, end your reply with the line "TICKET-BLOCKED: <reason>". That is a good outcome: the person decides.',
      'When you believe the work is complete, end your reply with the line "TICKET-DONE", and the current gate checks it.',
    ),
  );
}

/** A part is empty when there is nothing to say. */
export interface Doctrine {
  /** For the system prompt. */
  readonly head: string;
  readonly spec: string;
  /** The phase, the open findings and the session's health. */
  readonly notice: string;
}

export const SPEC_LABEL = 'The spec of the ticket';

/** `health` is a snapshot that carries the session's health. */
export function doctrineFor(ws: Workspace, state: TicketState, health: LifecycleSnapshot): Doctrine {
  const { snapshot } = state;
  const active = isActive(state) && snapshot.hasTag('enforcing') ? state : undefined;
  const spec = active && ticketMeta(snapshot).writes !== 'spec' ? governingSpec(ws, active) : undefined;
  return {
    head: active ? ticketDoctrine(active) : '',
    spec: spec ? quoted(SPEC_LABEL, spec.text, `in ${spec.path}`) : '',
    notice: joinBlocks(
      snapshot.hasTag('locked') &&
        `${ticketMeta(snapshot).doctrine}\n${fenced('The cause', snapshot.context.cause ?? '')}`,
      active && phaseNotice(ws, active),
      healthMeta(health).doctrine,
    ),
  };
}
