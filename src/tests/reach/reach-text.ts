// What the tests reach, in a few lines.

import { isText, listFirst, oneLine, plural } from '../../repo/index.ts';
import type { ReachEvidence } from '../evidence.ts';
import type { Reach } from './measure.ts';
import type { Tell } from './test-aware.ts';

const MAX_PLACES = 12;

const TELLS: Readonly<Record<Tell['kind'], string>> = {
  runner: 'Code that asks whether it is being tested',
  rail: 'Code that names one of the ticket’s test files',
  numbers: 'Numbers that only the code and the ticket’s tests share',
};

/** As in `src/a.js:3-5,9`. A range runs on over the lines that `mayBridge`. */
function placeOf(path: string, lines: readonly number[], mayBridge: (line: number) => boolean = () => false): string {
  const ranges: [number, number][] = [];
  for (const line of lines) {
    const last = ranges.at(-1);
    let next = (last?.[1] ?? line) + 1;
    while (next < line && mayBridge(next)) next++;
    if (last && next >= line) last[1] = line;
    else ranges.push([line, line]);
  }
  const shown = ranges.slice(0, MAX_PLACES).map(([first, last]) => (first === last ? first : `${first}-${last}`));
  return `${oneLine(path)}:${shown.join(',')}${ranges.length > MAX_PLACES ? ',…' : ''}`;
}

export function describeReach(reach: Reach): ReachEvidence {
  const { unreached, triedAllTests, tried, possible, ranOutOfTime, tells, unmeasured } = reach;
  const listed = (title: string, places: readonly string[]): string | false =>
    places.length > 0 && `${title}: ${listFirst(places, MAX_PLACES)}.`;
  const survivors = tried
    .flatMap(({ mutant, survived }) => (survived ? mutant : []))
    .sort((a, b) => a.file.path.localeCompare(b.file.path, 'en') || a.start - b.start);
  // An edit that only tidies does the same when it is undone, so nothing says that this broke it.
  const { undone = [], broken = [] } = Object.groupBy(survivors, ({ kind }) => (kind === 'hunk' ? 'undone' : 'broken'));
  const untried = possible - tried.length;
  const gaps = [
    ...Object.entries(TELLS).map(([kind, title]) => {
      const byFile = Map.groupBy(
        tells.filter((tell) => tell.kind === kind),
        ({ path }) => path,
      );
      return listed(
        title,
        Array.from(byFile, ([path, found]) =>
          placeOf(
            path,
            found.map(({ line }) => line),
          ),
        ),
      );
    }),
    listed(
      triedAllTests
        ? 'Changed code that no test ran'
        : 'Changed code that the ticket’s tests did not run (not every older test was tried)',
      unreached.map(({ file, missed, reached }) =>
        placeOf(
          file.path,
          missed,
          (line) =>
            !reached.has(line) && file.blocks.some((block) => line >= block.line && line < block.line + block.count),
        ),
      ),
    ),
    listed(
      'Changed code that can be broken while the ticket’s tests still pass',
      broken.map(({ file, lines, what }) => `${placeOf(file.path, lines)} (${what})`),
    ),
    listed(
      'Edits that can be undone while the ticket’s tests still pass (untested, or only tidying)',
      undone.map(({ file, lines }) => placeOf(file.path, lines, () => true)),
    ),
    ranOutOfTime &&
      `Time ran out with ${untried} of ${plural(possible, 'mutant')} untried. \`adlc-pi hollow-test\` has no time limit.`,
    ...unmeasured.map(
      ({ paths, why }) =>
        `What the tests reach was not measured in ${listFirst(paths.map((path) => oneLine(path)))}: ${oneLine(why)}.`,
    ),
  ].filter(isText);
  const mutants = `${plural(tried.length, 'mutant')} of the changed lines tried, ${survivors.length} unnoticed${untried > 0 ? `; ${untried} more not tried` : ''}.`;
  return { ...(tried.length > 0 && { mutants }), gaps };
}
