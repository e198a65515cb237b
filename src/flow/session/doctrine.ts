// What the model is told. The system prompt gets only what lasts for the whole ticket, because a change to it empties
// the provider's cache. The rest goes into the conversation. Nothing here holds a counter or a time.
// Its own words are ASCII: one wider character doubles the string of the whole request, and slows its encoding.

import { healthMeta, type LifecycleSnapshot, needsAlternatives, ticketMeta } from '../../../machines/snapshot.ts';
import type { Freeze } from '../../../machines/vocabulary.ts';
import { describePolicy, type SessionHealth } from '../../guard/index.ts';
import { clip, fenced, joinBlocks, joinLines, listFirst, oneLine, SCRATCH, type Workspace } from '../../repo/index.ts';
import { bankedLessons } from '../../review/index.ts';
import {
  type ActiveTicket,
  allowedMarkers,
  describeFinding,
  describeTicket,
  governingSpec,
  isActive,
  type TicketState,
} from '../../ticket/index.ts';
import { tiesBrief } from '../gates/ties.ts';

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
  const { findings, rejection, openComment, failedChecks, replies, freeze } = snapshot.context;
  const lessons = writes === 'spec' ? bankedLessons(ws) : '';
  return joinBlocks(
    joinLines(
      `ADLC phase of ${oneLine(ticket.id)}: ${pill}. You may write ${describePolicy(writes, ticket)}.`,
      doctrine,
      writes === 'spec' &&
        needsAlternatives(snapshot.context) &&
        'This route also needs a section "Alternatives": the designs you weighed, and why not.',
    ),
    writes === 'rails' && tiesBrief(ws, active),
    writes === 'scope' && describeWritten(freeze),
    findings.length > 0 && fenced('Open review findings, to fix in the code', findings.map(describeFinding).join('\n')),
    rejection !== null && `The person rejected the last result: ${rejection}`,
    openComment !== null &&
      writes === 'scope' &&
      'If that needs a new or changed test in a rail of this ticket, give the edit to adlc_propose. It is applied at once, and nobody is asked.',
    failedChecks !== null &&
      `Checks fail on the pull request. Mend their cause. If it is not in this change, say so and pass the gate as it is.\n${fenced('What they reported', failedChecks)}`,
    ...replies.map(({ question, answer }) => `The work stopped at: ${question}\nThe person answered: ${answer}`),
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
      "Files outside the repository, temporary ones aside, are the person's. So are their stashes and ignored files, and only they push to the trunk.",
      `Outside the rails, add no marker that skips a test or silences a checker${markers.length > 0 ? `, except: ${markers.join(' ')}` : ''}.`,
      'adlc_gate with gate "tests" shows the tests as the gate would judge them, and takes no step.',
      'If a rail or the spec is wrong, or you need a wider scope or a marker, call adlc_propose with the exact change. You go on once the person has answered.',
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

// What the model has been told, and what it must be told when that changes.

const HEADING = 'ADLC notice, which replaces any earlier one:\n';
const NO_TICKET = 'No ticket is active now, so its rules no longer apply.';

/** What a run begins with: our part of the system prompt, and a message. Either may be empty. */
export interface Opening {
  readonly head: string;
  readonly message: string;
}

export class Briefing {
  readonly #ws: Workspace;
  readonly #health: SessionHealth;
  #snapshot: LifecycleSnapshot | undefined;
  #systemPrompt = '';
  #told: Doctrine = { head: '', spec: '', notice: '' };

  constructor(ws: Workspace, health: SessionHealth) {
    this.#ws = ws;
    this.#health = health;
  }

  #doctrine(state: TicketState): Doctrine {
    this.#snapshot = this.#health.snapshot(state);
    return doctrineFor(this.#ws, state, this.#snapshot);
  }

  /** The parts of `now` that differ from what the model has. The notice ends the message, where `begin` looks for it. */
  #tell(now: Doctrine, had: Doctrine): string {
    const notice = now.notice || (had.notice && NO_TICKET);
    this.#told = { ...now, notice };
    return joinBlocks(
      now.head !== had.head && now.head,
      now.spec !== had.spec && now.spec,
      notice !== had.notice && HEADING + notice,
    );
  }

  /**
   * `earlier` is our messages that are still in the model's context. They are read, and not remembered, because a
   * resumed or forked session, or a step back in its tree, changes which ones are there.
   */
  begin(state: TicketState, earlier: readonly string[]): Opening {
    const now = this.#doctrine(state);
    const hasSpec = earlier.findLast((text) => text.includes(SPEC_LABEL))?.includes(now.spec);
    const last = earlier.findLast((text) => text.includes(HEADING));
    const notice = last?.slice(last.lastIndexOf(HEADING) + HEADING.length) ?? '';
    this.#systemPrompt = now.head;
    return { head: now.head, message: this.#tell(now, { head: now.head, spec: hasSpec ? now.spec : '', notice }) };
  }

  /** What has changed since the model was last told, if anything. */
  update(state: TicketState): string | undefined {
    if (this.#snapshot === this.#health.snapshot(state)) return undefined;
    return this.#tell(this.#doctrine(state), this.#told) || undefined;
  }

  /** After a compaction, the model has only the system prompt, and no longer knows what it was refused. */
  reminder(state: TicketState, refusals: readonly string[]): string {
    return joinBlocks(
      refusals.length > 0 && fenced('Refused earlier in this phase, and still so', refusals.join('\n')),
      this.#tell(this.#doctrine(state), { head: this.#systemPrompt, spec: '', notice: '' }),
    );
  }
}
