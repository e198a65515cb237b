// A gate's result in words, for a tool's result, a notice and the program.

import { pauseReason, ticketMeta } from '../../../machines/snapshot.ts';
import type { Freeze, Phase } from '../../../machines/vocabulary.ts';
import type { Outcome } from '../../repo/host.ts';
import { describeEnding } from '../../repo/processes.ts';
import { bullets, escapeName, joinBlocks, joinLines, listFirst, plural } from '../../repo/text.ts';
import { describeRed } from '../../tests/red.ts';
import { describeTests } from '../../tests/test-text.ts';
import type { ActiveTicket } from '../../ticket/state.ts';
import { describeForecast } from '../forecast.ts';
import type { Passed } from './gate-run.ts';
import type { Hold } from './holds.ts';
import { isWaivable, waysOn } from './holds.ts';
import { describeHold, describeWaysOn, holdFacts, holdRecord } from './lifecycle-hold-text.ts';

export interface GateResult {
  readonly phase: Phase;
  /** Empty where the gate passed. */
  readonly holds: readonly Hold[];
  readonly waived?: readonly Hold[];
  readonly passed?: Passed;
  readonly notices?: readonly string[];
  /** The ticket after the gate, if it took a step. */
  readonly moved?: ActiveTicket;
}

export function describePosition({ snapshot, ticket }: ActiveTicket): string {
  const { pill, next } = ticketMeta(snapshot);
  const reason = pauseReason(snapshot);
  return `${escapeName(ticket.id)}: ${reason ? `${pill} (${reason})` : pill}. Next: ${next[0]}.`;
}

function describeFreeze({ rails, inline = {} }: Freeze): string {
  const [count, sources] = [Object.keys(rails).length, Object.keys(inline)];
  if (sources.length === 0) return plural(count, 'rail');
  return `${count > 0 ? `${plural(count, 'rail')} and ` : ''}the tests written in ${listFirst(sources)}`;
}

function describePassed(passed: Passed): string {
  switch (passed.gate) {
    case 'spec':
      return joinLines(
        'P1 gate passed: every criterion can be checked.',
        passed.risks.length > 0 &&
          `The premortem names ${plural(passed.risks.length, 'risk')}:\n${bullets(passed.risks, 100)}`,
      );
    case 'plan':
      return `P2 gate passed. merge-forecast: ${describeForecast(passed.forecast)}`;
    case 'predecessors':
      return 'The slice’s predecessors are done.';
    case 'slices':
      return 'Every slice is done. Their sum is now tested and reviewed against the spec.';
    case 'rails':
      return joinLines(
        `P3 gate passed: ${describeFreeze(passed.freeze)} frozen.`,
        passed.red && describeRed(passed.red),
        ...passed.unformatted.map((result) => `The rails may not be formatted: ${describeEnding(result)}.`),
      );
    case 'build': {
      const green = passed.commands.map((command) => `\`${command}\``).join(', ');
      return joinLines(
        `P4 gate passed${green && `: ${green} green, rails intact`}.`,
        passed.tests && describeTests(passed.tests),
        ...(passed.notChecked ?? []),
      );
    }
    case 'review':
      return joinLines(
        `P5 gate passed: ${plural(passed.rounds, 'dry round')} of ${passed.isProse ? 'the diff lens' : 'five lenses'} over ${plural(passed.files, 'file')}${passed.isProse ? ' of prose' : ''}.`,
        passed.unread.length > 0 &&
          `Not reviewed, being lock files, generated, binary or not UTF-8: ${listFirst(passed.unread)}.`,
      );
    case 'distill':
      return 'P7 gate passed: the ticket is complete.';
  }
}

export const listHolds = (holds: readonly Hold[]): string => bullets(holds.map(describeHold));

function describeHeld(phase: Phase, holds: readonly Hold[]): string {
  const [hard, soft] = [holds.filter((hold) => !isWaivable(hold)), holds.filter(isWaivable)];
  // Nothing can be waived while something has failed, so only the failures' ways are open.
  const first = hard.length > 0 ? hard : soft;
  return joinLines(
    `GATE FAILED: ${phase} holds.`,
    listHolds(first),
    first === hard && soft.length > 0 && `Also:\n${listHolds(soft)}`,
    describeWaysOn(new Set(first.flatMap(waysOn))),
  );
}

export function outcomeOf({ phase, holds, waived = [], passed, notices = [], moved }: GateResult): Outcome {
  const text = joinBlocks(
    passed ? describePassed(passed) : describeHeld(phase, holds),
    waived.length > 0 && `Waived:\n${bullets(waived.map((hold) => holdFacts(hold)))}`,
    ...notices,
    moved && describePosition(moved),
  );
  return { ok: passed !== undefined, text, holds: holds.map(holdRecord) };
}
