// The lists behind the viewer's tabs.

import { PHASE_NAMES, PHASES, type TicketContext, type TicketEvent } from '../../machines/vocabulary.ts';
import type { WorkRow } from '../../src/flow/index.ts';
import { historyOf, pageOf, reportOf } from '../../src/proof/index.ts';
import {
  attempt,
  catching,
  clip,
  isBadInput,
  joinBlocks,
  joinLines,
  type LogEntry,
  listFirst,
  oneLine,
  plural,
  shellQuote,
  type Workspace,
} from '../../src/repo/index.ts';
import {
  describeFinding,
  describeNote,
  describeSpent,
  describeTicket,
  dollars,
  type Entry,
  isCompleted,
  kindOf,
  type Ledger,
  notesOf,
  type Spend,
  STEP,
  type Step,
  stepsOf,
  successorIds,
  type Ticket,
  tokenCount,
  waves,
} from '../../src/ticket/index.ts';
import { gauge, type Line, span, type Tone } from './line.ts';

export const MAX_ITEMS = 500;

export interface Item {
  readonly line: Line;
  readonly detail: string;
  /** The arguments of the verb that opens the row's decision. */
  readonly decision?: readonly string[];
}

const clock = (ts: string): string =>
  Number.isNaN(Date.parse(ts)) ? '--:--' : new Date(ts).toTimeString().slice(0, 5);

function describeEvent(event: TicketEvent): readonly [text: string, tone: Tone] {
  switch (event.type) {
    case 'person.triaged':
      return [`you confirmed the ${event.route} route`, 'accent'];
    case 'model.shaped':
      return [`shaped for the ${event.route} route`, 'good'];
    case 'gate.railsRed':
      return [
        `${plural(Object.keys(event.freeze.rails).length + (event.freeze.unlisted?.count ?? 0), 'rail')} frozen`,
        'good',
      ];
    case 'review.found':
      return [`review found: ${event.findings.map(({ title }) => title).join('; ')}`, 'bad'];
    case 'person.waived':
      return [`you waived: ${event.waivers.map(({ text }) => text).join('; ')}`, 'warn'];
    case 'person.dismissed':
      return [`you dismissed ${event.finding}: ${event.reason}`, 'warn'];
    case 'person.rejected':
      return [`you rejected it: ${event.comment}`, 'bad'];
    case 'person.reopened':
      return [`reopened. ${event.comment}`, 'warn'];
    case 'pull.checksFailed':
      return [`checks failed on the pull request: ${event.report}`, 'bad'];
    case 'person.requestedChanges':
      return [`you asked for changes to the spec: ${event.comment}`, 'warn'];
    case 'model.proposed':
      return [`proposed: ${event.proposal.reason}`, 'warn'];
    case 'person.amended':
      return [`you agreed: ${event.amendment.reason}`, 'accent'];
    case 'rails.amended':
      return [`rails changed under your comment: ${event.amendment.reason}`, 'warn'];
    case 'gate.held':
      return [`held: ${event.holds.map(({ message }) => message).join('; ')}`, 'warn'];
    case 'person.declined':
      return [`you refused the proposal. ${event.comment}`, 'bad'];
    case 'model.blocked':
      return [`blocked: ${event.reason}`, 'bad'];
    case 'model.objected':
      return [`left to you: ${event.reason}`, 'warn'];
    case 'person.replied':
      return [`you told the model: ${event.answer}`, 'warn'];
    case 'person.rolledBack':
      return [`you went back to ${event.to}`, 'warn'];
    default:
      return PLAIN_EVENTS[event.type] ?? [event.type, 'dim'];
  }
}

const PLAIN_EVENTS: Partial<Record<TicketEvent['type'], readonly [string, Tone]>> = {
  'ticket.opened': ['ticket opened', 'dim'],
  'ticket.adopted': ['adopted, with its rails as they were', 'accent'],
  'person.delegated': ['you left the scope, rails and route to the model', 'accent'],
  'person.sliced': ['you confirmed the slice', 'accent'],
  'gate.specClean': ['spec is checkable', 'good'],
  'person.approved': ['you approved the spec', 'accent'],
  'spec.changed': ['the spec changed', 'warn'],
  'gate.planned': ['plan holds', 'good'],
  'gate.predecessorsDone': ['predecessors done', 'good'],
  'gate.slicesDone': ['slices done', 'good'],
  'gate.green': ['tests green, rails intact', 'good'],
  'review.dry': ['review is dry', 'good'],
  'code.changed': ['the code changed, so its evidence is stale', 'warn'],
  'person.accepted': ['you accepted the result', 'accent'],
  'person.delivered': ['you left the acceptance to a pull request', 'accent'],
  'pull.outdated': ['the pull request could no longer be merged as it was', 'warn'],
  'gate.failed': ['the gate failed', 'bad'],
  'gate.distilled': ['complete', 'good'],
  'person.resumed': ['you resumed', 'accent'],
};

