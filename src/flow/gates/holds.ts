// A hold is a reason why a gate does not pass. Each kind has its evidence, its ways on and its words.

import type { OpenFinding } from '../../../machines/vocabulary.ts';
import {
  bullets,
  type CommandResult,
  canonical,
  clip,
  errorSignature,
  escapeName,
  fenced,
  type HoldRecord,
  joinLines,
  listFirst,
  oneLine,
  plural,
  sha256,
} from '../../repo/index.ts';
import {
  type Cluster,
  describeCluster,
  describeGap,
  type Gap,
  type JudgedGate,
  MAX_UNASKED_RUNS,
} from '../../review/index.ts';
import {
  BRIEF,
  type Criterion,
  criterionKey,
  describeMarker,
  digestOfAll,
  type FoundMarker,
  quoteOutput,
  type Room,
  specFaults,
  TEST_FACTS,
  TEST_WAIVER_KEYS,
  type TestHold,
} from '../../tests/index.ts';
import { describeFinding, ticketLabel } from '../../ticket/index.ts';

export type Hold =
  | TestHold
  | { kind: 'spec-missing'; path: string }
  /** With no wishes, the spec has no criteria at all. */
  | { kind: 'spec-unverifiable'; wishes: readonly Criterion[] }
  | { kind: 'spec-lacks-alternatives' }
  | { kind: 'premortem'; gaps: readonly Gap[] }
  | { kind: 'gap'; gate: JudgedGate; gap: Gap }
  | { kind: 'not-judged'; gate: JudgedGate; question: string; reason: string }
  | { kind: 'predecessor-open'; id: string; title: string }
  | { kind: 'tickets-open'; tickets: readonly { id: string; title: string }[] }
  | { kind: 'no-rails'; globs: readonly string[] }
  /** `tests` are the rails' tests, where they could be listed. */
  | { kind: 'ties-wanted'; criteria: readonly string[]; tests: readonly string[] }
  | { kind: 'criterion-untested'; criterion: string; fault: string }
  | { kind: 'suppression'; found: FoundMarker }
  | {
      kind: 'rail-changed';
      path: string;
      how: 'changed' | 'added' | 'deleted' | 'committed';
      tests?: readonly string[];
    }
  | { kind: 'tests-shadowed'; path: string; names: readonly string[] }
  | { kind: 'rail-changed-upstream'; path: string; hash?: string }
  | { kind: 'rail-globs-changed'; before: readonly string[]; after: readonly string[] }
  | { kind: 'guarded-file-changed'; command: string; violation: string }
  | { kind: 'snapshot'; blobs: Readonly<Record<string, string | undefined>>; diff: string }
  | { kind: 'stray'; paths: readonly string[]; byModel: boolean }
  | { kind: 'mixed'; path: string }
  | { kind: 'needs-uncommitted'; uncommitted: readonly string[]; ignored: readonly string[]; result: CommandResult }
  | { kind: 'package-edited'; paths: readonly string[] }
  | { kind: 'package-undeclared'; path: string; name: string }
  | { kind: 'hook-refused'; said: string }
  | { kind: 'runner-setup'; path: string; hash?: string }
  | { kind: 'unsettled'; path: string }
  | { kind: 'conflict'; path: string }
  /** With no `secret`, only the file's name speaks for it. */
  | { kind: 'credentials'; path: string; digest: string; secret?: { kind: string; line: number } }
  | { kind: 'findings'; findings: readonly OpenFinding[] }
  | { kind: 'review-inconclusive'; lens: string; reason: string }
  | { kind: 'reviewer-unfinished'; lens: string; reason: string; revision: string }
  /** Its waiver lets the review begin, and does not pass the gate. */
  | { kind: 'review-costly'; runs: number }
  | { kind: 'candidates-kept'; candidates: readonly { file: string; line: number; title: string }[] }
  | { kind: 'lesson-missing'; cluster: Cluster }
  /** The gate could not run to its end. */
  | { kind: 'error'; message: string };

