// Lays a view out: once for a pipe, or to fill a terminal.
import { box, fit, type Line, span, widthOf, wrap } from './line.ts';
import { PIPELINE_LEGEND, pipelineLines } from './pipeline.ts';
import { showsOnlyWork, TABS, type Tab, tabsOf, type View } from './view.ts';
import { gatePanel, headerLine, nowPanel, sessionLines } from './view-panels.ts';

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

const pipelineOf = (view: View, width: number, now: number): Line[] =>
  showsOnlyWork(view) ? [] : pipelineLines(view.stages, width, now);

function statusBoxes(view: View, width: number): Line[][] {
  if (showsOnlyWork(view)) return [];
  const now = nowPanel(view, width - 4);
  const gate = gatePanel(view);
  const sessions = view.isSetUp ? sessionLines(view, width - 4) : [];
  return [box(now.title, [...now.body, ...sessions], width), ...(gate ? [box(gate.title, gate.body, width)] : [])];
}

/** Everything at once, with the newest few rows of each tab. The report has a verb of its own. */
export function stillFrame(view: View, columns: number, now: number = Date.now()): Line[] {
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

function tabBar(view: View, current: Tab, width: number): Line {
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

function listBox(view: View, { tab, row }: Cursor, width: number, height: number): Line[] {
  const items = view.tabs[tab];
  const rows = height - 2;
  const top = Math.max(0, Math.min(row - Math.floor(rows / 2), items.length - rows));
  const body = items
    .slice(top, top + rows)
    .map(({ line }, index) => [span(top + index === row ? '› ' : '  ', 'accent', true), ...line]);
  return box(tabBar(view, tab, width), items.length > 0 ? body : [[span(EMPTY[tab], 'dim')]], width, height);
}

function keysLine({ overlay, tab, row }: Cursor, view: View, width: number): Line {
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
  view: View,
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
