// Carrying a proposal out. The files change first and the step is recorded last, so after a crash the proposal still
// waits, and whatever comes next first takes back what was written.

import { mkdirSync } from 'node:fs';
import type { Amendment, Freeze, Proposal, TicketEvent } from '../../../machines/vocabulary.ts';
import { keyOf, realPath } from '../../guard/index.ts';
import {
  AdlcError,
  at,
  byUnits,
  canonical,
  clip,
  evidenceDirOf,
  fileNameOf,
  type Host,
  isBinary,
  isOurs,
  isStrings,
  keepDisplaced,
  localPath,
  lstat,
  overlaid,
  pretty,
  readJson,
  readLocal,
  recover,
  remove,
  screenRecord,
  sha256,
  specPathOf,
  type Workspace,
  writeLocal,
  writeProtected,
} from '../../repo/index.ts';
import { plainDiff } from '../../review/index.ts';
import { criteriaOf, hashRunner } from '../../tests/index.ts';
import {
  type ActiveTicket,
  amendmentsOf,
  applyChange,
  readSpec,
  requireTicket,
  type Ticket,
  takeBase,
  ticketHash,
} from '../../ticket/index.ts';
import { recordAnswer } from '../decision.ts';
import { hashOfText, type ProposedChange, type ProposedFile, readProposed } from './proposal-request.ts';

const MAX_RECORDED_DIFF_CHARS = 8000;

const markOf = (ticket: string): string => `applying/${fileNameOf(ticket)}.json`;

/** A file is written here and then moved, so that a crash leaves no temporary file among the rails. */
const stageOf = (ws: Workspace, ticket: string): string => at(ws, `${evidenceDirOf(ticket)}/applying`);

export const proposalPathOf = (ticket: string): string => `${evidenceDirOf(ticket)}/proposal.json`;

export const digestOf = ({ scope, markers, files }: ProposedChange): string =>
  sha256(canonical([scope, markers, files.toSorted((a, b) => byUnits(a.path, b.path))])).slice(0, 32);

const wholeProposalOf = (ticket: string): string => `proposals/${fileNameOf(ticket)}.json`;

/** The file that is committed has its secrets taken out. Where it had any, the proposal is also kept in this checkout. */
export function keepWaiting(ws: Workspace, ticket: string, change: ProposedChange): void {
  if (screenRecord(change) !== change) writeLocal(ws, wholeProposalOf(ticket), change);
  writeProtected(ws, proposalPathOf(ticket), pretty(change));
}

export function readWaiting(ws: Workspace, ticket: string, { digest }: Proposal): ProposedChange {
  const path = proposalPathOf(ticket);
  const copies = [readJson(at(ws, path), path), readLocal(ws, wholeProposalOf(ticket))] as (
    | ProposedChange
    | undefined
  )[];
  const change = copies.find((copy) => Array.isArray(copy?.files) && digestOf(copy) === digest);
  if (change) return change;
  throw new AdlcError(
    `${path} is missing or has changed, so the proposal cannot be applied. Refuse it with \`adlc-pi proposal --reject <comment>\`.`,
  );
}

const hashOnDisk = (ws: Workspace, path: string): string | null =>
  lstat(at(ws, path)) ? (hashOfText(readProposed(ws, path)) ?? 'unreadable') : null;

/** The files that no longer hold what they held when it was proposed. */
export const changedSince = (ws: Workspace, { files }: ProposedChange): string[] =>
  files
    .filter(({ path, before }) => keyOf(ws, realPath(at(ws, path))) !== path || hashOnDisk(ws, path) !== before)
    .map(({ path }) => path);

function withTerms(ticket: Ticket, { scope, markers }: ProposedChange): Ticket {
  const listed = isStrings(ticket.allowedSuppressions) ? ticket.allowedSuppressions : [];
  return {
    ...ticket,
    ...(scope.length > 0 && { scope: [...new Set([...(ticket.scope ?? []), ...scope])] }),
    ...(markers.length > 0 && { allowedSuppressions: [...new Set([...listed, ...markers])] }),
  };
}

export function diffOf(ws: Workspace, files: readonly ProposedFile[]): string {
  const diffs = files.map(({ path, content }) => {
    const old = readProposed(ws, path);
    return plainDiff(
      path,
      old && isBinary(old) ? `(binary, ${old.length} bytes)\n` : old?.toString(),
      content ?? undefined,
    );
  });
  return diffs.join('');
}