export type HoldOf<K extends Hold['kind']> = Extract<Hold, { kind: K }>;

/** The model fixes, retries or proposes. Every other way is a step of the person's. */
export type WayOn =
  | 'fix'
  | 'retry'
  | 'propose'
  | 'waive'
  | 'dismiss'
  | 'recover'
  | 'rollback'
  | 'edit-ticket'
  | 'pick-ticket'
  | 'other-model'
  | 'settings';

/** A kind with a key can be waived. The key says what a waiver covers, and is on the record, so it must stay as it is. */
type Rule<H> = readonly [ways: readonly WayOn[], waiverKey?: (hold: H) => string];

const RULES: { readonly [K in Hold['kind']]: Rule<HoldOf<K>> } = {
  'spec-missing': [['fix']],
  'spec-unverifiable': [['fix']],
  'spec-lacks-alternatives': [['fix']],
  premortem: [['fix', 'retry']],
  gap: [['fix'], ({ gate, gap }) => `gap:${gate}:${sha256(gap.what)}`],
  'not-judged': [['retry'], ({ gate, question }) => `unjudged:${gate}:${question}`],
  'predecessor-open': [['pick-ticket'], ({ id }) => `predecessor:${id}`],
  'tickets-open': [['pick-ticket']],
  'no-rails': [['fix', 'edit-ticket']],
  'ties-wanted': [['retry']],
  'criterion-untested': [['fix', 'propose'], ({ criterion }) => `criterion:${criterionKey(criterion)}`],
  'no-test-command': [['settings'], TEST_WAIVER_KEYS['no-test-command']],
  'command-failed': [['fix', 'propose']],
  'command-failed-before': [[], TEST_WAIVER_KEYS['command-failed-before']],
  'bad-report': [['fix']],
  'cut-short-before': [[], TEST_WAIVER_KEYS['cut-short-before']],
  'rail-does-not-parse': [['fix']],
  'rail-does-not-load': [['fix', 'propose'], TEST_WAIVER_KEYS['rail-does-not-load']],
  'not-red': [['fix'], TEST_WAIVER_KEYS['not-red']],
  'tests-failed': [['fix', 'propose']],
  'runner-silent': [['fix']],
  'rails-not-run': [['fix', 'propose']],
  'rails-skipped': [['fix', 'propose'], TEST_WAIVER_KEYS['rails-skipped']],
  'tests-gone': [['fix', 'propose'], TEST_WAIVER_KEYS['tests-gone']],
  'failed-before': [[], TEST_WAIVER_KEYS['failed-before']],
  suppression: [['fix', 'propose']],
  'rail-changed': [['propose', 'recover', 'rollback']],
  'tests-shadowed': [['fix'], ({ path, names }) => `shadowed:${path}:${digestOfAll(names)}`],
  'rail-changed-upstream': [[], ({ path, hash }) => `upstream-rail:${path}:${hash}`],
  'rail-globs-changed': [[], ({ after }) => `rail-globs:${canonical(after)}`],
  'guarded-file-changed': [['fix']],
  snapshot: [['fix', 'propose'], ({ blobs }) => `snapshots:${sha256(canonical(blobs))}`],
  stray: [
    ['fix', 'propose'],
    ({ paths }) => (paths.length === 1 ? `stray:${paths[0]}` : `strays:${digestOfAll(paths)}`),
  ],
  mixed: [['fix'], ({ path }) => `mixed:${path}`],
  'needs-uncommitted': [['fix', 'propose']],
  'package-edited': [['fix'], ({ paths }) => `package-edited:${digestOfAll(paths)}`],
  'package-undeclared': [['fix', 'propose'], ({ name }) => `package-undeclared:${name}`],
  'hook-refused': [['fix', 'propose'], ({ said }) => `hook:${sha256(errorSignature(said))}`],
  'runner-setup': [['fix', 'propose'], ({ path, hash }) => `runner:${path}:${hash}`],
  conflict: [['fix', 'propose']],
  unsettled: [[], ({ path }) => `unsettled:${path}`],
  credentials: [['fix'], ({ path, digest }) => `credentials:${path}:${digest}`],
  findings: [['fix', 'propose', 'dismiss']],
  'review-inconclusive': [['retry', 'other-model']],
  'reviewer-unfinished': [['retry', 'other-model'], ({ lens, revision }) => `unfinished:${lens}:${revision}`],
  'review-costly': [[], ({ runs }) => `review-runs:${runs}`],
  'candidates-kept': [['retry']],
  'lesson-missing': [['fix']],
  error: [[]],
};

