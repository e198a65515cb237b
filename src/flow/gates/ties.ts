// The criteria at the P3 gate: each has a test of its own, or a command.

import type { Ties } from '../../../machines/vocabulary.ts';
import {
  AdlcError,
  catching,
  fenced,
  fileNameOf,
  isBadInput,
  joinLines,
  oneLine,
  readFromDisk,
  readLocal,
  type Workspace,
  writeLocal,
} from '../../repo/index.ts';
import {
  checksOf,
  codeSpansIn,
  commandsIn,
  criteriaIn,
  criteriaOf,
  criterionKey,
  listTests,
  MAX_SOURCE_BYTES,
  TestFinder,
  type Tie,
  testId,
  tieCriteria,
} from '../../tests/index.ts';
import { type ActiveTicket, type Change, parentSpec } from '../../ticket/index.ts';
import type { CheckHandle, GateRun } from './gate-run.ts';
import { HOW_TO_TIE } from './holds.ts';
import type { RedCheck } from './red.ts';

/** As the model gives it. `criterion` is its number, or its words. */
export interface GivenTie {
  readonly criterion: string;
  readonly tests: readonly string[];
}

/** Kept between runs of the gate, since one that the person starts brings no ties. */
interface Kept {
  readonly ties: Ties;
  /** The keys of the criteria that the model has been asked about. */
  readonly asked: readonly string[];
}

const MAX_LISTED_CHARS = 160;

const fileOf = ({ ticket }: ActiveTicket): string => `ties/${fileNameOf(ticket.id)}.json`;
const readKept = (ws: Workspace, active: ActiveTicket): Kept =>
  readLocal<Kept>(ws, fileOf(active)) ?? { ties: {}, asked: [] };

/** A slice may tie its tests to its parent's criteria, and need not: the parent's gate marks those. */
function criteriaFor(ws: Workspace, active: ActiveTicket): { own: string[]; all: string[] } {
  const own = criteriaOf(ws, active.ticket, active.snapshot.context);
  const inherited = criteriaIn(parentSpec(ws, active)?.spec?.text ?? '');
  return { own, all: [...new Set([...own, ...inherited])] };
}

const numbered = (text: string, index: number): string => `${index + 1}. ${oneLine(text, MAX_LISTED_CHARS)}`;

/** What the model is told of the criteria as it writes the rails. Empty where there are none. */
export function tiesBrief(ws: Workspace, active: ActiveTicket): string {
  const { own, all } = criteriaFor(ws, active);
  if (all.length === 0) return '';
  return joinLines(
    fenced('The criteria', all.map(numbered).join('\n')),
    `Say which tests are whose: ${HOW_TO_TIE}`,
    all.length > own.length &&
      `Those from ${own.length + 1} on are the parent ticket's: tie only the ones that this slice meets.`,
  );
}

