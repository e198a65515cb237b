// A dry review as P5 evidence: its transcript, and the list of the files that it covered.

import {
  AdlcError,
  changeRevision,
  contentRevision,
  escapeName,
  evidenceDirOf,
  isCallInFlight,
  isOurs,
  listWorkTree,
  type Person,
  plural,
  portable,
  pretty,
  requireJson,
  screenFile,
  sha256,
  sortKeys,
  trimmedForHooks,
  type Workspace,
  workTree,
  worktreeRevision,
  writeProtected,
} from '../repo/index.ts';
import { type ChangeKind, outcomeOf, type Review, readCharter, type Subject, wholeSentences } from '../review/index.ts';
import { capped } from '../tests/index.ts';
import {
  type AcceptanceEvidence,
  type ActiveTicket,
  type Artifact,
  acceptanceEntry,
  append,
  type Change,
  changeOf,
  type Draft,
  entriesFor,
  findTicket,
  loadStore,
  type ReviewEvidence,
  readSoundLedger,
  recordSteps,
  requireTicket,
  ticketHash,
} from '../ticket/index.ts';
import { lastDryReview, readArtifact } from './history.ts';
import { filesOf, withEdits } from './patch.ts';
import {
  artifactsOf,
  draftP5Entries,
  findingsAt,
  type P5Input,
  type P5Record,
  parseP5Input,
  requireUnchanged,
  soundReview,
} from './review-entries.ts';

function transcriptOf(ticket: string, revision: string, { passes, verdicts }: DryReview['review']): string {
  const lines = [
    ...[...Map.groupBy(passes, ({ round, model }) => `round ${round}, candidates by lens (${model})`)].map(
      ([heading, group]) =>
        `${heading}: ${group.map(({ lens, candidates }) => `${lens} ${candidates.length}`).join(', ')}`,
    ),
    ...verdicts.flatMap((verdict) => [
      ...verdict.cause.map(({ file, line_start, title }, index) => {
        const heading = index === 0 ? `round ${verdict.round}, ${outcomeOf(verdict)}` : '  also';
        return `${heading}: ${wholeSentences(`${file}:${line_start} ${title}`)}`;
      }),
      ...verdict.votes.map(({ real, reason }) => `  ${real ? 'real' : 'not real'}: ${wholeSentences(reason, 600)}`),
    ]),
  ];
  return `ticket: ${ticket}\nrevision: ${revision}\n\n${lines.join('\n')}\n`;
}

export interface DryReview {
  readonly ticket: string;
  readonly revision: string;
  readonly command: string;
  /** What the reviewers were told, beside their charters. */
  readonly preamble: string;
  readonly review: Pick<Review, 'passes' | 'verdicts' | 'notes'>;
}

function keep(ws: Workspace, path: string, given: string): Artifact {
  const text = screenFile(path, trimmedForHooks(given));
  writeProtected(ws, path, text, { durable: false });
  return { path, hash: sha256(text) };
}

const keepInputs = (ws: Workspace, folder: string, files: readonly object[]): Artifact =>
  keep(ws, `${folder}/inputs.json`, pretty(sortKeys({ files })));

/** Each review has its own folder: the toolkit requires earlier transcripts to stay as they were. */
const folderOf = ({ ticket, steps }: ActiveTicket): string => `${evidenceDirOf(ticket.id)}/review-${steps.at(-1)?.id}`;

/** Hashes name the exact content that was reviewed, without a second copy of the code. */
export const writeReviewedFiles = async (ws: Workspace, active: ActiveTicket, change: Change): Promise<Artifact> =>
  keepInputs(ws, folderOf(active), await withEdits(ws, filesOf(change)));

