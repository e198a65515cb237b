// The viewer's list of the tickets that `adlc-pi work` has taken.

import type { WorkRow } from '../../src/flow/work/overview.ts';
import { joinBlocks, joinLines, listFirst, oneLine, shellQuote } from '../../src/repo/text.ts';
import { tokenCount } from '../../src/ticket/state-spend.ts';
import { span, type Tone } from './line.ts';
import type { Item } from './tabs.ts';

export function workItems(rows: readonly WorkRow[]): Item[] {
  const width = Math.min(24, Math.max(0, ...rows.map(({ id }) => id.length)));
  const listed = new Set(rows.map(({ id }) => id));
  return rows.map(({ id, title, place, cause, waitsFor, isRunning, tokens, builtOn, worktree, log }) => {
    const isDue = !isRunning && waitsFor !== null && !['slices', 'repair'].includes(waitsFor);
    const [mark, tone]: [string, Tone] = isRunning
      ? ['●', 'accent']
      : isDue
        ? ['◆', 'warn']
        : cause
          ? ['✗', 'bad']
          : ['○', 'dim'];
    const canMerge = waitsFor === 'merge' || (waitsFor === 'acceptance' && !builtOn.some((base) => listed.has(base)));
    const decision = canMerge ? ['accept', `--ticket=${id}`, '--merge'] : ['next', `--ticket=${id}`];
    const facts = joinLines(
      `${tokenCount(tokens)} tokens`,
      builtOn.length > 0 && `Built on: ${listFirst(builtOn)}`,
      worktree && `Worktree: ${worktree}`,
      `Log: ${log}`,
      worktree && `Its own view: adlc-pi status --ticket ${shellQuote(id)}`,
    );
    return {
      line: [
        span(`${mark} `, tone),
        span(`${oneLine(id, 24).padEnd(width)}  `),
        span(place, tone),
        span(`  ${oneLine(cause ?? title)}`, 'dim'),
      ],
      detail: joinBlocks(`${oneLine(title)}\n${place}`, cause, facts),
      decision: isDue ? decision : undefined,
    };
  });
}
