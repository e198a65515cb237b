// A dry review as P5 evidence: its transcript, its packet, and the ledger entries that bind them to a revision.
import { sha256, sortKeys } from '../base/hash.ts';
import { pretty } from '../base/json.ts';
import { trimmedForHooks } from '../base/reformatted.ts';
import { joinBlocks, plural } from '../base/text.ts';
import type { Draft } from '../ledger/entry.ts';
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
import { draftP5Entries, type P5Input } from './review-entries.ts';

function transcriptOf(ticket: string, revision: string, { passes, verdicts }: DryReview['review']): string {
  const lines = [
    ...passes.map(
      ({ round, lens, model, candidates }) =>
        `round ${round}, ${lens} (${model}): ${plural(candidates.length, 'candidate')}`,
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

/** Writes the transcript, the review packet and the P5 input that names them. */
export function writeReviewFiles(ws: Workspace, folder: string, dry: DryReview): { input: P5Input; inputPath: string } {
  const { ticket, revision, command, preamble, files, review } = dry;
  const keep = (name: string, given: string): { path: string; hash: string } => {
    const text = trimmedForHooks(given);
    writeProtected(ws, `${folder}/${name}`, text, { durable: false });
    return { path: `${folder}/${name}`, hash: sha256(text) };
  };
  const lenses = [...new Set(review.passes.map(({ lens }) => lens))];
  const charters = lenses.map((lens) => `adlc-prosecutor-${lens} ${sha256(readCharter(`adlc-prosecutor-${lens}`))}`);
  const prompt = keep('prompt.txt', `${joinBlocks(charters.join('\n'), preamble).replaceAll('\r\n', '\n')}\n`);
  const inputs = keep('inputs.json', pretty(sortKeys({ revision, files })));
  const input: P5Input = {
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
  return { input, inputPath: keep('passes.json', pretty(input)).path };
}

export async function reviewEvidence(
  ws: Workspace,
  active: ActiveTicket,
  change: Change,
  subject: Subject,
  review: Review,
  isProse: boolean,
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
  const written = writeReviewFiles(ws, folder, dry);
  const claim = { ...written, ticket, tickets: store.tickets, revision, content: change.revision, open: [] };
  return draftP5Entries(ws, { ...claim, proseOnly: isProse || undefined }).entries;
}