function criterionNamed(criteria: readonly string[], name: string): string | undefined {
  const number = /^\W*(\d+)\W*$/.exec(name)?.[1];
  if (number) return criteria[Number(number) - 1];
  const plain = (text: string): string => text.replace(/[\s*_`…]|\.{3}$/g, '').toLowerCase();
  const words = [name, name.replace(/^\d+[.):]\s/, '')].map(plain);
  const matching = criteria.filter((text) => words.some((each) => plain(text).includes(each)));
  return matching.length === 1 ? matching[0] : matching.find((text) => words.includes(plain(text)));
}

/** A later tie replaces the earlier one of its criterion. A model that must fill every field sends blank ones. */
export function keepTies(ws: Workspace, active: ActiveTicket, given: readonly GivenTie[]): void {
  const { all } = criteriaFor(ws, active);
  const ties: Record<string, string[]> = {};
  for (const { criterion, tests } of given.filter((tie) => all.length > 0 && tie.criterion.trim() !== '')) {
    const text = criterionNamed(all, criterion);
    if (text === undefined)
      throw new AdlcError(
        `"${oneLine(criterion)}" is not one criterion of this ticket. Give its number.\n${tiesBrief(ws, active)}`,
      );
    const key = criterionKey(text);
    ties[key] = [...new Set([...(ties[key] ?? []), ...tests.map((test) => test.trim()).filter(Boolean)])];
  }
  const kept = readKept(ws, active);
  writeLocal(ws, fileOf(active), { ...kept, ties: { ...kept.ties, ...ties } });
}

function finderFor(ws: Workspace, change: Change, written: readonly string[], red: RedCheck): TestFinder {
  const { run, census, failing, waiting, notRun } = red;
  const listed = new Set(run.tests.map(({ file }) => file));
  // A file that does not load may stop the whole run, and then only the census lists the old tests.
  const old = (census?.tests ?? []).filter(({ file }) => !listed.has(file) && !written.includes(file ?? ''));
  const ranToEnd = failing.length > 0 && waiting.length === 0;
  return new TestFinder({
    tests: [...run.tests, ...old].filter(({ status }) => status !== 'skipped'),
    paths: change.tree.keys(),
    written,
    isUnlisted: (file) =>
      !listed.has(file) &&
      (written.includes(file) ? !(ranToEnd && notRun.includes(file)) : old.length + run.tests.length === 0),
    textOf: (file) => String(readFromDisk(ws, file, MAX_SOURCE_BYTES) ?? ''),
  });
}

function faultOf({ references, missing, isShared }: Tie): string {
  if (missing.length > 0) return `no test that runs is found under ${listTests(missing.map((name) => `"${name}"`))}`;
  if (isShared) return `it shares ${listTests(references)} with another criterion`;
  return 'no test is tied to it';
}

interface CheckedTies {
  readonly ties: Ties;
  /** For the rail audit: each criterion, and what stands behind it. */
  readonly lines: readonly string[];
}

/** The model is asked first, and once. Only what it then leaves with no test goes to the person. */
function judgeTies(
  { ws, active }: GateRun,
  check: CheckHandle,
  change: Change,
  written: readonly string[],
  red: RedCheck,
): CheckedTies {
  const { own, all } = criteriaFor(ws, active);
  const { ties, asked } = readKept(ws, active);
  const finder = finderFor(ws, change, written, red);
  const criteria = all.filter((text) => own.includes(text) || ties[criterionKey(text)]?.length);
  const tied = tieCriteria(criteria, ties, finder, false);
  // Where only an exit code is read, no test can be told from another.
  const isPerTest = red.run.runners.length + (red.census?.runners.length ?? 0) > 0;
  const hasTests = (tie: Tie): boolean =>
    tie.missing.length === 0 && (tie.own.length > 0 || (!isPerTest && tie.isShared));
  const open = tied.filter((tie) => !hasTests(tie) && commandsIn([tie.text]).length === 0);

  const namesEmptyFile = ({ text, references, missing }: Tie): boolean =>
    !ties[criterionKey(text)] &&
    references.length > 0 &&
    references.every((name) => missing.includes(name) && finder.parse(name).titles.length === 0);
  // A wrong tie is asked about once too, and an empty one is the model's answer already.
  const questionOf = ({ text, references }: Tie): string => criterionKey([text, ...references].join('\0'));
  const unasked = open.filter(
    (tie) => !namesEmptyFile(tie) && ties[criterionKey(tie.text)]?.length !== 0 && !asked.includes(questionOf(tie)),
  );
  if (unasked.length > 0) {
    writeLocal(ws, fileOf(active), { ties, asked: [...asked, ...open.map(questionOf)] });
    const listed = open.map((tie) => `${numbered(tie.text, all.indexOf(tie.text))} (${faultOf(tie)})`);
    const tests = red.run.tests.filter(({ file = '' }) => written.includes(file)).map(testId);
    check.hold({ kind: 'ties-wanted', criteria: listed, tests });
  } else {
    const commands = [
      red.run.command,
      ...(catching(isBadInput, () => checksOf(ws)) ?? []).map(({ command }) => command),
    ];
    for (const tie of open.filter(({ text }) => own.includes(text)))
      if (!codeSpansIn(tie.text).some((span) => commands.includes(span)))
        check.hold({ kind: 'criterion-untested', criterion: tie.text, fault: faultOf(tie) });
  }
  check.note(`${tied.length - open.length} of ${tied.length} have a test or a command`);

  // A criterion that was left with no test gets none later, by a name that nobody audited.
  const frozen = tied.map((tie) => [criterionKey(tie.text), hasTests(tie) ? tie.references : []] as const);
  const behind = (tie: Tie): string =>
    [...(hasTests(tie) ? tie.references : []), ...commandsIn([tie.text]).map((command) => `the command ${command}`)]
      .map((each) => `\n   - ${oneLine(each, 500)}`)
      .join('') || '\n   - nothing, which the person is asked about';
  return {
    ties: Object.fromEntries(frozen),
    lines: tied.map((tie) => `${all.indexOf(tie.text) + 1}. ${oneLine(tie.text, 2000)}${behind(tie)}`),
  };
}

/** Undefined where the ticket has no criteria. */
export async function checkTies(
  run: GateRun,
  change: Change,
  written: readonly string[],
  red: RedCheck,
): Promise<CheckedTies | undefined> {
  if (criteriaFor(run.ws, run.active).all.length === 0) return undefined;
  return run.check('criteria', (check) => judgeTies(run, check, change, written, red));
}
