// The person takes a ticket back to an earlier phase.

import { phaseOf, rollbackTargets } from '../../machines/snapshot.ts';
import { type Checkpoint, PHASE_NAMES, PHASES, type Phase } from '../../machines/vocabulary.ts';
import { AdlcError } from '../repo/errors.ts';
import { type Host, held, type Outcome, passed, undecided } from '../repo/host.ts';
import { escapeName, joinLines, listFirst, plural } from '../repo/text.ts';
import { requirePerson } from '../repo/workspace-authority.ts';
import { restoreFromTree } from '../repo/workspace-restore.ts';
import { changesSince } from '../ticket/candidate.ts';
import type { ActiveTicket } from '../ticket/state.ts';
import { recordAnswer } from './decision.ts';
import { forgetProposal } from './decisions/amendment.ts';
import { describePosition } from './gates/lifecycle-gate-text.ts';
import { refreshTicket } from './lifecycle-refresh.ts';

export function parsePhase(text: string): Phase {
  const word = text.trim().toLowerCase();
  const phase = PHASES.find((known) => [known.toLowerCase(), known.slice(1), PHASE_NAMES[known]].includes(word));
  if (phase) return phase;
  throw new AdlcError(`"${text}" is not a phase. There are P0 to P7.`);
}

/** The files when the ticket last came forward into `phase`, or past it. */
function checkpointFor({ steps, snapshot }: ActiveTicket, phase: Phase): Checkpoint | null {
  const entry = steps.findLast((step, index) => step.phase >= phase && (steps[index - 1]?.phase ?? '') < phase);
  return entry?.checkpoint ?? snapshot.context.base;
}

export async function rollback(
  host: Host,
  options: { phase?: Phase; files?: boolean; ticket?: string },
): Promise<Outcome> {
  const { ws, person } = host;
  requirePerson(ws, 'roll a ticket back');
  const { active } = await refreshTicket(ws, options.ticket);
  const current = phaseOf(active.snapshot);
  const targets = rollbackTargets(active.snapshot).reverse();
  // The nearest earlier phase leads; starting the current one again comes last.
  targets.sort((a, b) => Number(a === current) - Number(b === current));
  if (targets.length === 0 || (options.phase && !targets.includes(options.phase))) {
    return held(
      `${escapeName(active.ticket.id)} is in ${current}, and can go back to: ${targets.toSorted().join(', ') || 'no phase'}.`,
    );
  }
  const labels = targets.map((phase) => `${phase} ${PHASE_NAMES[phase]}`);
  const to = options.phase ?? targets[labels.indexOf((await person?.choose('Go back to which phase?', labels)) ?? '')];
  if (!to) return undecided(host, 'Not rolled back', 'rollback <phase>');

  const checkpoint = options.files ? checkpointFor(active, to) : null;
  const change = checkpoint ? await changesSince(ws, active, checkpoint) : undefined;
  if (options.files && !change?.baseline.complete)
    return held(`This clone does not have the files of ${to}. Roll back without --files.`);
  const files = change
    ? `${plural(change.paths.length, 'file')} go back too: ${listFirst(change.paths)}. \`adlc-pi recover\` keeps what they hold now.`
    : 'The files stay as they are.';
  if (!(await person?.confirm(`Go back to ${to} ${PHASE_NAMES[to]}?`, `Evidence from ${to} on becomes void. ${files}`)))
    return undecided(host, 'Not rolled back', `rollback ${to}`);

  // The step is recorded last, so that a rollback that was killed can be run again as it was.
  const left = change ? await restoreFromTree(ws, change.baseline.tree, change.paths) : [];
  const moved = await recordAnswer(host, active, [{ type: 'person.rolledBack', to, ...(change && { files: true }) }]);
  if (active.snapshot.context.proposal) forgetProposal(ws, active.ticket.id);
  return passed(
    joinLines(
      `Rolled back. ${files}`,
      left.length > 0 && `Left as they are, because no copy was kept: ${listFirst(left)}.`,
      describePosition(moved),
    ),
  );
}
