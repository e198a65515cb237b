// Lays a view out: once for a pipe, or to fill a terminal.

import { PHASE_NAMES } from '../../machines/vocabulary.ts';
import { oneLine } from '../../src/repo/index.ts';
import { CHECK_MARKS, type CheckStatus, describeSpent, type Status, WAIT_WORDS } from '../../src/ticket/index.ts';
import { box, fit, gauge, hanging, type Line, span, type Tone, widthOf, wrap } from './line.ts';
import { PIPELINE_LEGEND, pipelineLines } from './pipeline.ts';
import { showsOnlyWork, TABS, type Tab, tabsOf, type ViewerState } from './view.ts';

// The contents of the viewer's boxes.

export interface Panel {
  readonly title: Line;
  readonly body: readonly Line[];
}

const CHECK_TONES: Readonly<Record<CheckStatus, Tone>> = {
  running: 'accent',
  passed: 'good',
  soft: 'warn',
  waived: 'warn',
  failed: 'bad',
};
const HEALTH_TONES: Readonly<Record<Status['health'], Tone>> = {
  ok: 'good',
  degraded: 'warn',
  overridden: 'warn',
  'handoff-denied': 'bad',
};

export function headerLine(view: ViewerState, width: number): Line {
  const { status, spent, isSetUp } = view;
  const { ticket, route, enforcement } = status;
  const idle = showsOnlyWork(view) ? 'Unattended work' : 'No ticket is active';
  const absent = enforcement === 'broken' ? 'The ticket cannot be loaded' : isSetUp ? idle : 'Not set up here';
  const left = [span(' ADLC ', 'accent', true), span(` ${ticket ? oneLine(ticket.title) : absent}`, undefined, true)];
  const facts = [ticket && oneLine(ticket.id, 30), route, describeSpent(spent)].filter(Boolean);
  // When space is short, facts are dropped from the end. The id always stays, and then the title is cut.
  const right = facts.map((_, index) => [span(`  ${facts.slice(0, facts.length - index).join(' · ')} `, 'dim')]);
  const chosen = right.find((line) => widthOf(left) + widthOf(line) <= width) ?? right.at(-1) ?? [];
  return [...fit(left, width - widthOf(chosen)), ...chosen];
}

export function nowPanel({ status }: ViewerState, width: number): Panel {
  const { enforcement, phase, waitsFor, cause, warnings, next, health } = status;
  const wait = waitsFor ? ` ${WAIT_WORDS[waitsFor]}` : '';
  const place =
    phase === null ? 'Nothing in progress' : phase === 'done' ? 'Done' : `${phase} ${PHASE_NAMES[phase]}${wait}`;
  const tone: Tone = cause ? 'bad' : waitsFor ? 'warn' : phase === 'done' ? 'good' : 'accent';
  return {
    title: [
      enforcement === 'broken' ? span('Broken: every tool call is blocked', 'bad', true) : span(place, tone, true),
    ],
    body: [
      ...(cause ? hanging(span('✗', 'bad'), cause, width, undefined, 5) : []),
      ...(health === 'handoff-denied'
        ? hanging(span('✗', 'bad'), 'handoff-denied: only read-only tools work', width)
        : []),
      ...warnings.flatMap((warning) => hanging(span('!', 'warn'), warning, width)),
      ...next.flatMap((step, index) =>
        hanging(span('→', index === 0 ? 'accent' : 'dim'), step, width, index === 0 ? undefined : 'dim'),
      ),
    ],
  };
}

export function sessionLines({ status, bands }: ViewerState, width: number): Line[] {
  if (status.sessions.length === 0) return [[span('no pi session is running here', 'dim')]];
  return status.sessions.slice(0, 4).map(({ pid, health, percent }) => {
    const tone = (percent ?? 0) >= bands.handoff ? 'bad' : (percent ?? 0) >= bands.warn ? 'warn' : 'good';
    const bar = gauge((percent ?? 0) / 100, Math.max(4, Math.min(24, width - 40)), tone);
    return [
      span(`pi ${pid} `.padEnd(11), 'dim'),
      span('context ', 'dim'),
      ...bar,
      span(`${percent === null ? '–' : `${percent}%`} `.padStart(6)),
      span(health, HEALTH_TONES[health]),
    ];
  });
}

