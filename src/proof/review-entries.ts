// The passes of a review that was made outside pi, as the toolkit's entries.

import * as v from 'valibot';
import {
  AdlcError,
  canonical,
  changeRevision,
  contentRevision,
  isRecord,
  isStrings,
  NonBlank,
  parseWith,
  portable,
  splitLines,
  type Workspace,
  workTree,
  worktreeRevision,
} from '../repo/index.ts';
import {
  type Artifact,
  bindingOf,
  type Draft,
  type Entry,
  entriesFor,
  isBoundTo,
  kindOf,
  LEAST_DRY_LENSES,
  readLedger,
  type Ticket,
  typed,
} from '../ticket/index.ts';
import { isUnchanged, readArtifact } from './history.ts';

const Count = v.pipe(v.number(), v.integer(), v.minValue(0));
const Justification = v.object({ reason: NonBlank, method: NonBlank, evidence: NonBlank });
const P5Finding = v.pipe(
  v.looseObject({
    ...v.entriesFromList(['id', 'category', 'file', 'evidence', 'claim', 'recommendation'], NonBlank),
    severity: v.picklist(['critical', 'high', 'medium', 'low']),
    line_start: Count,
    line_end: Count,
    confidence: v.pipe(v.number(), v.minValue(0), v.maxValue(1)),
    verified_status: v.picklist(['verified', 'killed', 'needs-human']),
    verification: v.optional(Justification),
  }),
  v.check((finding) => finding.line_end >= finding.line_start, 'line_end is before line_start'),
  v.check(
    (finding) => finding.verified_status !== 'killed' || finding.verification !== undefined,
    'a killed finding needs "verification"',
  ),
);
const P5Pass = v.pipe(
  v.object({
    lens: v.picklist(['security', 'correctness', 'tests', 'contract', 'diff', 'behavior', 'integration', 'docs']),
    findings: v.array(P5Finding),
    dry_evidence: v.optional(NonBlank),
    callId: v.optional(NonBlank),
    usage: v.optional(v.looseObject({ inputTokens: Count, outputTokens: Count, cachedTokens: Count })),
  }),
  v.check(
    (pass) => pass.findings.length > 0 || pass.dry_evidence !== undefined,
    'a pass with no findings needs "dry_evidence"',
  ),
);
const NoteView = { lens: NonBlank, file: v.optional(v.string()), line: Count, title: NonBlank, advice: v.string() };
const P5Note = v.object({
  ...NoteView,
  file: v.string(),
  others: v.optional(v.array(v.object(NoteView))),
  followUp: v.optional(v.object({ verified: v.boolean() })),
});
const P5Input = v.pipe(
  v.object({
    provenance: v.object(v.entriesFromList(['reviewer', 'session', 'command', 'transcript'], NonBlank)),
    review_packet: v.object(
      v.entriesFromList(['prompt', 'prompt_hash', 'inputs', 'inputs_hash', 'clean_worktree'], NonBlank),
    ),
    no_findings_attestation: v.optional(Justification),
    target: v.optional(NonBlank),
    passes: v.pipe(v.array(P5Pass), v.minLength(1)),
    // An input written for the ADLC toolkit may use this key for anything.
    notes: v.fallback(v.optional(v.array(P5Note)), undefined),
  }),
  v.check(
    (input) =>
      input.no_findings_attestation !== undefined ||
      input.passes.some(({ findings }) => findings.some((finding) => finding.verified_status === 'verified')),
    'with no verified finding, it needs "no_findings_attestation"',
  ),
);
export type P5Input = v.InferOutput<typeof P5Input>;
export type P5Finding = v.InferOutput<typeof P5Finding>;

export const parseP5Input = (value: unknown, name: string): P5Input => parseWith(P5Input, value, name);

export const artifactsOf = (ws: Workspace, { provenance, review_packet }: P5Input, inputPath: string): string[] =>
  [inputPath, provenance.transcript, review_packet.prompt, review_packet.inputs].map((path) => portable(ws, path));