/** Evidence is written in one batch with its step, which takes far less than this. */
const BATCH_MS = 1000;

/** Newest first. Each step carries the evidence that came with it; anything else has a row of its own. */
export function timelineItems(entries: readonly Entry[]): Item[] {
  const rows: { entry: Entry; evidence: Entry[] }[] = [];
  for (const entry of entries.toReversed()) {
    const last = rows.at(-1);
    const belongs =
      entry.type !== STEP && last?.entry.type === STEP && Date.parse(last.entry.ts) - Date.parse(entry.ts) < BATCH_MS;
    if (belongs) last.evidence.unshift(entry);
    else if (rows.length >= MAX_ITEMS) break;
    else if (entry.gate !== 'ticket-complete' || !entries.some(({ phase }) => phase === 'done'))
      rows.push({ entry, evidence: [] });
  }
  return rows.map(({ entry, evidence: all }) => {
    // A review writes many entries. Only its last, p5-complete, is shown.
    const evidence = all.filter((other) => !/^p5-(?!complete)/.test(kindOf(other)));
    const step = entry.type === STEP ? (entry as Step) : undefined;
    const { value, error } = attempt(() => step && describeEvent(step.event));
    const [text, tone] = value ?? [error ? `${kindOf(entry)} (cannot be read: ${error})` : kindOf(entry), 'dim'];
    const line = [
      span(`${clock(entry.ts)} `, 'dim'),
      span((step ? `→ ${step.phase}` : '  note').padEnd(7), tone, true),
      span(oneLine(text, 400)),
      span(`  ${evidence.map(kindOf).join(', ')}`, 'dim'),
    ];
    return { line, detail: `${text}\n\n${clip(JSON.stringify([entry, ...evidence], null, 2), 8000)}` };
  });
}

const LOG_TONES: Readonly<Record<LogEntry['kind'], Tone>> = {
  refused: 'warn',
  restored: 'bad',
  stray: 'warn',
  advisory: 'accent',
  person: 'accent',
  health: 'warn',
};

export const guardItems = (log: readonly LogEntry[]): Item[] =>
  log
    .slice(-MAX_ITEMS)
    .reverse()
    .map(({ ts, kind, text }) => ({
      line: [
        span(`${clock(ts)} `, 'dim'),
        span(kind.padEnd(9), LOG_TONES[kind]),
        span(oneLine(text.replace(/^\S+ did not run\. /, ''), 400)),
      ],
      detail: `${ts}\n\n${text}`,
    }));

export function findingItems(context: TicketContext): Item[] {
  const { findings, findingLog, dismissals, waivers } = context;
  const fixed = findingLog.filter(({ state }) => state === 'fixed');
  const item = (label: string, tone: Tone, text: string, detail: string): Item => ({
    line: [span(label.padEnd(10), tone), span(oneLine(text, 400))],
    detail,
  });
  const brief = (finding: TicketContext['findings'][number]): string =>
    `${finding.id} ${finding.title} (${finding.severity}, ${finding.file}:${finding.line})`;
  return [
    ...findings.map((finding) => item('open', 'bad', brief(finding), describeFinding(finding))),
    ...waivers.map(({ text, phase }) => item('waived', 'warn', `${phase} ${text}`, text)),
    ...dismissals.map(({ finding, reason }) =>
      item('dismissed', 'warn', brief(finding), `${describeFinding(finding)}\n\nDismissed: ${reason}`),
    ),
    ...notesOf(context).map((note) =>
      item(note.state, note.followUp ? 'warn' : 'accent', note.title, describeNote(note)),
    ),
    ...fixed.map((finding) => item('cleared', 'good', brief(finding), describeFinding(finding))),
  ];
}