/** The checklist of the gate that is running, or that ran last. In P5 its rows are the lenses. */
export function gatePanel({ activity }: ViewerState): Panel | undefined {
  if (!activity || activity.checks.length === 0) return undefined;
  const { gate, checks, verdict } = activity;
  const column = Math.min(20, Math.max(...checks.map(({ name }) => widthOf([span(name)]))));
  const state = verdict
    ? span(verdict.ok ? ' passed' : ' failed', verdict.ok ? 'good' : 'bad')
    : span(' is running', 'accent');
  return {
    title: [span(gate, undefined, true), state],
    body: checks.map(({ name, status, detail }) => [
      span(`${CHECK_MARKS[status]} `, CHECK_TONES[status]),
      ...fit([span(name)], column),
      span(`  ${detail}`, 'dim'),
    ]),
  };
}

export const MIN_WIDTH = 40;
/** From this width on, the tabs are drawn beside the status instead of under it. */
const WIDE = 130;
const STILL_ITEMS = 5;

export interface Cursor {
  readonly tab: Tab;
  readonly row: number;
  readonly overlay?: 'detail' | 'help';
  /** The first line of the overlay that is shown. */
  readonly scroll: number;
}

const EMPTY: Readonly<Record<Tab, string>> = {
  Timeline: 'No step is on the record yet.',
  Guard: 'Nothing was refused or restored.',
  Findings: 'No finding and no waiver.',
  Tickets: 'There are no tickets.',
  Report: 'No ticket is active.',
  Tokens: 'No tokens are counted yet.',
  Work: 'Nothing waits any more.',
};

const HELP = [
  '← → or Tab   change tab (a digit goes straight to one)',
  '↑ ↓ or k j   move (PgUp, PgDn, g and G go further)',
  'Enter        details of the row; under Work, its decision',
  'd            details of the row',
  'Esc          back',
  'q            quit',
  '',
  PIPELINE_LEGEND,
  '',
  'Other steps are taken in pi, or with adlc-pi next.',
].join('\n');

const pipelineOf = (view: ViewerState, width: number, now: number): Line[] =>
  showsOnlyWork(view) ? [] : pipelineLines(view.stages, width, now);

function statusBoxes(view: ViewerState, width: number): Line[][] {
  if (showsOnlyWork(view)) return [];
  const now = nowPanel(view, width - 4);
  const gate = gatePanel(view);
  const sessions = view.isSetUp ? sessionLines(view, width - 4) : [];
  return [box(now.title, [...now.body, ...sessions], width), ...(gate ? [box(gate.title, gate.body, width)] : [])];
}

/** Everything at once, with the newest few rows of each tab. The report has a verb of its own. */
export function stillFrame(view: ViewerState, columns: number, now: number = Date.now()): Line[] {
  const width = Math.max(MIN_WIDTH, columns);
  const lists = TABS.filter((tab) => tab !== 'Report' && view.tabs[tab].length > 0).flatMap((tab) => {
    const items = view.tabs[tab];
    const shown = items.slice(0, tab === 'Tokens' || tab === 'Work' ? undefined : STILL_ITEMS).map(({ line }) => line);
    const count = items.length > shown.length ? ` ${shown.length} of ${items.length}` : '';
    return box([span(tab, undefined, true), span(count, 'dim')], shown, width);
  });
  const pipeline = pipelineOf(view, width, now);
  return [headerLine(view, width), [], ...pipeline, ...statusBoxes(view, width).flat(), ...lists];
}

