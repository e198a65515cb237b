// Writing a ticket's steps to the ledger.

import { isDeepStrictEqual } from 'node:util';
import { after, carriesAuthority, INITIAL, phaseOf } from '../../machines/snapshot.ts';
import type { TicketEvent } from '../../machines/vocabulary.ts';
import { takeCheckpoint } from '../repo/checkpoint.ts';
import { AdlcError } from '../repo/errors.ts';
import { askGit, currentBranch } from '../repo/git.ts';
import type { Via } from '../repo/host.ts';
import type { Workspace } from '../repo/workspace.ts';
import { requirePerson } from '../repo/workspace-authority.ts';
import { append } from './append.ts';
import type { StepEvidence } from './evidence.ts';
import { type Answerer, allSteps, draftSteps } from './history.ts';
import type { Draft } from './ledger-entry.ts';
import { type ActiveTicket, requireTicket } from './state.ts';
import { withoutUnchangedRails } from './state-abridged-freeze.ts';
import { markSpendRecorded, unrecordedSpend } from './state-spend.ts';
import { toolkitEntries } from './state-toolkit-entries.ts';
import { termsOf } from './tickets-terms.ts';

export interface StepOptions {
  /** What the last of the steps saw. */
  readonly evidence?: StepEvidence;
  /** The toolkit's entries of work that was done outside pi, as they were handed in. */
  readonly entries?: readonly Draft[];
  /** How the person gave the answer that these steps record. */
  readonly via?: Via;
}

function answererOf(ws: Workspace, events: readonly TicketEvent[], via: Via = 'command'): Answerer | undefined {
  if (!events.some(carriesAuthority)) return undefined;
  // Git ends the identity with a time.
  return { who: /^.*>/.exec(askGit(ws.root, ['var', 'GIT_AUTHOR_IDENT']) ?? '')?.[0] ?? 'unknown', via };
}

export async function recordSteps(
  ws: Workspace,
  from: ActiveTicket,
  events: readonly TicketEvent[],
  options: StepOptions = {},
): Promise<ActiveTicket> {
  const { id } = from.ticket;
  const last = from.steps.at(-1);
  const snapshot = last ? from.snapshot : INITIAL;
  const phase = phaseOf(after(snapshot, ...events));
  const entersPhase = phase !== phaseOf(snapshot) && phase !== 'done';
  // `recover --frozen` takes the rails from the checkpoint of the step that froze them.
  const freezes = events.some((event) => 'freeze' in event && event.freeze);
  const checkpoint = ws.gitDir !== null && (entersPhase || freezes) ? await takeCheckpoint(ws) : undefined;
  if (events.some(carriesAuthority)) requirePerson(ws, 'take this step');
  const stored = events.map((event) => withoutUnchangedRails(ws, event));
  const terms = isDeepStrictEqual(last?.terms, termsOf(from.ticket)) ? undefined : termsOf(from.ticket);
  const { evidence } = options;
  const entries = [...(options.entries ?? []), ...(await toolkitEntries(ws, from, events.at(-1), evidence))];
  const spent = unrecordedSpend(ws, id, from.steps);
  const by = answererOf(ws, events, options.via);
  append(ws, (ledger) => {
    if (allSteps(ledger, id).some(({ step }) => step > (last?.step ?? 0))) {
      throw new AdlcError(`${id} was moved by another process meanwhile. Look at /ticket, then try again.`);
    }
    const position = { ticket: id, from: snapshot, number: (last?.step ?? 0) + 1, parent: last?.id ?? null };
    const place = { ...position, terms, onBranch: currentBranch(ws), checkpoint, spent, evidence, by };
    // The steps come last, so that a crash never leaves one without its entries.
    return [...entries, ...draftSteps(place, stored)];
  });
  if (spent) markSpendRecorded(ws, id);
  return requireTicket(ws, id);
}

/** Starts a ticket's history, or starts it again, leaving any earlier steps in the ledger. */
export function appendStart(ws: Workspace, id: string, event: TicketEvent, via?: Via): void {
  const by = answererOf(ws, [event], via);
  const stored = withoutUnchangedRails(ws, event);
  append(ws, (ledger) => {
    const number = allSteps(ledger, id).reduce((most, { step }) => Math.max(most, Number(step) || 0), 0) + 1;
    return draftSteps({ ticket: id, from: INITIAL, number, parent: null, onBranch: currentBranch(ws), by }, [stored]);
  });
}

export function startHistory(ws: Workspace, id: string, event: TicketEvent): ActiveTicket {
  appendStart(ws, id, event);
  return requireTicket(ws, id);
}