export const waiverKeyOf = (hold: Hold): string | undefined => RULES[hold.kind][1]?.(hold as never);

export const isWaivable = (hold: Hold): boolean => RULES[hold.kind][1] !== undefined;

export function waysOn(hold: Hold): WayOn[] {
  const ways = hold.kind === 'stray' && !hold.byModel ? [] : RULES[hold.kind][0];
  return isWaivable(hold) ? [...ways, 'waive'] : [...ways];
}

// Each kind of hold in words.

const RAIL_CHANGES: Readonly<Record<HoldOf<'rail-changed'>['how'], (path: string) => string>> = {
  changed: (path) => `The rail ${path} differs from its frozen content.`,
  added: (path) => `The rail ${path} was added after the freeze.`,
  deleted: (path) => `The rail ${path} was deleted.`,
  committed: (path) => `A commit since the freeze changed the rail ${path}. Commit its frozen content again.`,
};

export const HOW_TO_TIE =
  'adlc_advance takes ties: [{"criterion": "1", "tests": ["<test file> > <title of a test or a group>"]}], with titles as the file has them. Each criterion needs a test that no other has, unless it has a Check: command.';

const FACTS: { readonly [K in Hold['kind']]: (hold: HoldOf<K>, room: Room) => string } = {
  'spec-missing': ({ path }) => `There is no spec yet. Write ${path}.`,
  'spec-unverifiable': ({ wishes }) => specFaults(wishes).join('\n'),
  'spec-lacks-alternatives': () =>
    'An architectural spec needs a section "Alternatives", with the designs that were weighed.',
  premortem: ({ gaps }) =>
    `A fresh model supposed that the spec was built and failed. Mend the spec where it is right. The person is shown what remains.\n${fenced('Its reasons', gaps.map(describeGap).join('\n'))}`,
  gap: ({ gate, gap }) => `${gate}: ${describeGap(gap)}`,
  'not-judged': ({ gate, reason }) => `${gate} did not run: ${reason}`,
  'predecessor-open': (ticket) => `${ticketLabel(ticket)} precedes this ticket and is not done.`,
  'tickets-open': ({ tickets }) => `Not done yet: ${listFirst(tickets.map(ticketLabel))}.`,
  'no-rails': ({ globs }) =>
    globs.length === 0
      ? 'The ticket names no rails, and no test was written inside a source file.'
      : `No rail was added or changed. Write tests in ${listFirst(globs)}.`,
  'ties-wanted': ({ criteria, tests }) =>
    joinLines(
      `Say which tests are whose. ${HOW_TO_TIE}`,
      fenced('The criteria that have none yet', criteria.join('\n')),
      tests.length > 0 &&
        fenced(
          'The tests of the rails',
          bullets(
            tests.map((test) => oneLine(test, 300)),
            100,
          ),
        ),
      'Write any test that is missing. If no test can check a criterion, give it "tests": [], and the person is asked.',
    ),
  'criterion-untested': ({ criterion, fault }) =>
    `The criterion "${oneLine(criterion, 400)}" has no test of its own: ${fault}.`,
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
    `The build changed an old snapshot, or wrote one for another test, which only the person can vouch for: ${listFirst(Object.keys(blobs), items)}.\n${fenced('The diff', clip(diff, chars))}`,
  stray: ({ paths, byModel }, { items }) =>
    `${listFirst(paths, items)} changed, and ${paths.length === 1 ? 'is' : 'are'} outside the scope.${byModel ? '' : ' No call of the model’s did that, so it stays.'}`,
  mixed: ({ path }) =>
    `The ticket changed ${path}, which also holds uncommitted changes that the person kept as their own. Both would be reviewed and committed together.`,
  'needs-uncommitted': ({ uncommitted, ignored, result }) =>
    joinLines(
      'The work passes here only through files that its commit will not hold.',
      uncommitted.length > 0 &&
        `Uncommitted, and not the ticket’s: ${listFirst(uncommitted)}. Do without, or propose the exact path as scope, which makes it the ticket’s. The person may also commit it.`,
      ignored.length > 0 && `Ignored by git: ${listFirst(ignored)}. Move what is needed to a file that git tracks.`,
      `Without them, ${quoteOutput(result)}`,
    ),
  'package-edited': ({ paths }, { items }) =>
    `The model changed an installed package, and no commit holds that: ${listFirst(paths, items)}.`,
  'package-undeclared': ({ path, name }) =>
    `${path} imports ${escapeName(name)}, which is installed here, and which no manifest declares.`,
  'runner-setup': ({ path }) => `${path} changed how the tests run since the freeze.`,
  credentials: ({ path, secret }) =>
    `${secret ? `${path}:${secret.line} has what looks like a secret (${secret.kind})` : `${path} is new, and is named like a file of credentials`}. It would be reviewed and committed.`,
  conflict: ({ path }) =>
    `${path} has a conflict with commits that were merged in. Between its markers, the ticket’s version comes first and theirs last. Keep what both meant, and take the markers out.`,
  unsettled: ({ path }) => `${path} changes each time the tests run.`,
  'hook-refused': ({ said }) => `The project's pre-commit hook refuses the ticket's files. ${said}`,
  findings: ({ findings }) =>
    `${plural(findings.length, 'finding')} survived verification.\n${fenced('Findings', findings.map(describeFinding).join('\n'))}`,
  'review-inconclusive': ({ lens, reason }) =>
    `The round is inconclusive: ${lens === 'verifier' ? 'a verifier' : `the ${lens} lens`} failed: ${reason}.`,
  'reviewer-unfinished': ({ lens, reason }) => `The ${lens} lens could not finish: ${reason.replace(/\.$/, '')}.`,
  'review-costly': ({ runs }) =>
    `The review would take at least ${runs} model runs, and over ${MAX_UNASKED_RUNS} need the person’s yes.`,
  'candidates-kept': ({ candidates }) =>
    `The next review takes up ${plural(candidates.length, 'unverified candidate')}, and repeats no finished lens.\n${fenced('Candidates', candidates.map(({ file, line, title }) => oneLine(`${file}:${line} ${title}`, 600)).join('\n'))}`,
  'lesson-missing': ({ cluster }) =>
    `No lesson for ${describeCluster(cluster)}. Call adlc_gate with gate "lesson-foundry" and args ["--write"], then sharpen what it wrote.`,
  error: ({ message }) => message,
  ...TEST_FACTS,
};

/** What to do about a hold that can be waived. A waiver's dialog and its record leave this out. */
const ADVICE: { readonly [K in Hold['kind']]?: (hold: HoldOf<K>) => string } = {
  stray: ({ byModel }) =>
    byModel ? 'The model undoes that, unless the ticket needs it.' : 'The person answers for it.',
  'criterion-untested': () => 'Write one, and name it in the ties of adlc_advance.',
  credentials: () =>
    'Take it out, and read it from the environment or from a file that git ignores. The person may waive a made-up value.',
  'package-edited': () => 'Remove the package and install it again, then do without the edit.',
  'package-undeclared': () => 'Declare it, or do without it.',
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
  'other-model': 'pick another model with /model or "review.models"',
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
