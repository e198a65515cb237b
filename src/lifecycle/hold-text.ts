// Each kind of hold in words.

import { clip, escapeName, fenced, joinLines, listFirst, oneLine, plural } from '../base/text.ts';
import { specFaults } from '../checks/spec-lint.ts';
import { describeCluster } from '../lessons/lesson-foundry.ts';
import { describeMarker } from '../rails/markers.ts';
import { listTests, quoteMessages, quoteOutput } from '../rails/test-text.ts';
import { describeGap } from '../review/judged-gates.ts';
import { testId } from '../runners/run-tests.ts';
import type { ReportFault, TestResult } from '../runners/runner.ts';
import { describeFinding, ticketLabel } from '../state/ticket-text.ts';
import type { HoldRecord } from '../workspace/host.ts';
import type { Hold, HoldOf, WayOn } from './holds.ts';
import { isWaivable, waysOn } from './holds.ts';

const FAULTS: Readonly<Record<ReportFault['kind'], string>> = {
  'cut short': 'is cut short, so the run did not reach its end',
  stale: 'is stale: this run did not write it',
  malformed: 'is malformed',
  missing: 'is missing',
};

const describeFaults = (faults: readonly ReportFault[]): string =>
  faults
    .map(({ report, kind, detail }) => `${oneLine(report)} ${FAULTS[kind]}${detail ? ` (${oneLine(detail)})` : ''}.`)
    .join(' ');

const RAIL_CHANGES: Readonly<Record<HoldOf<'rail-changed'>['how'], (path: string) => string>> = {
  changed: (path) => `The rail ${path} differs from its frozen content.`,
  added: (path) => `The rail ${path} was added after the freeze.`,
  deleted: (path) => `The rail ${path} was deleted.`,
  committed: (path) => `A commit since the freeze changed the rail ${path}. Commit its frozen content again.`,
};

const SNAPSHOT_HINT =
  'The gate runs with CI=1, so a snapshot that does not exist yet fails too. Write it with the runner’s update flag; the person then checks it.';

const fate = (status: TestResult['status'] | undefined): string =>
  status === undefined ? 'gone' : status === 'skipped' ? 'skipped' : 'never finished';

/** How much of a list or a diff is shown. */
interface Room {
  readonly items: number;
  readonly chars: number;
}

const BRIEF: Room = { items: 20, chars: 4000 };
/** A dialog scrolls, and the person must be able to see what they waive. */
export const WHOLE: Room = { items: 1000, chars: Number.POSITIVE_INFINITY };

