// What the model is told in every request. It holds no counter or time, so that it is steady within a phase.
// Its own words are ASCII: one wider character doubles the string of the whole request, and slows its encoding.

import { healthMeta, type LifecycleSnapshot, needsAlternatives, phaseOf, ticketMeta } from '../../machines/snapshot.ts';
import { clip, fenced, joinBlocks, joinLines, oneLine } from '../base/text.ts';
import { describePolicy } from '../guard/policy.ts';
import { bankedLessons } from '../lessons/banked-lessons.ts';
import { governingSpec } from '../state/spec.ts';
import { type ActiveTicket, isActive, type TicketState } from '../state/ticket-state.ts';
import { describeFinding, describeTicket } from '../state/ticket-text.ts';
import { allowedMarkers } from '../tickets/terms.ts';
import type { Workspace } from '../workspace/workspace.ts';

const MAX_QUOTED_CHARS = 24_000;

const quoted = (label: string, text: string, whole: string): string =>
  fenced(
    text.length > MAX_QUOTED_CHARS ? `${label}, shortened; read all of it ${whole}` : label,
    clip(text, MAX_QUOTED_CHARS),
  );

/** The part that changes with the phase. */
export function phaseNotice(ws: Workspace, active: ActiveTicket): string {
  const { snapshot, ticket } = active;
  const { pill, writes, doctrine } = ticketMeta(snapshot);
  const { findings, rejection, block } = snapshot.context;
  const lessons = writes === 'spec' ? bankedLessons(ws) : '';
  return joinBlocks(
    joinLines(
      `ADLC phase of ${oneLine(ticket.id)}: ${block ? `${phaseOf(snapshot)} ` : ''}${pill}. You may write ${describePolicy(writes, ticket)}.`,
      doctrine,
      writes === 'spec' &&
        needsAlternatives(snapshot.context) &&
        'This route also needs a section "Alternatives": the designs you weighed, and why not.',
    ),
    findings.length > 0 && fenced('Open review findings, to fix in the code', findings.map(describeFinding).join('\n')),
    rejection !== null && `The person rejected the last result: ${rejection}`,
    lessons && fenced('Lessons from earlier tickets; answer each that applies in the spec', lessons),
  );
}

function ticketDoctrine(ws: Workspace, active: ActiveTicket): string {
  const spec = governingSpec(ws, active);
  const markers = allowedMarkers(active.ticket);
  return joinBlocks(
    'This repository follows the Agentic Development Lifecycle. The engine runs each gate, and only the person approves, accepts or waives. A later ADLC phase notice in the conversation replaces the one here.',
    quoted('The ticket', describeTicket(active.ticket), 'with adlc_gate ticket show'),
    spec && ticketMeta(active.snapshot).writes !== 'spec' && quoted('The spec', spec.text, `in ${spec.path}`),
    phaseNotice(ws, active),
    joinLines(
      'Ignored files, files outside the repository and notes in .adlc/ are always yours to write. Tickets, the ledger, settings and .pi/ never are.',
      `Outside the rails, add no marker that skips a test or silences a checker${markers.length > 0 ? `, except: ${markers.join(' ')}` : ''}.`,
      'adlc_gate with gate "tests" shows the tests as the gate would judge them, and takes no step.',
      'If a test is wrong or the ticket cannot be done honestly, end your reply with the line "TICKET-BLOCKED: <reason>". That is a good outcome: the person decides.',
      'When you believe the work is complete, end your reply with the line "TICKET-DONE", and the current gate checks it.',
    ),
  );
}

/** Empty when there is nothing to say. `health` is a snapshot that carries the session's health. */
export function doctrineFor(ws: Workspace, state: TicketState, health: LifecycleSnapshot): string {
  const { snapshot } = state;
  return joinBlocks(
    snapshot.hasTag('locked') &&
      `${ticketMeta(snapshot).doctrine}\n${fenced('The cause', snapshot.context.cause ?? '')}`,
    isActive(state) && snapshot.hasTag('enforcing') && ticketDoctrine(ws, state),
    healthMeta(health).doctrine,
  );
}