/** With `underComment`, the step says that it was applied under that comment of the person's, and is not their yes. */
export async function applyProposal(
  host: Host,
  active: ActiveTicket,
  proposal: Proposal,
  change: ProposedChange,
  freeze?: Freeze,
  underComment?: string,
): Promise<Amendment> {
  const { ws } = host;
  const { id } = active.ticket;
  const { context } = active.snapshot;
  const { reason, scope, markers, files, digest } = proposal;
  const code = files.filter((path) => !isOurs(path));
  // Before triage the ticket has no base yet, and one taken later would hide these files from the review.
  const base = context.route === null && code.length > 0 ? await takeBase(ws, active.ticket) : undefined;
  const criteria = criteriaOf(ws, active.ticket, context);
  const diff = clip(diffOf(ws, change.files), MAX_RECORDED_DIFF_CHARS) || undefined;
  writeLocal(ws, markOf(id), active.ticket);
  keepDisplaced(ws, files);
  const stageIn = stageOf(ws, id);
  mkdirSync(stageIn, { recursive: true });
  for (const { path, content } of change.files) {
    const mode = lstat(at(ws, path))?.mode;
    writeProtected(ws, path, content ?? undefined, { mode: mode && mode & 0o777, stageIn });
  }
  remove(stageIn);
  const ticket = withTerms(active.ticket, change);
  if (ticketHash(ticket) !== ticketHash(active.ticket)) applyChange(ws, { operation: 'update', ticket });

  const hashes = Object.fromEntries(change.files.map(({ path, content }) => [path, hashOfText(content)]));
  const amendment = {
    reason,
    scope,
    markers,
    files,
    digest,
    hashes,
    ticket: [ticketHash(active.ticket), ticketHash(ticket)] as const,
    diff,
    underComment,
  };
  const spec = files.includes(specPathOf(id)) && context.approvedSpec ? readSpec(ws, id)?.hash : undefined;
  // The P4 gate runs each criterion's command and finds its tests, so its result is about the criteria too.
  const changesCriteria =
    spec !== undefined && canonical(criteriaOf(ws, ticket, { ...context, approvedSpec: spec })) !== canonical(criteria);
  const yes = {
    type: 'person.amended',
    amendment,
    freeze: freeze && (await withRunnerOf(ws, freeze, code)),
    spec,
    base,
    changesCode: code.length > 0 || changesCriteria,
    resumes: context.block ? true : undefined,
  } as const;
  const event: TicketEvent = underComment && freeze ? { type: 'rails.amended', amendment, freeze } : yes;
  await recordAnswer(host, requireTicket(ws, id), [event]);
  forgetProposal(ws, id);
  return amendment;
}

/** What these files now say of how the tests run is agreed, and stays so when the build edits another part of them. */
async function withRunnerOf(ws: Workspace, freeze: Freeze, paths: readonly string[]): Promise<Freeze> {
  const now = await hashRunner(ws);
  const runner = overlaid(
    new Map(Object.entries(freeze.runner)),
    paths.map((path) => [path, now[path]]),
  );
  return { ...freeze, runner: Object.fromEntries(runner) };
}

/** Takes back what an interrupted yes had written. Returns the ticket as it is then. */
export function undoInterrupted(ws: Workspace, active: ActiveTicket): ActiveTicket {
  const { ticket } = active;
  const { proposal } = active.snapshot.context;
  const original = readLocal<Ticket>(ws, markOf(ticket.id));
  if (!original) return active;
  if (!proposal) {
    forgetProposal(ws, ticket.id);
    return active;
  }
  const change = readWaiting(ws, ticket.id, proposal);
  for (const { path, before, content } of change.files) {
    if (hashOnDisk(ws, path) !== hashOfText(content)) continue;
    if (before === null) writeProtected(ws, path, undefined);
    else recover(ws, { path });
  }
  const isHalfDone =
    ticketHash(original) !== ticketHash(ticket) && ticketHash(withTerms(original, change)) === ticketHash(ticket);
  if (isHalfDone) applyChange(ws, { operation: 'update', ticket: original });
  remove(stageOf(ws, ticket.id));
  remove(localPath(ws, markOf(ticket.id)));
  return requireTicket(ws, ticket.id);
}

export function forgetProposal(ws: Workspace, ticket: string): void {
  writeProtected(ws, proposalPathOf(ticket), undefined);
  remove(localPath(ws, wholeProposalOf(ticket)));
  remove(stageOf(ws, ticket));
  remove(localPath(ws, markOf(ticket)));
}

/** The files that are still exactly as the person agreed to them. */
export function amendedFiles(ws: Workspace, active: ActiveTicket): Set<string> {
  const agreed = new Map(amendmentsOf(ws, active).flatMap(({ hashes }) => Object.entries(hashes)));
  return new Set([...agreed].filter(([path, hash]) => hashOnDisk(ws, path) === hash).map(([path]) => path));
}