const FACTS: { readonly [K in Hold['kind']]: (hold: HoldOf<K>, room: Room) => string } = {
  'spec-missing': ({ path }) => `There is no spec yet. Write ${path}.`,
  'spec-unverifiable': ({ wishes }) => specFaults(wishes).join('\n'),
  'spec-lacks-alternatives': () =>
    'An architectural spec needs a section "Alternatives", with the designs that were weighed.',
  gap: ({ gate, gap }) => `${gate}: ${describeGap(gap)}`,
  'not-judged': ({ gate, reason }) => `${gate} did not run: ${reason}`,
  'predecessor-open': (ticket) => `${ticketLabel(ticket)} precedes this ticket and is not done.`,
  'tickets-open': ({ tickets }) => `Not done yet: ${listFirst(tickets.map(ticketLabel))}.`,
  'no-rails': ({ globs }) =>
    globs.length === 0
      ? 'The ticket names no rails, and no test was written inside a source file.'
      : `No rail was added or changed. Write tests in ${listFirst(globs)}.`,
  suppression: ({ found }) => `${describeMarker(found)}.`,
  'rail-changed': ({ path, how, tests }) =>
    tests ? `The frozen tests in ${path} were changed or removed: ${listFirst(tests)}.` : RAIL_CHANGES[how](path),
  'tests-shadowed': ({ path, names }) =>
    `The build put ${listFirst(names)} in ${path} in place of what its frozen tests call. They must test the real code.`,
  'rail-changed-upstream': ({ path }) => `The rail ${path} was changed by upstream commits.`,
  'rail-globs-changed': ({ before, after }) =>
    `The ticket’s rails were changed after the freeze, from [${listFirst(before, 50)}] to [${listFirst(after, 50)}].`,
  'guarded-file-changed': ({ command, violation }) => `While \`${command}\` ran, ${escapeName(violation)}`,
  snapshot: ({ blobs, diff }, { items, chars }) =>
    `The build wrote a snapshot, which only the person can vouch for: ${listFirst(Object.keys(blobs), items)}.\n${fenced('The diff', clip(diff, chars))}`,
  stray: ({ paths, byModel }, { items }) =>
    `${listFirst(paths, items)} changed, and ${paths.length === 1 ? 'is' : 'are'} outside the scope.${byModel ? '' : ' No call of the model’s did that, so it stays.'}`,
  mixed: ({ path }) =>
    `The ticket changed ${path}, which also holds uncommitted changes that the person kept as their own. Both would be reviewed and committed together.`,
  'runner-setup': ({ path }) => `${path} changed how the tests run since the freeze.`,
  credentials: ({ path, secret }) =>
    `${secret ? `${path}:${secret.line} has what looks like a secret (${secret.kind})` : `${path} is new, and is named like a file of credentials`}. It would be reviewed and committed.`,
  unsettled: ({ path }) => `${path} changes each time the tests run.`,
  findings: ({ findings }) =>
    `${plural(findings.length, 'finding')} survived verification.\n${fenced('Findings', findings.map(describeFinding).join('\n'))}`,
  'review-inconclusive': ({ lens, reason }) =>
    `The round is inconclusive: ${lens === 'verifier' ? 'a verifier' : `the ${lens} lens`} failed: ${reason}.`,
  'candidates-kept': ({ candidates }) =>
    `The next review takes up ${plural(candidates.length, 'unverified candidate')}, and repeats no finished lens.\n${fenced('Candidates', candidates.map(({ file, line, title }) => oneLine(`${file}:${line} ${title}`, 600)).join('\n'))}`,
  'lesson-missing': ({ cluster }) =>
    `No lesson for ${describeCluster(cluster)}. Call adlc_gate with gate "lesson-foundry" and args ["--write"], then sharpen what it wrote.`,
  error: ({ message }) => message,
  'no-test-command': () => 'There is no test command.',
  'command-failed': ({ result }) => quoteOutput(result),
  'bad-report': ({ faults }) => describeFaults(faults),
  'cut-short-before': ({ faults }) => `${describeFaults(faults)} It was so before the ticket too.`,
  'rail-does-not-parse': ({ failures }) =>
    `A rail that does not parse is not red, and once frozen it could never pass. Mend it.\n${quoteMessages([], failures)}`,
  'rail-does-not-load': ({ failures }) =>
    `A rail fails to load, and not for want of something that the ticket's scope can add.\n${quoteMessages([], failures)}`,
  'not-red': ({ skipped, notRun, failed }) =>
    joinLines(
      failed
        ? 'No new or changed test fails with the code from before the ticket. Another failure, such as a linter’s or an old test’s, is not red.'
        : 'The rails pass already with the code from before the ticket, so they do not test the new behaviour.',
      skipped.length > 0 && `A skipped test is not red: ${listTests(skipped)}.`,
      notRun.length > 0 && `The test command does not run ${listTests(notRun)}.`,
      failed && quoteOutput(failed),
    ),
  'tests-failed': ({ tests, failures }) =>
    `${[
      tests.length > 0 && `${plural(tests.length, 'test')} failed`,
      failures.length > 0 && `${plural(failures.length, 'test file')} did not load`,
    ]
      .filter(Boolean)
      .join(
        ', and ',
      )}.\n${quoteMessages(tests, failures)}${tests.some(({ message }) => /snapshot/i.test(message ?? '')) ? `\n${SNAPSHOT_HINT}` : ''}`,
  'runner-silent': ({ runners }) =>
    `${runners.join(' and ')} gave results earlier in this ticket, and none now: its report is missing. The test command must still run it.`,
  'rails-not-run': ({ files, tests }) =>
    joinLines(
      'Every rail must run to its end and pass.',
      files.length > 0 && `No test ran in ${listTests(files)}.`,
      ...[...Map.groupBy(tests, ({ status }) => status)].map(
        ([status, group]) =>
          `${status === 'skipped' ? 'Skipped is not passed' : 'Did not run, or never finished'}: ${listTests(group.map(testId))}.`,
      ),
    ),
  'rails-skipped': ({ tests }, { items }) =>
    `These rail tests were skipped or left out, though their file asks for no skip: ${listTests(tests.map(testId), items)}.`,
  'tests-gone': ({ tests }, { items }) =>
    `${plural(tests.length, 'test')} passed before the ticket and no longer ${tests.length === 1 ? 'does' : 'do'}: ${listTests(
      tests.map(({ id, status }) => `${id} (${fate(status)})`),
      items,
    )}.`,
  'failed-before': ({ tests }, { items }) =>
    `These tests failed before the ticket began, and still do: ${listTests(tests, items)}.`,
  'command-failed-before': ({ result }) =>
    `The test command failed before the ticket began too, and no single test says why. Now ${quoteOutput(result)}`,
};

