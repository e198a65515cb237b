// `run p0…p7`: is a phase's evidence on the record, and does it still hold?

import { PHASES, type Phase } from '../../machines/vocabulary.ts';
import { AdlcError, catching, isBadInput } from '../base/errors.ts';
import { lstat } from '../base/files.ts';
import { isRecord, isStrings, isText, type JsonObject } from '../base/json.ts';
import { IgnoreRules } from '../git/ignore-rules.ts';
import { at } from '../git/repo.ts';
import { type Entry, kindOf, STEP } from '../ledger/entry.ts';
import { entriesFor, entriesOf, readLedger } from '../ledger/ledger.ts';
import { verifyLedger } from '../ledger/verify.ts';
import { hashOnDisk } from '../rails/freeze.ts';
import { isBoundTo, replay, type Step, skippedPhases, stepsOf, wentBack } from '../state/history.ts';
import { withAllRails } from '../state/unlisted-rails.ts';
import { ticketOrArchived } from '../tickets/changes.ts';
import type { Ticket } from '../tickets/ticket.ts';
import type { Workspace } from '../workspace/workspace.ts';
import { isUnchanged } from './artifacts.ts';
import { requireUnchanged, soundReview } from './review-check.ts';

interface Evidence {
  readonly ws: Workspace;
  readonly entries: readonly Entry[];
  readonly revision?: string;
  readonly ticket: () => Ticket;
  readonly latest: (kind: string) => Entry;
}

interface Requirement {
  readonly kinds: readonly string[];
  /** The phase in which the engine records these kinds, where that is another one. */
  readonly recordedIn?: Phase;
  /** Returns the faults that fail the gate (exit code 2). Throws where the ADLC toolkit exits with 1. */
  readonly check?: (evidence: Evidence) => (string | false)[] | Promise<(string | false)[]>;
}

const dataOf = (entry: Entry): JsonObject => (isRecord(entry.data) ? entry.data : {});

function checkColdstart({ ws, latest, ticket }: Evidence): (string | false)[] {
  const { cache, verdict } = dataOf(latest('coldstart'));
  const result: unknown = cache ?? catching(isBadInput, () => JSON.parse(String(verdict)));
  if (!isRecord(result) || !Array.isArray(result.gaps)) return ['The latest coldstart holds no verdict.'];
  return [
    result.gaps.length > 0 && 'The latest coldstart found gaps.',
    !isBoundTo(ticket(), result.ticketHash, entriesFor(readLedger(ws), ticket().id)) &&
      'The ticket was edited after its coldstart.',
  ];
}

function checkApproval({ ws, entries, latest }: Evidence): (string | false)[] {
  const [lint, premortem, approval] = [latest('spec-lint'), latest('premortem'), latest('spec-approval')];
  const [[path = '', hash = null] = [], ...others] = Object.entries(approval.files ?? {});
  const data = dataOf(approval);
  const counts = (value: unknown): boolean => Number.isInteger(value) && Number(value) >= 1;
  const isWhole =
    data.verdict === 'approved' &&
    isText(data.approver) &&
    counts(data.rounds) &&
    counts(data.questions) &&
    data.unresolved === 0 &&
    isStrings(data.sources) &&
    data.sources.length > 0 &&
    data.sources.every(isText);
  const namesSpec = ({ files = {} }: Entry): boolean =>
    Object.keys(files).length === 1 && isUnchanged(ws, { path, hash: files[path] });
  return [
    (others.length > 0 || ![lint, premortem, approval].every(namesSpec) || data.spec_hash !== hash) &&
      'spec-lint, premortem and the approval must each name the one spec, as it is now.',
    dataOf(lint).verified !== true && 'The latest spec-lint did not pass.',
    entries.indexOf(approval) < Math.max(entries.indexOf(lint), entries.indexOf(premortem)) &&
      'The approval must come after spec-lint and premortem.',
    !isWhole && 'The approval record is incomplete.',
  ];
}

function checkRails({ ws, latest, ticket }: Evidence): string[] {
  const { railsDiffEmpty, suppressionsClean, railFiles, railCount } = latest('rails-check');
  if (railsDiffEmpty !== true || suppressionsClean !== true)
    throw new AdlcError('The latest rails-check did not pass.');
  const files = Object.entries(isRecord(railFiles) ? railFiles : {}).map(([path, hash]) => ({ path, hash }));
  if (files.length === 0 && ticket().rails?.length) throw new AdlcError('The latest rails-check covers no file.');
  requireUnchanged(ws, files);
  if (!(Number(railCount) > files.length)) return [];
  const { freeze } = replay(withAllRails(ws, stepsOf(readLedger(ws), ticket().id))).context;
  const ignored = new IgnoreRules(ws);
  const frozen = Object.entries(freeze?.rails ?? {}).filter(([path]) => !ignored.ignoresFile(path));
  const changed = frozen.find(([path, hash]) => !lstat(at(ws, path)) || hashOnDisk(ws, path) !== hash);
  if (changed) throw new AdlcError(`${changed[0]} is missing, or has changed since it was recorded.`);
  return [];
}

