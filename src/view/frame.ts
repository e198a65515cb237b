// Lays a view out: once for a pipe, or to fill a terminal.
import { box, fit, type Line, span, widthOf, wrap } from './line.ts';
import { gatePanel, headerLine, nowPanel, sessionLines } from './panels.ts';
import { PIPELINE_LEGEND, pipelineLines } from './pipeline.ts';
import { TABS, type Tab, type View } from './view.ts';

export const MIN_WIDTH = 40;
/** From here the tabs stand beside the rest. */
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
  Tokens: 'No tokens are counted yet.',
};

const HELP = [
  '← → or Tab   change tab (1–5 go straight to one)',
  '↑ ↓ or k j   move (PgUp, PgDn, g and G go further)',
  'Enter        details of the row',
  'Esc          back',
  'q            quit',
  '',
  PIPELINE_LEGEND,
  '',
  'This program only shows. Steps are taken in pi, or with adlc-pi next.',
].join('\n');

function statusBoxes(view: View, width: number): Line[][] {
  const now = nowPanel(view, width - 4);
  const gate = gatePanel(view);
  const sessions = view.isSetUp ? sessionLines(view, width - 4) : [];
  return [box(now.title, [...now.body, ...sessions], width), ...(gate ? [box(gate.title, gate.body, width)] : [])];
}

/** Everything at once, with the newest few rows of each tab. */
export function stillFrame(view: View, columns: number, now: number = Date.now()): Line[] {
  const width = Math.max(MIN_WIDTH, columns);
  const lists = TABS.filter((tab) => view.tabs[tab].length > 0).flatMap((tab) => {
    const items = view.tabs[tab];
    const shown = items.slice(0, tab === 'Tokens' ? undefined : STILL_ITEMS).map(({ line }) => line);
    return box(
      [
        span(tab, undefined, true),
        span(items.length > shown.length ? ` ${shown.length} of ${items.length}` : '', 'dim'),
      ],
      shown,
      width,
    );
  });
  return [
    headerLine(view, width),
    [],
    ...pipelineLines(view.stages, width, now),
    ...statusBoxes(view, width).flat(),
    ...lists,
  ];
}

function tabBar(view: View, current: Tab, width: number): Line {
  const bar = (counts: boolean, gap: string): Line =>
    TABS.flatMap((tab, index) => {
      const count =
        counts && (tab === 'Guard' || tab === 'Findings') && view.tabs[tab].length > 0
          ? ` ${view.tabs[tab].length}`
          : '';
      // Brackets, so that the current tab shows without colour too.
      return [
        span(index === 0 ? '' : gap),
        tab === current ? span(`[${tab}${count}]`, 'accent', true) : span(`${tab}${count}`, 'dim'),
      ];
    });
  return (
    [bar(true, '  '), bar(true, ' '), bar(false, ' ')].find((line) => widthOf(line) <= width - 6) ?? [
      span(`‹ ${current} ›`, 'accent', true),
    ]
  );
}

function overlayLines(view: View, { tab, row, overlay }: Cursor, width: number): string[] {
  return wrap(overlay === 'help' ? HELP : (view.tabs[tab][row]?.detail ?? EMPTY[tab]), width - 4);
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
  const keys = overlay
    ? [
        ['↑↓', 'scroll'],
        ['esc', 'back'],
        ['q', 'quit'],
      ]
    : [
        ['←→', 'tabs'],
        ['↑↓', 'move'],
        ['⏎', 'details'],
        ['?', 'help'],
        ['q', 'quit'],
      ];
  const { length } = view.tabs[tab];
  const place = [span(overlay || length === 0 ? '' : `${row + 1}/${length} `, 'dim')];
  return [
    ...fit(
      keys.flatMap(([key = '', does]) => [span(` ${key}`, 'accent'), span(` ${does} `, 'dim')]),
      width - widthOf(place),
    ),
    ...place,
  ];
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
  const top = [headerLine(view, width), ...(rows >= 24 ? [[]] : []), ...pipelineLines(view.stages, width, now)];
  const room = Math.max(3, rows - top.length - 1);
  let middle: Line[];
  let maxScroll = 0;
  if (cursor.overlay) {
    const text = overlayLines(view, cursor, width);
    maxScroll = Math.max(0, text.length - (room - 2));
    middle = box(
      [span(cursor.overlay === 'help' ? 'Help' : cursor.tab, undefined, true)],
      text.slice(Math.min(cursor.scroll, maxScroll)).map((line) => [span(line)]),
      width,
      room,
    );
  } else if (width >= WIDE) {
    const leftWidth = Math.floor(width * 0.45);
    const left = statusBoxes(view, leftWidth).flat();
    middle = listBox(view, cursor, width - leftWidth, room).map((line, index) => [
      ...fit(left[index] ?? [], leftWidth),
      ...line,
    ]);
  } else {
    const [status = [], gate = []] = statusBoxes(view, width);
    // On a short screen a finished gate makes way for the tabs, and the tabs for a running gate.
    const showsGate = status.length + gate.length + 5 <= room || view.activity?.verdict === undefined;
    const above = [...status, ...(showsGate ? gate : [])];
    middle =
      room - above.length >= 3
        ? [...above, ...listBox(view, cursor, width, room - above.length)]
        : Array.from({ length: room }, (_, index) => above[index] ?? []);
  }
  return {
    lines: [...top, ...middle, keysLine(cursor, view, width)]
      .slice(0, rows)
      .map((line) => fit(line, Math.min(width, columns))),
    maxScroll,
  };
}