/** A verified or needs-human finding stays open until a later pass kills that same finding. */
export function stillOpen(findings: readonly P5Finding[]): P5Finding[] {
  const open = new Map<string, P5Finding>();
  for (const finding of findings) {
    const { id, file, line_start, line_end, category, claim, evidence } = finding;
    const key = canonical([id, file, line_start, line_end, category, claim, evidence]);
    if (finding.verified_status === 'killed') open.delete(key);
    else open.set(key, finding);
  }
  return [...open.values()];
}

export const findingsAt = (entries: readonly Entry[], revision: unknown): P5Finding[] =>
  entries
    .filter((entry) => entry.revision === revision && /^p5-finding-(verified|killed|needs-human)$/.test(kindOf(entry)))
    .map((entry) => entry.finding as P5Finding);

export interface P5Claim {
  readonly input: P5Input;
  readonly inputPath: string;
  readonly ticket: Ticket;
  readonly tickets: readonly Ticket[];
  readonly revision: string;
  /** Our own revision of the same tree; absent where the revision was given rather than measured. */
  readonly content?: string;
  /** Findings recorded earlier at this revision. */
  readonly open: readonly P5Finding[];
}

function proofOf(ws: Workspace, { input, inputPath, ticket, revision }: P5Claim): object {
  const { provenance, review_packet: packet } = input;
  const { bytes, ...transcript } = readArtifact(ws, provenance.transcript, 'transcript');
  const text = new TextDecoder().decode(bytes);
  if (bytes.length < 64) throw new AdlcError('The transcript must be at least 64 bytes long.');
  if (!splitLines(text).some((line) => line.trim() === `ticket: ${ticket.id}`))
    throw new AdlcError(`The transcript needs the line "ticket: ${ticket.id}".`);
  if (!text.includes(revision) || packet.clean_worktree !== revision) {
    throw new AdlcError(
      `The transcript and review_packet.clean_worktree must name the revision ${revision}. If they name another, the code has changed since the review.`,
    );
  }
  const checked = (role: 'prompt' | 'inputs'): Artifact => {
    const artifact = { path: readArtifact(ws, packet[role], role).path, hash: packet[`${role}_hash`] };
    if (!isUnchanged(ws, artifact))
      throw new AdlcError(`review_packet.${role}_hash is not the SHA-256 of ${artifact.path}.`);
    return artifact;
  };
  return {
    provenance,
    transcript,
    reviewPacket: { prompt: checked('prompt'), inputs: checked('inputs'), cleanWorktree: revision },
    inputPath: portable(ws, inputPath),
  };
}

export interface P5Record {
  readonly entries: Draft[];
  readonly passes: object[];
  readonly openFindings: P5Finding[];
  readonly isComplete: boolean;
}

export function draftP5Entries(ws: Workspace, claim: P5Claim): P5Record {
  const { input, ticket, revision, content } = claim;
  const proof = proofOf(ws, claim);
  const shared = { target: input.target ?? 'working tree', revision, content, ...bindingOf(ticket, claim.tickets) };
  const entries: Draft[] = [];
  let streak: string[] = [];
  const passes = input.passes.map(({ lens, findings, dry_evidence, usage, callId }, index) => {
    const entry = (type: string, payload: object): Draft =>
      typed(type, ticket.id, { ...shared, pass: index + 1, lens, ...payload });
    const count = (status: string): number => findings.filter((finding) => finding.verified_status === status).length;
    const dry = findings.length === 0;
    streak = dry ? [...streak, lens] : [];
    const tally = {
      dry,
      verified: count('verified'),
      killed: count('killed'),
      needsHuman: count('needs-human'),
      consecutiveDry: streak.length,
    };
    entries.push(
      entry('p5-pass-started', proof),
      ...findings.flatMap((finding) => [
        entry('p5-finding-raw', { finding }),
        entry(`p5-finding-${finding.verified_status}`, { finding }),
      ]),
      ...(dry ? [entry('p5-dry-pass', { consecutiveDry: streak.length, dryEvidence: dry_evidence })] : []),
      entry('p5-pass-completed', {
        ...tally,
        gate: 'prosecute',
        callId,
        data: usage ? { usage, usageStatus: 'claimed' } : { usageStatus: 'unreported' },
      }),
    );
    return { pass: index + 1, lens, ...tally };
  });
  const dryLenses = [...new Set(streak)].sort();
  const openFindings = stillOpen([...claim.open, ...input.passes.flatMap(({ findings }) => findings)]);
  const isComplete = dryLenses.length >= LEAST_DRY_LENSES && openFindings.length === 0;
  const completion = { ...shared, pass: passes.length, consecutiveDry: streak.length, ...proof, dryLenses };
  if (isComplete) entries.push(typed('p5-complete', ticket.id, completion));
  return { entries, passes, openFindings, isComplete };
}

