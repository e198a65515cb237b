// Carrying a proposal out. The files change first and the step is recorded last, so after a crash the proposal still
// waits: a second yes finishes it, and a no takes back what was written.

import type { Freeze, Proposal } from '../../../machines/vocabulary.ts';
import { AdlcError } from '../../base/errors.ts';
import { lstat, readJson, remove } from '../../base/files.ts';
import { byUnits, canonical, sha256 } from '../../base/hash.ts';
import { isStrings } from '../../base/json.ts';
import { at } from '../../git/repo.ts';
import { keyOf, realPath } from '../../guard/tool-path.ts';
import { hashesOf } from '../../ledger/append.ts';
import type { Draft } from '../../ledger/entry.ts';
import { approvalEntry } from '../../record/approval-entry.ts';
import { readSpec } from '../../state/spec.ts';
import { recordSteps } from '../../state/steps.ts';
import type { ActiveTicket } from '../../state/ticket-state.ts';
import { requireTicket } from '../../state/ticket-state.ts';
import { applyChange } from '../../tickets/changes.ts';
import type { Ticket } from '../../tickets/ticket.ts';
import { ticketHash } from '../../tickets/ticket.ts';
import { writeProtected } from '../../workspace/authority.ts';
import { keepDisplaced, recover } from '../../workspace/displaced.ts';
import { evidenceDirOf, fileNameOf, isOurs, specPathOf } from '../../workspace/layout.ts';
import { readLocal, writeLocal } from '../../workspace/local-state.ts';
import type { Workspace } from '../../workspace/workspace.ts';
import { localPath } from '../../workspace/workspace.ts';
import type { ProposedChange } from './request.ts';
import { hashOfText, readProposed } from './request.ts';

const markOf = (ticket: string): string => `applying/${fileNameOf(ticket)}.json`;

export const proposalPathOf = (ticket: string): string => `${evidenceDirOf(ticket)}/proposal.json`;

export const digestOf = ({ scope, markers, files }: ProposedChange): string =>
  sha256(canonical([scope, markers, files.toSorted((a, b) => byUnits(a.path, b.path))])).slice(0, 32);

export function readWaiting(ws: Workspace, ticket: string, { digest }: Proposal): ProposedChange {
  const path = proposalPathOf(ticket);
  const change = readJson(at(ws, path), path) as ProposedChange | undefined;
  if (Array.isArray(change?.files) && digestOf(change) === digest) return change;
  throw new AdlcError(
    `${path} is missing or has changed, so the proposal cannot be applied. Refuse it with \`adlc-pi proposal --reject <comment>\`.`,
  );
}

const hashOnDisk = (ws: Workspace, path: string): string | null =>
  lstat(at(ws, path)) ? (hashOfText(readProposed(ws, path)) ?? 'unreadable') : null;

/** The files that hold neither what they held when it was proposed, nor what it would give them. */
export const changedSince = (ws: Workspace, { files }: ProposedChange): string[] =>
  files
    .filter(
      ({ path, before, content }) =>
        keyOf(ws, realPath(at(ws, path))) !== path || ![before, hashOfText(content)].includes(hashOnDisk(ws, path)),
    )
    .map(({ path }) => path);

function withTerms(ticket: Ticket, { scope, markers }: ProposedChange): Ticket {
  const listed = isStrings(ticket.allowedSuppressions) ? ticket.allowedSuppressions : [];
  return {
    ...ticket,
    ...(scope.length > 0 && { scope: [...new Set([...(ticket.scope ?? []), ...scope])] }),
    ...(markers.length > 0 && { allowedSuppressions: [...new Set([...listed, ...markers])] }),
  };
}

export async function applyProposal(
  ws: Workspace,
  active: ActiveTicket,
  proposal: Proposal,
  change: ProposedChange,
  freeze?: Freeze,
): Promise<ActiveTicket> {
  const { id } = active.ticket;
  const original = readLocal<Ticket>(ws, markOf(id)) ?? active.ticket;
  writeLocal(ws, markOf(id), original);
  const pending = change.files.filter(({ path, content }) => hashOnDisk(ws, path) !== hashOfText(content));
  keepDisplaced(
    ws,
    pending.map(({ path }) => path),
  );
  for (const { path, content } of pending) {
    const mode = lstat(at(ws, path))?.mode;
    writeProtected(ws, path, content ?? undefined, { mode: mode && mode & 0o777 });
  }
  const ticket = withTerms(active.ticket, change);
  if (ticketHash(ticket) !== ticketHash(active.ticket)) applyChange(ws, { operation: 'update', ticket });

  const { reason, scope, markers, files, digest } = proposal;
  const hashes = Object.fromEntries(change.files.map(({ path, content }) => [path, hashOfText(content)]));
  const amendment = {
    reason,
    scope,
    markers,
    files,
    digest,
    hashes,
    ticket: [ticketHash(original), ticketHash(ticket)] as const,
  };
  const spec =
    files.includes(specPathOf(id)) && active.snapshot.context.approvedSpec ? readSpec(ws, id)?.hash : undefined;
  const event = { type: 'person.amended', amendment, freeze, spec, changesCode: !files.every(isOurs) } as const;
  const moved = await recordSteps(ws, requireTicket(ws, id), [event], {
    evidence: spec ? amendedSpecEvidence(ws, id) : [],
  });
  forgetProposal(ws, id);
  return moved;
}

/** The evidence of P1 names the spec by its hash, so it is recorded again. No premortem saw the new text. */
function amendedSpecEvidence(ws: Workspace, ticket: string): Draft[] {
  const files = hashesOf(ws, [specPathOf(ticket)]);
  return [
    { gate: 'spec-lint', ticket, data: { verified: true }, files },
    { gate: 'premortem', ticket, data: { specPath: specPathOf(ticket), ran: false, amended: true }, files },
    approvalEntry(ws, ticket),
  ];
}

/** Takes back what an interrupted yes had written. */
export function undoInterrupted(ws: Workspace, { ticket }: ActiveTicket, change: () => ProposedChange): void {
  const original = readLocal<Ticket>(ws, markOf(ticket.id));
  if (!original) return;
  for (const { path, before, content } of change().files) {
    if (hashOnDisk(ws, path) !== hashOfText(content)) continue;
    if (before === null) writeProtected(ws, path, undefined);
    else recover(ws, { path });
  }
  const isHalfDone =
    ticketHash(original) !== ticketHash(ticket) && ticketHash(withTerms(original, change())) === ticketHash(ticket);
  if (isHalfDone) applyChange(ws, { operation: 'update', ticket: original });
}

export function forgetProposal(ws: Workspace, ticket: string): void {
  writeProtected(ws, proposalPathOf(ticket), undefined);
  remove(localPath(ws, markOf(ticket)));
}

/** The files that are still exactly as the person agreed to them. */
export function amendedFiles(ws: Workspace, { snapshot }: ActiveTicket): Set<string> {
  const agreed = new Map(snapshot.context.amendments.flatMap(({ hashes }) => Object.entries(hashes)));
  return new Set([...agreed].filter(([path, hash]) => hashOnDisk(ws, path) === hash).map(([path]) => path));
}
