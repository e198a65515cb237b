// A dry review as P5 evidence: its transcript, and the list of the files that it covered.

import { sha256, sortKeys } from '../repo/base-hash.ts';
import { trimmedForHooks } from '../repo/base-reformatted.ts';
import { pretty } from '../repo/json.ts';
import { evidenceDirOf } from '../repo/layout.ts';
import { worktreeRevision } from '../repo/revision.ts';
import { screenFile } from '../repo/secrets.ts';
import { plural } from '../repo/text.ts';
import type { Workspace } from '../repo/workspace.ts';
import { writeProtected } from '../repo/workspace-authority.ts';
import { outcomeOf } from '../review/briefs.ts';
import { readCharter } from '../review/child.ts';
import { wholeSentences } from '../review/findings.ts';
import type { Review } from '../review/prosecute.ts';
import type { Subject } from '../review/subject.ts';
import { capped } from '../tests/evidence.ts';
import type { Change } from '../ticket/candidate.ts';
import type { Artifact, ReviewEvidence } from '../ticket/evidence.ts';
import type { ActiveTicket } from '../ticket/state.ts';
import { ticketHash } from '../ticket/ticket.ts';
import { filesOf, withEdits } from './patch.ts';
import type { P5Input } from './review-entries.ts';

function transcriptOf(ticket: string, revision: string, { passes, verdicts }: DryReview['review']): string {
  const lines = [
    ...[...Map.groupBy(passes, ({ round, model }) => `round ${round}, candidates by lens (${model})`)].map(
      ([heading, group]) =>
        `${heading}: ${group.map(({ lens, candidates }) => `${lens} ${candidates.length}`).join(', ')}`,
    ),
    ...verdicts.flatMap(({ round, candidate, votes }) => [
      `round ${round}, ${outcomeOf({ round, candidate, votes })}: ${wholeSentences(`${candidate.file}:${candidate.line_start} ${candidate.title}`)}`,
      ...votes.map(({ real, reason }) => `  ${real ? 'real' : 'not real'}: ${wholeSentences(reason, 600)}`),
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
      method: `${lenses.length > 1 ? 'five lenses' : 'the diff lens'}, then independent verifiers`,
      evidence: 'the transcript',
    },
    passes: review.passes.map(({ round, lens, candidates, tokens, model }) => ({
      lens,
      findings: [],
      dry_evidence: `round ${round}: ${candidates.length === 0 ? 'nothing found' : `${plural(candidates.length, 'candidate')}, each refuted, dismissed or a note`}`,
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
  { isProse, followsUp, unread }: { isProse: boolean; followsUp: boolean; unread: readonly string[] },
): Promise<ReviewEvidence> {
  const { ticket } = active;
  const folder = folderOf(active);
  const revision = await worktreeRevision(ws, [folder], change.listing);
  const inputs = await writeReviewedFiles(ws, active, change);
  const dry = { ticket: ticket.id, revision, command: 'adlc_prosecute', preamble: subject.preamble, review };
  return {
    lenses: [...new Set(review.passes.map(({ lens }) => lens))].sort(),
    rounds: review.rounds,
    by: writeReviewFiles(ws, folder, dry, inputs).provenance.reviewer,
    ticketHash: ticketHash(ticket),
    revision,
    inputs,
    proseOnly: isProse || undefined,
    followsUp: followsUp || undefined,
    unread: unread.length > 0 ? capped(unread) : undefined,
  };
}