// Whether a review in the toolkit's entries is sound, and still about the code.

export interface ReviewBinding {
  /** Trusts this revision, and does not look at the work tree. */
  readonly revision?: string;
  /** More files to leave out of the toolkit's revisions. */
  readonly artifacts?: readonly string[];
}

export function requireUnchanged(ws: Workspace, artifacts: readonly unknown[]): void {
  for (const artifact of artifacts) {
    if (!isRecord(artifact) || typeof artifact.path !== 'string')
      throw new AdlcError('The evidence lacks the path of one of its files.');
    if (!isUnchanged(ws, { path: artifact.path, hash: artifact.hash }))
      throw new AdlcError(`${artifact.path} is missing, or has changed since it was recorded.`);
  }
}

async function isCurrent(ws: Workspace, { content, revision }: Entry, artifacts: readonly string[]): Promise<boolean> {
  if (typeof content === 'string') return content === contentRevision(ws, await workTree(ws));
  const [form, base] = String(revision).split(':');
  const excluded = artifacts.map((path) => portable(ws, path));
  return (
    revision === (await (form === 'git-change' ? changeRevision(ws, base, excluded) : worktreeRevision(ws, excluded)))
  );
}

/** The ticket's latest `p5-complete`, checked again in full. Undefined when there is none; throws when it is faulty or stale. */
export async function soundReview(
  ws: Workspace,
  ticket: Ticket,
  entries: readonly Entry[],
  { revision, artifacts = [] }: ReviewBinding,
): Promise<Entry | undefined> {
  const complete = entries.findLast(
    (entry) => entry.type === 'p5-complete' && (revision === undefined || entry.revision === revision),
  );
  if (!complete) return undefined;
  const lenses = isStrings(complete.dryLenses) ? [...new Set(complete.dryLenses)] : [];
  const has = (type: string, lens: string): boolean =>
    entries.some(
      (entry) =>
        entry.type === type && entry.lens === lens && entry.revision === complete.revision && entry.dry !== false,
    );
  const isEnough =
    complete.proseOnly === true || complete.noCode === true
      ? lenses.includes('diff')
      : lenses.length >= LEAST_DRY_LENSES && Number(complete.consecutiveDry) >= 2;
  if (!isEnough || !lenses.every((lens) => has('p5-dry-pass', lens) && has('p5-pass-completed', lens))) {
    throw new AdlcError(`The P5 evidence does not show ${LEAST_DRY_LENSES} dry lenses.`);
  }
  const open = stillOpen(findingsAt(entries, complete.revision));
  if (open.length > 0)
    throw new AdlcError(`Findings are open at the reviewed revision: ${open.map(({ id }) => id).join(', ')}.`);
  if (!isBoundTo(ticket, complete.ticketHash, entriesFor(readLedger(ws), ticket.id)))
    throw new AdlcError(`The P5 evidence is stale: ${ticket.id} was edited after its review.`);

  const packet = isRecord(complete.reviewPacket) ? complete.reviewPacket : {};
  const files = [complete.transcript, packet.prompt, packet.inputs];
  requireUnchanged(ws, files);
  const own = [String(complete.inputPath), ...(files as Artifact[]).map(({ path }) => path)];
  if (revision === undefined && !(await isCurrent(ws, complete, [...own, ...artifacts]))) {
    throw new AdlcError(`The P5 evidence is stale: the code has changed since ${complete.revision} was reviewed.`);
  }
  return complete;
}