/** Open tickets in the order that they can be built, each indented by how many must come before it. */
export function ticketItems(
  tickets: readonly Ticket[],
  ledger: Ledger,
  active: string | undefined,
  inWork: ReadonlySet<string>,
): Item[] {
  const titles = new Map(tickets.map(({ id, title }) => [id, title]));
  const placed = waves(tickets).flatMap((wave, depth) => wave.map((ticket) => ({ ticket, depth })));
  placed.sort((a, b) => Number(isCompleted(a.ticket)) - Number(isCompleted(b.ticket)));
  return placed.slice(0, MAX_ITEMS).map(({ ticket, depth }) => {
    const phase = isCompleted(ticket)
      ? 'done'
      : inWork.has(ticket.id)
        ? 'work'
        : (catching(isBadInput, () => stepsOf(ledger, ticket.id).at(-1)?.phase) ?? 'new');
    const [mark, tone]: [string, Tone] =
      phase === 'done' ? ['✓', 'good'] : ticket.id === active ? ['●', 'accent'] : ['○', 'dim'];
    const before = successorIds(ticket)
      .map((id) => oneLine(titles.get(id) ?? id, 40))
      .join(', ');
    const indent = depth === 0 ? '' : `${'  '.repeat(Math.min(depth, 6) - 1)}└ `;
    return {
      line: [
        span(`${mark} ${phase.padEnd(5)}`, tone),
        span(indent, 'dim'),
        span(oneLine(ticket.title), undefined, ticket.id === active),
        span(`${before && ` → ${before}`}  ${oneLine(ticket.id)}`, 'dim'),
      ],
      detail: clip(describeTicket(ticket), 8000),
    };
  });
}

export function spendItems(spend: Spend): Item[] {
  const most = Math.max(...Object.values(spend).map(({ tokens }) => tokens));
  return PHASES.flatMap((phase) => {
    const { tokens, cost } = spend[phase] ?? {};
    if (!tokens) return [];
    const line = [
      span(`${phase} ${PHASE_NAMES[phase]}`.padEnd(16)),
      ...gauge(tokens / most, 24, 'accent'),
      span(` ${tokenCount(tokens)}${cost ? `  ${dollars(cost)}` : ''}`),
    ];
    const detail = `${tokens} tokens in ${phase}: input, cached input and output, reviewers included.`;
    return { line, detail };
  });
}

/** The report as far as the ledger has it. Only `adlc-pi report` compares it with the files. */
export function reportItems(ws: Workspace, ticket: Ticket, ledger: Ledger): Item[] {
  const { sections, footer } = pageOf(reportOf(ws, ticket, historyOf(ledger, ticket.id)));
  return [...sections, { title: 'Record', items: [footer] }]
    .flatMap(({ title, items }) => [
      { line: [span(title, 'accent', true)], detail: clip(items.flat().join('\n\n'), 8000) },
      ...items.flat().map((text) => ({ line: [span(`  ${oneLine(text, 400)}`)], detail: clip(text, 8000) })),
    ])
    .slice(0, MAX_ITEMS);
}

// The viewer's list of the tickets that `adlc-pi work` has taken.

export function workItems(rows: readonly WorkRow[]): Item[] {
  const width = Math.min(24, Math.max(0, ...rows.map(({ id }) => id.length)));
  const unmerged = new Map(rows.map((row) => [row.id, row]));
  return rows.map(({ id, title, place, cause, waitsFor, isRunning, tokens, cost, builtOn, worktree, log, pull }) => {
    const bases = builtOn.flatMap((base) => unmerged.get(base) ?? []);
    // A ticket is accepted after those that it is built on, and merged after them too.
    const ahead = bases.filter(({ isAccepted }) => waitsFor === 'merge' || (waitsFor === 'acceptance' && !isAccepted));
    const isDue = !isRunning && waitsFor !== null && !['slices', 'repair'].includes(waitsFor) && ahead.length === 0;
    const [mark, tone]: [string, Tone] = isRunning
      ? ['●', 'accent']
      : isDue
        ? ['◆', 'warn']
        : cause
          ? ['✗', 'bad']
          : ['○', 'dim'];
    const canMerge = bases.length === 0 && (waitsFor === 'merge' || waitsFor === 'acceptance');
    const local = canMerge ? ['accept', `--ticket=${id}`, '--merge'] : ['next', `--ticket=${id}`];
    // A pull request is merged on the forge.
    const decision = pull && waitsFor === 'merge' ? undefined : local;
    const facts = joinLines(
      describeSpent({ tokens, cost }),
      builtOn.length > 0 && `Built on: ${listFirst(builtOn)}`,
      pull && `Pull request: ${oneLine(pull)}`,
      worktree && `Worktree: ${worktree}`,
      `Log: ${log}`,
      worktree && `Its own view: adlc-pi status --ticket ${shellQuote(id)}`,
    );
    return {
      line: [
        span(`${mark} `, tone),
        span(`${oneLine(id, 24).padEnd(width)}  `),
        span(
          ahead.length > 0
            ? `${place}, after ${oneLine(
                listFirst(
                  ahead.map((base) => base.id),
                  3,
                ),
              )}`
            : place,
          tone,
        ),
        span(cost ? `  ${dollars(cost)}` : ''),
        span(`  ${oneLine(cause ?? pull ?? title)}`, 'dim'),
      ],
      detail: joinBlocks(`${oneLine(title)}\n${place}`, cause, facts),
      decision: isDue ? decision : undefined,
    };
  });
}
