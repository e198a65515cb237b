// Reports that say whether they can be trusted: the chain is verified, and the ticket's files are as they were accepted.

import { AdlcError, catching, isBadInput } from '../../base/errors.ts';
import { isRecord } from '../../base/json.ts';
import { listFirst } from '../../base/text.ts';
import { blobOf, entriesOnDisk, workTree } from '../../git/tree.ts';
import { type Entry, STEP } from '../../ledger/entry.ts';
import { entriesOf, type Ledger, readLedger } from '../../ledger/ledger.ts';
import { verifyLedger } from '../../ledger/verify.ts';
import { isBoundTo } from '../../state/history.ts';
import { readSpec } from '../../state/spec.ts';
import { ticketOrArchived } from '../../tickets/changes.ts';
import { loadStore } from '../../tickets/store.ts';
import type { Ticket } from '../../tickets/ticket.ts';
import { contentRevision } from '../../workspace/revision.ts';
import type { Workspace } from '../../workspace/workspace.ts';
import { filesIn, inputsOf, type ReviewedFile, recordedJson } from '../reviewed-files.ts';
import { type History, historyOf, type Report, reportOf } from './report.ts';

/** Past this many later tickets, a file that they changed counts as changed by hand. */
const MAX_LATER_TICKETS = 50;

const reviewedIn = (ws: Workspace, review: Entry | undefined): ReviewedFile[] =>
  filesIn(recordedJson(ws, inputsOf(review)));

/** What the tickets that were accepted after this one changed. */
function laterChanges(ws: Workspace, ledger: Ledger, { acceptance }: History): ReviewedFile[] {
  const later = entriesOf(ledger)
    .filter(({ type, event }) => type === STEP && isAcceptance(event))
    .filter(({ ts, ticket }) => ts > String(acceptance?.ts) && ticket !== acceptance?.ticket)
    .sort((a, b) => Date.parse(a.ts) - Date.parse(b.ts))
    .slice(0, MAX_LATER_TICKETS);
  return later.flatMap(({ ticket = '' }) => {
    const history = catching(isBadInput, () => historyOf(ledger, ticket));
    return history?.acceptance ? reviewedIn(ws, history.review) : [];
  });
}

const isAcceptance = (event: unknown): boolean => isRecord(event) && event.type === 'person.accepted';

/** A file that a later ticket took from here, and that is as that one was accepted, has not changed unseen. */
async function changedFiles(ws: Workspace, ledger: Ledger, history: History, files: ReviewedFile[]): Promise<string[]> {
  const known = new Map(files.flatMap(({ path, after }) => (after === null ? [] : [[path, after]])));
  const paths = files.map(({ path }) => path);
  const now = await entriesOnDisk(ws, paths, known);
  const isSame = (a?: string | null, b?: string | null): boolean => blobOf(a ?? '') === blobOf(b ?? '');
  const changed = files.filter(({ path, after }) => !isSame(now.get(path), after));
  const later = Map.groupBy(changed.length > 0 ? laterChanges(ws, ledger, history) : [], ({ path }) => path);
  const accepted = ({ path, after }: ReviewedFile): string | null =>
    (later.get(path) ?? []).reduce((entry, next) => (isSame(next.before, entry) ? next.after : entry), after);
  return changed.filter((file) => !isSame(now.get(file.path), accepted(file))).map(({ path }) => path);
}

async function staleness(ws: Workspace, ledger: Ledger, ticket: Ticket, history: History): Promise<string[]> {
  const { context, entries, review, acceptance } = history;
  const since = acceptance ? 'after it was accepted' : 'after its tests passed';
  const files = acceptance ? reviewedIn(ws, review) : [];
  const changed = files.length > 0 ? await changedFiles(ws, ledger, history, files) : [];
  // With no list of the ticket's own files, any change to the code counts.
  const content = files.length > 0 ? undefined : (context.green ?? review?.content);
  const isLoose = typeof content === 'string' && content !== contentRevision(ws, await workTree(ws));
  const { approvedSpec } = context;
  return [
    changed.length > 0 && `${listFirst(changed)} changed after the ticket was accepted.`,
    isLoose && `The code changed ${since}.`,
    review && !isBoundTo(ticket, review.ticketHash, entries) && 'The ticket was edited after its review.',
    approvedSpec !== null &&
      catching(isBadInput, () => readSpec(ws, ticket.id))?.hash !== approvedSpec &&
      'The spec is not the one that was approved, so its criteria are left out.',
  ].filter((problem) => typeof problem === 'string');
}

/** Nothing of a ledger that fails is shown, since any of it may have been changed. */
function unverified(ws: Workspace, ticket: Ticket, problem: string): Report {
  const empty = reportOf(ws, ticket, historyOf(undefined, ticket.id));
  return { ...empty, verified: false, problems: [problem], criteria: [], notChecked: [] };
}

export async function checkedReports(ws: Workspace, ids: readonly string[]): Promise<Report[]> {
  const [store, ledger, chain] = [loadStore(ws), readLedger(ws), verifyLedger(ws, true)];
  const checked = async (ticket: Ticket): Promise<Report> => {
    if (!chain.valid) return unverified(ws, ticket, chain.message);
    let history: History;
    try {
      history = historyOf(ledger, ticket.id);
    } catch (error) {
      if (error instanceof AdlcError) return unverified(ws, ticket, error.message);
      throw error;
    }
    const problems = await staleness(ws, ledger, ticket, history);
    return { ...reportOf(ws, ticket, history), stale: problems.length > 0, problems };
  };
  const reports: Report[] = [];
  for (const id of ids) reports.push(await checked(ticketOrArchived(ws, id, store)));
  return reports;
}
