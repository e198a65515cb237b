// /adlc-handoff: write a brief, bind every open deny, and resume them all in a fresh session.

import * as v from 'valibot';
import { phaseOf } from '../../../machines/snapshot.ts';
import {
  at,
  bullets,
  clip,
  codeChanges,
  commitOf,
  commitTree,
  DENY_SENTINEL,
  escapeName,
  fenced,
  HANDOFFS,
  type Host,
  isRecord,
  isStrings,
  joinBlocks,
  keepDisplaced,
  log,
  lstat,
  messageOf,
  oneLine,
  readText,
  remove,
  requirePerson,
  type Workspace,
  workTree,
  writeProtected,
} from '../../repo/index.ts';
import { answerSchema, ask } from '../../review/index.ts';
import {
  captureHash,
  capturePath,
  changeOf,
  DENIES,
  denyPath,
  describeFinding,
  forgetDeny,
  isActive,
  isSessionId,
  loadTicketState,
  readActivity,
  readDenyStore,
} from '../../ticket/index.ts';
import { type HandoffOperation, isResumable, resumeHandoff, writeHandoff } from './handoff.ts';

/** What a deny is bound to when no ticket is active. */
export const NO_TICKET = 'adlc-no-ticket';
/** The id used for a denied session whose record and id are both lost. */
const LOST_SESSION = 'adlc-lost-session';
/** In characters, so that any text stays under the format's 64 KiB. */
const MAX_BRIEF_CHARS = 20_000;
const CONCLUSIONS_TIMEOUT_MS = 60_000;
const CONCLUSIONS_HEADING = 'Conclusions of the earlier session:';

/** Asks a fresh model to summarize the conversation. */
async function conclusionsOf({ models, signal }: Host, conversation: string): Promise<string[]> {
  if (!models || conversation.trim() === '') return [];
  const read = (answer: unknown): string[] =>
    isRecord(answer) && isStrings(answer.conclusions) ? answer.conclusions : [];
  const limit = AbortSignal.any([AbortSignal.timeout(CONCLUSIONS_TIMEOUT_MS), ...(signal ? [signal] : [])]);
  const room = Math.min(120_000, models.contextWindow());
  const prompt = fenced('The end of the conversation', conversation.slice(-room));
  const schema = answerSchema({ conclusions: v.array(v.string()) });
  const answer = await ask(models, { charter: 'adlc-handoff-brief', prompt, schema, read }, limit);
  return answer.value.map((line) => oneLine(line, 400));
}

async function describeWork(ws: Workspace): Promise<{ ticket: string; text: string }> {
  const state = loadTicketState(ws);
  const active = isActive(state) && state.snapshot.hasTag('enforcing') ? state : undefined;
  const listChanges = async (): Promise<readonly string[]> =>
    active
      ? (await changeOf(ws, active)).paths
      : codeChanges(ws, await commitTree(ws, commitOf(ws, 'HEAD')), await workTree(ws));
  // A handoff is the way out of a full session, so it goes on even where git fails.
  const changes = await listChanges().then(
    (paths) =>
      paths.length > 0 ? `Changed files:\n${bullets(paths.map(escapeName), 80)}` : 'No file has changed yet.',
    (error) => `The changed files could not be listed: ${oneLine(messageOf(error))}`,
  );
  const verdict = active && readActivity(ws, active.ticket.id)?.verdict;
  const findings = active?.snapshot.context.findings ?? [];
  const text = joinBlocks(
    active
      ? `Ticket ${escapeName(active.ticket.id)}: ${oneLine(active.ticket.title)}\nPhase: ${phaseOf(active.snapshot)}`
      : 'No ticket is active.',
    changes,
    verdict && `Last gate result:\n${clip(verdict.text, 3000)}`,
    findings.length > 0 && `Open findings:\n${bullets(findings.map(describeFinding), 8)}`,
  );
  return { ticket: active?.ticket.id ?? NO_TICKET, text };
}

/** Moves away whatever is in the place of a record. `adlc-pi recover` can bring it back. */
function moveObstaclesAside(ws: Workspace): void {
  const notFolders = [HANDOFFS, DENIES, `${HANDOFFS}/finals`, `${HANDOFFS}/content`].filter(
    (path) => lstat(at(ws, path))?.isDirectory() === false,
  );
  const damaged = readDenyStore(ws)
    .records.filter(({ status }) => status === 'invalid')
    .map(({ session_id }) => session_id);
  const records = damaged.filter((id) => !/[/\\]/.test(id)).map(denyPath);
  const sentinel = lstat(at(ws, DENY_SENTINEL))?.isDirectory() ? [DENY_SENTINEL] : [];
  const obstacles = [...notFolders, ...records, ...sentinel];
  keepDisplaced(ws, obstacles);
  for (const path of obstacles) remove(at(ws, path));
  for (const id of damaged) if (!isSessionId(id)) forgetDeny(ws, id);
}

export interface Handoff {
  readonly brief: string;
  /** Signs and consumes every open deny for the session that takes over. Returns any trouble with the ledger. */
  readonly resumeIn: (session: string) => string | undefined;
}

/**
 * Each step leaves the records valid, so after a crash the command can simply be run again.
 * `leaving` is the session that hands over; it is absent when a fresh session takes over in place.
 */
export async function prepareHandoff(
  host: Host,
  leaving: { session: string; conversation: string } | undefined,
  note: string,
): Promise<Handoff> {
  const { ws } = host;
  requirePerson(ws, 'hand a session off');
  moveObstaclesAside(ws);
  const { records, isDamaged } = readDenyStore(ws);
  const pending = records.filter(({ status }) => status !== 'consumed');
  const summary = conclusionsOf(host, leaving?.conversation ?? '').catch((error) => {
    log(ws, 'health', `The handoff goes on without the conversation’s conclusions: ${oneLine(messageOf(error))}`);
    return [];
  });
  const [work, conclusions] = await Promise.all([describeWork(ws), summary]);
  const inherited = pending.flatMap(({ session_id, content_kind }) => {
    const earlier =
      content_kind === 'capture' ? readText(at(ws, capturePath(session_id)))?.split(CONCLUSIONS_HEADING)[1] : undefined;
    return earlier?.match(/(?<=^- ).+/gm) ?? [];
  });
  const learned = [
    ...new Set([...(note ? [`From the person: ${oneLine(note, 2000)}`] : []), ...conclusions, ...inherited]),
  ];
  const brief = `${clip(joinBlocks(work.text, learned.length > 0 && `${CONCLUSIONS_HEADING}\n${bullets(learned, 25)}`), MAX_BRIEF_CHARS)}\n`;

  let trouble: string | undefined;
  const operationBy = (session: string): HandoffOperation => ({
    ws,
    session,
    write: true,
    onUnrecorded: (problem) => (trouble = problem),
  });
  const deniers = new Set([...pending.map(({ session_id }) => session_id), ...(leaving ? [leaving.session] : [])]);
  if (deniers.size === 0 && isDamaged) deniers.add(LOST_SESSION);
  for (const id of deniers) {
    const isBoundAlready = pending.some((deny) => deny.session_id === id && isResumable(ws, deny));
    if (isBoundAlready && id !== leaving?.session) continue;
    writeProtected(ws, capturePath(id), brief);
    const binding = { ticket: work.ticket, contentHash: captureHash(brief), contentKind: 'capture' } as const;
    writeHandoff(operationBy(id), binding, true);
  }
  return {
    brief,
    resumeIn: (session) => {
      for (const id of deniers) resumeHandoff(operationBy(session), id);
      return trouble;
    },
  };
}