/** What to do about a hold that can be waived. A waiver's dialog and its record leave this out. */
const ADVICE: { readonly [K in Hold['kind']]?: (hold: HoldOf<K>) => string } = {
  stray: ({ byModel }) =>
    byModel ? 'The model undoes that, unless the ticket needs it.' : 'The person answers for it.',
  credentials: () =>
    'Take it out, and read it from the environment or from a file that git ignores. The person may waive a made-up value.',
  unsettled: () => 'If it is their output, have git ignore it.',
  'rail-does-not-load': () =>
    'Mend it; if this error is the fault to be fixed, move the code that meets it into a test.',
  'not-red': ({ failed }) => (failed ? '' : 'Only a refactoring may keep them so.'),
  'tests-gone': () => 'Bring back any that was not renamed or removed on purpose.',
};

export const holdFacts = (hold: Hold, room: Room = BRIEF): string =>
  FACTS[hold.kind](('path' in hold ? { ...hold, path: escapeName(hold.path) } : hold) as never, room);

/** The advice follows the first line, ahead of any quoted evidence. */
export function describeHold(hold: Hold): string {
  const [facts, advice] = [holdFacts(hold), ADVICE[hold.kind]?.(hold as never)];
  return advice ? facts.replace(/$/m, ` ${advice}`) : facts;
}

const PERSON_WAYS: Readonly<Partial<Record<WayOn, string>>> = {
  waive: 'waive it with /adlc-next (or adlc-pi next)',
  dismiss: 'set a finding aside with /adlc-dismiss',
  recover: 'restore the rails with `adlc-pi recover --frozen`',
  rollback: 'reopen the rails with /adlc-rollback P3',
  'edit-ticket': 'change the ticket with /adlc-ticket edit',
  'pick-ticket': 'pick another ticket with /adlc-ticket',
  settings: 'set "pi": {"test": "…"} in .adlc/config.json',
};

export function describeWaysOn(ways: ReadonlySet<WayOn>): string {
  const own = [
    ways.has('fix') && 'Fix what is yours to fix.',
    ways.has('retry') && 'Try again.',
    ways.has('propose') && 'If a rail is wrong, or the ticket needs a wider scope or a marker, call adlc_propose.',
  ].filter(Boolean);
  const theirs = [...ways].flatMap((way) => PERSON_WAYS[way] ?? []).join(', or to ');
  return [...own, theirs && `${own.length > 0 ? 'Otherwise ask' : 'Ask'} the person to ${theirs}.`].join(' ').trim();
}

const MAX_EVIDENCE_ITEMS = 200;

/** A hold as `--json` and a tool's details give it. */
export function holdRecord(hold: Hold): HoldRecord {
  const { kind, ...fields } = hold;
  const evidence = Object.fromEntries(
    Object.entries(fields).map(([name, value]) => [
      name,
      Array.isArray(value) ? value.slice(0, MAX_EVIDENCE_ITEMS) : value,
    ]),
  );
  return { kind, evidence, waivable: isWaivable(hold), waysOn: waysOn(hold), message: describeHold(hold) };
}