async function checkReview({ ws, entries, ticket, revision }: Evidence): Promise<string[]> {
  const acceptance = entries.findLast(({ type }) => type === 'p6-acceptance-packet');
  const artifacts = [acceptance?.packet, acceptance?.artifactPaths].flat().filter(isText);
  if (!(await soundReview(ws, ticket(), entries, { revision, artifacts })))
    throw new AdlcError('p5-complete was recorded as a note, not by a review.');
  return [];
}

async function checkAcceptance(evidence: Evidence): Promise<string[]> {
  await checkReview(evidence);
  const acceptance = evidence.latest('p6-acceptance-packet');
  if (acceptance.type === undefined) throw new AdlcError('p6-acceptance-packet was recorded as a note, not by accept.');
  if (acceptance.revision !== evidence.latest('p5-complete').revision)
    throw new AdlcError('The P6 evidence is stale: another revision was reviewed after the acceptance.');
  if (!isBoundTo(evidence.ticket(), acceptance.ticketHash, entriesFor(readLedger(evidence.ws), evidence.ticket().id)))
    throw new AdlcError('The P6 evidence is stale: the ticket was edited after the acceptance.');
  requireUnchanged(evidence.ws, [
    { path: acceptance.packet, hash: acceptance.packetHash },
    ...[acceptance.artifactHashes ?? []].flat(),
  ]);
  return [];
}

const REQUIREMENTS: Readonly<Record<Phase, Requirement>> = {
  P0: { kinds: ['coldstart'], recordedIn: 'P2', check: checkColdstart },
  P1: { kinds: ['spec-lint', 'premortem', 'spec-approval'], check: checkApproval },
  P2: { kinds: ['coldstart', 'merge-forecast'] },
  P3: { kinds: ['rails-red', 'hollow-test', 'rails-frozen'] },
  P4: { kinds: ['p4-build', 'rails-check', 'flail-check'], check: checkRails },
  P5: { kinds: ['p5-complete'], check: checkReview },
  P6: { kinds: ['p5-complete', 'p6-acceptance-packet'], check: checkAcceptance },
  P7: { kinds: ['lesson-foundry', 'rejection-mining', 'skill-rot'] },
};

export interface PhaseReport {
  readonly ok: boolean;
  readonly operational: false;
  readonly phase: string;
  readonly ticket?: string;
  readonly revision?: unknown;
  readonly required?: readonly string[];
  readonly present?: readonly string[];
  readonly missing?: readonly string[];
  /** The ledger's malformed lines. The list is always empty, because the ledger is verified first. */
  readonly skipped?: readonly never[];
  readonly identityError?: null;
  /** The route that passed over this phase. */
  readonly skippedByRoute?: string;
  /** The change was prose alone, and had one reviewer. */
  readonly proseOnly?: true;
  readonly errors?: readonly string[];
}

/** Going back to a phase, or to one before it, voids what was recorded until then. */
function entriesSinceRollback(entries: readonly Entry[], steps: readonly Step[], phase: Phase): Entry[] {
  const rollback = steps.findLast((step, index) => wentBack(steps, index) && step.phase <= phase);
  return entries.slice(rollback ? entries.indexOf(rollback) : 0).filter(({ type }) => type !== STEP);
}

export async function runPhase(
  ws: Workspace,
  phase: Phase,
  id: string | undefined,
  revision?: string,
): Promise<PhaseReport> {
  const { kinds, check, recordedIn = phase } = REQUIREMENTS[phase];
  if (id === undefined && (check || kinds.includes('rails-red')))
    throw new AdlcError(`run ${phase.toLowerCase()} needs --ticket.`);
  const head = { operational: false, phase: phase.toLowerCase(), ticket: id } as const;
  const chain = verifyLedger(ws, true);
  if (!chain.valid) return { ok: false, ...head, errors: [chain.message] };

  const ledger = readLedger(ws);
  const steps = id === undefined ? [] : stepsOf(ledger, id);
  const entries = entriesSinceRollback(
    id === undefined ? entriesOf(ledger) : entriesFor(ledger, id),
    steps,
    recordedIn,
  ).filter((entry) => revision === undefined || entry.revision === revision);
  const latest = (kind: string): Entry => entries.findLast((entry) => kindOf(entry) === kind) as Entry;
  const bound = revision ?? (kinds.includes('p5-complete') ? latest('p5-complete')?.revision : undefined);
  const present = [
    ...new Set(entries.filter((entry) => bound === undefined || entry.revision === bound).map(kindOf)),
  ].sort();
  const missing = kinds.filter((kind) => !latest(kind));
  const report = { ...head, revision: bound, required: kinds, present, missing, skipped: [], identityError: null };
  if (missing.length > 0) {
    // Only a route that a person chose excuses a phase. An adopted ticket had no such choice.
    const { route } = replay(steps).context;
    const isSkipped = route !== null && route !== 'adopted' && skippedPhases(steps, PHASES).includes(recordedIn);
    return isSkipped ? { ok: true, ...report, skippedByRoute: route } : { ok: false, ...report };
  }
  const errors = (
    (await check?.({ ws, entries, revision, latest, ticket: () => ticketOrArchived(ws, id ?? '') })) ?? []
  ).filter((error) => error !== false);
  const isProse = kinds.includes('p5-complete') && latest('p5-complete').proseOnly === true;
  return errors.length > 0
    ? { ok: false, ...head, errors }
    : { ok: true, ...report, ...(isProse && { proseOnly: true }) };
}
