// A dry review as P5 evidence: its transcript, its packet, and the ledger entries that bind them to a revision.

import { sha256, sortKeys } from '../base/hash.ts';
import { pretty } from '../base/json.ts';
import { trimmedForHooks } from '../base/reformatted.ts';
import { plural } from '../base/text.ts';
import type { Draft } from '../ledger/entry.ts';
import { capped } from '../rails/test-evidence.ts';
import { outcomeOf } from '../review/briefs.ts';
import { readCharter } from '../review/child.ts';
import { wholeSentences } from '../review/findings.ts';
import type { Review } from '../review/prosecute.ts';
import type { Subject } from '../review/subject.ts';
import type { Change } from '../state/change.ts';
import type { ActiveTicket } from '../state/ticket-state.ts';
import { writeProtected } from '../workspace/authority.ts';
import { evidenceDirOf } from '../workspace/layout.ts';
import { worktreeRevision } from '../workspace/revision.ts';
import type { Workspace } from '../workspace/workspace.ts';
import { draftP5Entries, LEAST_DRY_LENSES, type P5Input } from './review-entries.ts';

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
  readonly files: readonly object[];
  readonly review: Pick<Review, 'passes' | 'verdicts' | 'notes'>;
}

/** Writes the transcript and the review packet, and returns the P5 input that names them. */
function writeReviewFiles(ws: Workspace, folder: string, dry: DryReview): P5Input {
  const { ticket, revision, command, preamble, files, review } = dry;
  const keep = (name: string, given: string): { path: string; hash: string } => {
    const text = trimmedForHooks(given);
    writeProtected(ws, `${folder}/${name}`, text, { durable: false });
    return { path: `${folder}/${name}`, hash: sha256(text) };
  };
  const lenses = [...new Set(review.passes.map(({ lens }) => lens))];
  // The charters are the package's, and the preamble is made of the ticket and the project's files, so hashes will do.
  const parts = [...lenses.map((lens) => [lens, readCharter(`adlc-prosecutor-${lens}`)]), ['preamble', preamble]];
  const prompt = keep(
    'prompt.txt',
    parts.map(([name, text = '']) => `${name} ${sha256(text).slice(0, 16)}\n`).join(''),
  );
  const inputs = keep('inputs.json', pretty(sortKeys({ files })));
  return {
    provenance: {
      reviewer: [...new Set(review.passes.map(({ model }) => model))].join(', '),
      session: 'a fresh agent for each pass',
      command,
      transcript: keep('transcript.txt', transcriptOf(ticket, revision, review)).path,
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
  writeProtected(ws, path, pretty(writeReviewFiles(ws, folder, dry)), { durable: false });
  return path;
}

export async function reviewEvidence(
  ws: Workspace,
  active: ActiveTicket,
  change: Change,
  subject: Subject,
  review: Review,
  { isProse, unread }: { isProse: boolean; unread: readonly string[] },
): Promise<Draft[]> {
  const { ticket, store, steps } = active;
  // Each review has its own folder: the toolkit requires earlier transcripts to stay as they were.
  const folder = `${evidenceDirOf(ticket.id)}/review-${steps.at(-1)?.id}`;
  const revision = await worktreeRevision(ws, [folder], change.listing);
  // Blob ids name the exact content that was reviewed, without a second copy of the code.
  const files = change.paths.map((path) => ({
    path,
    before: change.baseline.tree.get(path) ?? null,
    after: change.tree.get(path) ?? null,
  }));
  const dry = { ticket: ticket.id, revision, command: 'adlc_prosecute', preamble: subject.preamble, files, review };
  const input = writeReviewFiles(ws, folder, dry);
  // The transcript has every pass. The ledger gets only those that the toolkit's `run p5` asks for.
  const passes = input.passes.slice(-LEAST_DRY_LENSES).map(({ usage: _, ...pass }) => pass);
  const { entries } = draftP5Entries(ws, {
    input: { ...input, passes },
    inputPath: input.review_packet.inputs,
    ticket,
    tickets: store.tickets,
    revision,
    open: [],
    proseOnly: isProse || undefined,
  });
  const whole = {
    content: change.revision,
    lenses: [...new Set(review.passes.map(({ lens }) => lens))].sort(),
    rounds: review.rounds,
    unread: unread.length > 0 ? capped(unread) : undefined,
  };
  return entries
    .filter(({ type }) => type !== 'p5-pass-started')
    .map((entry) => (entry.type === 'p5-complete' ? { ...entry, ...whole } : entry));
}