/** Writes the transcript and the review packet, and returns the P5 input that names them. */
function writeReviewFiles(ws: Workspace, folder: string, dry: DryReview, inputs: Artifact): P5Input {
  const { ticket, revision, command, preamble, review } = dry;
  const lenses = [...new Set(review.passes.map(({ lens }) => lens))];
  // The charters are the package's, and the preamble is made of the ticket and the project's files, so hashes will do.
  const parts = [...lenses.map((lens) => [lens, readCharter(`adlc-prosecutor-${lens}`)]), ['preamble', preamble]];
  const prompt = keep(
    ws,
    `${folder}/prompt.txt`,
    parts.map(([name, text = '']) => `${name} ${sha256(text).slice(0, 16)}\n`).join(''),
  );
  return {
    provenance: {
      reviewer: [...new Set(review.passes.map(({ model }) => model))].join(', '),
      session: 'a fresh agent for each pass',
      command,
      transcript: keep(ws, `${folder}/transcript.txt`, transcriptOf(ticket, revision, review)).path,
    },
    review_packet: {
      prompt: prompt.path,
      prompt_hash: prompt.hash,
      inputs: inputs.path,
      inputs_hash: inputs.hash,
      clean_worktree: revision,
    },
    no_findings_attestation: {
      reason: 'no finding survived verification',
      method: `the lenses ${lenses.join(', ')}, then independent verifiers`,
      evidence: 'the transcript',
    },
    passes: review.passes.map(({ round, lens, candidates, tokens, model }) => ({
      lens,
      findings: [],
      dry_evidence: `round ${round}: ${candidates.length === 0 ? 'nothing found' : `${plural(candidates.length, 'candidate')}, none of which holds the change`}`,
      usage: tokens && { ...tokens, model },
    })),
    notes:
      review.notes.length > 0 ? review.notes.map((note) => ({ ...note, others: note.others?.slice() })) : undefined,
  };
}

/** For a review made outside pi. Returns the path of the file that `prosecute --input` takes. */
export function writeReviewInput(ws: Workspace, folder: string, dry: DryReview): string {
  const path = `${folder}/passes.json`;
  writeProtected(ws, path, pretty(writeReviewFiles(ws, folder, dry, keepInputs(ws, folder, []))), { durable: false });
  return path;
}

export async function reviewEvidence(
  ws: Workspace,
  active: ActiveTicket,
  change: Change,
  subject: Subject,
  review: Review,
  { kind, followsUp }: { kind: ChangeKind; followsUp: boolean },
): Promise<ReviewEvidence> {
  const { ticket } = active;
  const folder = folderOf(active);
  const revision = await worktreeRevision(ws, [folder], change.listing);
  const inputs = await writeReviewedFiles(ws, active, change);
  const dry = { ticket: ticket.id, revision, command: 'adlc_prosecute', preamble: subject.preamble, review };
  const unfinished = review.unfinished.map(({ lens }) => lens);
  const { unread } = subject;
  return {
    lenses: [...new Set(review.passes.map(({ lens }) => lens))].filter((lens) => !unfinished.includes(lens)).sort(),
    rounds: review.rounds,
    by: writeReviewFiles(ws, folder, dry, inputs).provenance.reviewer,
    ticketHash: ticketHash(ticket),
    revision,
    inputs,
    proseOnly: kind === 'prose' || undefined,
    noCode: kind === 'settings' || undefined,
    unfinished: unfinished.length > 0 ? unfinished : undefined,
    followsUp: followsUp || undefined,
    unread: unread.length > 0 ? capped(unread) : undefined,
  };
}

// `prosecute --input`: a review that was made outside pi.

export interface ExternalReview {
  readonly inputPath: string;
  readonly ticket: string;
  readonly target?: string;
  readonly revision?: string;
  readonly base?: string;
}

/** Returns the work tree's revision in the form that the review used, and its content revision. */
async function measure(
  ws: Workspace,
  claimed: string,
  artifacts: readonly string[],
  base?: string,
): Promise<{ revision: string; content: string }> {
  const listing = await listWorkTree(ws);
  const content = contentRevision(ws, await workTree(ws, listing));
  if (!claimed.startsWith('git-change:')) return { revision: await worktreeRevision(ws, artifacts, listing), content };
  const untracked = listing.untracked.find((path) => !isOurs(path));
  if (untracked)
    throw new AdlcError(
      `A git-change revision does not cover ${untracked}, which is untracked. Add it, or review at \`adlc-pi revision\`.`,
    );
  return { revision: await changeRevision(ws, base, artifacts), content };
}