function tabBar(view: ViewerState, current: Tab, width: number): Line {
  const bar = (counts: boolean, gap: string): Line =>
    tabsOf(view).flatMap((tab, index) => {
      const { length } = view.tabs[tab];
      const count = counts && ['Guard', 'Findings', 'Work'].includes(tab) && length > 0 ? ` ${length}` : '';
      // The brackets are there so that the current tab shows without colour too.
      return [
        span(index === 0 ? '' : gap),
        tab === current ? span(`[${tab}${count}]`, 'accent', true) : span(`${tab}${count}`, 'dim'),
      ];
    });
  const fitting = [bar(true, '  '), bar(true, ' '), bar(false, ' ')].find((line) => widthOf(line) <= width - 6);
  return fitting ?? [span(`‹ ${current} ›`, 'accent', true)];
}

function listBox(view: ViewerState, { tab, row }: Cursor, width: number, height: number): Line[] {
  const items = view.tabs[tab];
  const rows = height - 2;
  const top = Math.max(0, Math.min(row - Math.floor(rows / 2), items.length - rows));
  const body = items
    .slice(top, top + rows)
    .map(({ line }, index) => [span(top + index === row ? '› ' : '  ', 'accent', true), ...line]);
  return box(tabBar(view, tab, width), items.length > 0 ? body : [[span(EMPTY[tab], 'dim')]], width, height);
}

function keysLine({ overlay, tab, row }: Cursor, view: ViewerState, width: number): Line {
  const enter = view.tabs[tab][row]?.decision ? { '⏎': 'decide', d: 'details' } : { '⏎': 'details' };
  const keys = overlay
    ? { '↑↓': 'scroll', esc: 'back', q: 'quit' }
    : { '←→': 'tabs', '↑↓': 'move', ...enter, '?': 'help', q: 'quit' };
  const { length } = view.tabs[tab];
  const place = [span(overlay || length === 0 ? '' : `${row + 1}/${length} `, 'dim')];
  const hints = Object.entries(keys).flatMap(([key, does]) => [span(` ${key}`, 'accent'), span(` ${does} `, 'dim')]);
  return [...fit(hints, width - widthOf(place)), ...place];
}

/** Exactly `rows` lines. `maxScroll` is how far the overlay can move. */
export function liveFrame(
  view: ViewerState,
  cursor: Cursor,
  columns: number,
  rows: number,
  now: number,
): { lines: Line[]; maxScroll: number } {
  const width = Math.max(MIN_WIDTH, columns);
  const top = [headerLine(view, width), ...(rows >= 24 ? [[]] : []), ...pipelineOf(view, width, now)];
  const room = Math.max(3, rows - top.length - 1);
  let middle: Line[];
  let maxScroll = 0;
  if (cursor.overlay) {
    const detail = view.tabs[cursor.tab][cursor.row]?.detail ?? EMPTY[cursor.tab];
    const text = wrap(cursor.overlay === 'help' ? HELP : detail, width - 4);
    maxScroll = Math.max(0, text.length - (room - 2));
    const body = text.slice(Math.min(cursor.scroll, maxScroll)).map((line) => [span(line)]);
    middle = box([span(cursor.overlay === 'help' ? 'Help' : cursor.tab, undefined, true)], body, width, room);
  } else if (width >= WIDE && !showsOnlyWork(view)) {
    const leftWidth = Math.floor(width * 0.45);
    const left = statusBoxes(view, leftWidth).flat();
    const right = listBox(view, cursor, width - leftWidth, room);
    middle = right.map((line, index) => [...fit(left[index] ?? [], leftWidth), ...line]);
  } else {
    const [status = [], gate = []] = statusBoxes(view, width);
    // When space is short, a finished gate is hidden to fit the tabs. A running gate is always shown.
    const showsGate = status.length + gate.length + 5 <= room || view.activity?.verdict === undefined;
    const above = [...status, ...(showsGate ? gate : [])];
    middle =
      room - above.length >= 3
        ? [...above, ...listBox(view, cursor, width, room - above.length)]
        : Array.from({ length: room }, (_, index) => above[index] ?? []);
  }
  const lines = [...top, ...middle, keysLine(cursor, view, width)].slice(0, rows);
  return { lines: lines.map((line) => fit(line, Math.min(width, columns))), maxScroll };
}