export async function recordExternalReview(
  ws: Workspace,
  review: ExternalReview,
): Promise<P5Record & { revision: string; target: string }> {
  const { inputPath } = review;
  const parsed = parseP5Input(requireJson(inputPath, portable(ws, inputPath)), portable(ws, inputPath));
  const input = { ...parsed, target: review.target ?? parsed.target ?? 'working tree' };
  const active = requireTicket(ws, review.ticket);
  const measuring = measure(ws, input.review_packet.clean_worktree, artifactsOf(ws, input, inputPath), review.base);
  // A revision that is given is trusted as it is, even where there is no work tree to measure.
  const live = review.revision === undefined ? await measuring : await measuring.catch(() => undefined);
  const revision = review.revision ?? live?.revision ?? '';
  const content = live?.revision === revision ? live.content : undefined;
  const open = findingsAt(entriesFor(readSoundLedger(ws, review.ticket), review.ticket), revision);
  const { ticket, store } = active;
  const record = draftP5Entries(ws, { input, inputPath, ticket, tickets: store.tickets, revision, content, open });
  const change = content && active.snapshot.hasTag('boundToRevision') ? await changeOf(ws, active) : undefined;
  const dry = { type: 'review.dry', revision: change?.revision ?? '', notes: input.notes } as const;
  // A review that the model submits from its shell is unverified. It is recorded, but the ticket does not advance.
  if (change && record.isComplete && active.snapshot.can(dry) && !isCallInFlight(ws)) {
    const evidence = {
      lenses: [...new Set(input.passes.map(({ lens }) => lens))].sort(),
      rounds: null,
      by: input.provenance.reviewer,
      ticketHash: ticketHash(ticket),
      revision,
      inputs: await writeReviewedFiles(ws, active, change),
    };
    await recordSteps(ws, active, [dry], { evidence: { review: evidence }, entries: record.entries });
  } else append(ws, record.entries);
  return { ...record, revision, target: input.target };
}

// The evidence of an acceptance.

export interface AcceptanceFiles {
  readonly packet: string;
  readonly before?: string;
  readonly after?: string;
}

function evidenceOf(ws: Workspace, { packet, before, after }: AcceptanceFiles): AcceptanceEvidence {
  const named = (given: string, role: string): Artifact => {
    const { path, hash } = readArtifact(ws, given, role);
    return { path, hash };
  };
  const snapshots = [before, after].flatMap((path) => (path === undefined ? [] : named(path, 'snapshot')));
  return { packet: named(packet, 'packet'), ...(snapshots.length > 0 && { snapshots }) };
}

/** Takes the step. `record` is the toolkit's entry for it, whose fields `accept --json` prints. */
export async function recordAcceptance(
  ws: Workspace,
  active: ActiveTicket,
  event: { readonly revision: string; readonly commit?: boolean },
  files: AcceptanceFiles,
  person?: Person,
): Promise<{ moved: ActiveTicket; record: Draft }> {
  const review = lastDryReview(entriesFor(readSoundLedger(ws, active.ticket.id), active.ticket.id), active.steps);
  requireUnchanged(ws, [review?.inputs]);
  const acceptance = evidenceOf(ws, files);
  const moved = await recordSteps(ws, active, [{ type: 'person.accepted', ...event }], {
    evidence: { acceptance },
    person,
  });
  return { moved, record: acceptanceEntry(active, acceptance, review?.revision) };
}

/** Nobody has accepted yet, so the toolkit's entry for that is not written. */
export function recordDelivery(
  ws: Workspace,
  active: ActiveTicket,
  event: { readonly revision: string; readonly commit?: boolean },
  files: AcceptanceFiles,
  person?: Person,
): Promise<ActiveTicket> {
  const evidence = { delivery: evidenceOf(ws, files) };
  return recordSteps(ws, active, [{ type: 'person.delivered', ...event }], { evidence, person });
}

/** The P6 entry for a ticket that was worked without the machine, and whose review is sound and fresh. */
export async function draftAcceptance(
  ws: Workspace,
  id: string,
  files: AcceptanceFiles,
  revision?: string,
): Promise<Draft> {
  const store = loadStore(ws);
  const ticket = findTicket(store, id);
  const evidence = evidenceOf(ws, files);
  const artifacts = [evidence.packet, ...(evidence.snapshots ?? [])].map(({ path }) => path);
  const review = await soundReview(ws, ticket, entriesFor(readSoundLedger(ws, id), id), { revision, artifacts });
  if (!review)
    throw new AdlcError(
      `${escapeName(id)} has no completed review${revision ? ` at ${revision}` : ''}. Record one first.`,
    );
  return acceptanceEntry({ ticket, store }, evidence, review.revision);
}
