// The live viewer, and its keys.

import { spawnSync } from 'node:child_process';
import { Box, type Key, render, Text, useApp, useInput, useWindowSize } from 'ink';
import { createElement, type ReactElement, useEffect, useState } from 'react';
import { packagePath, printable, shellQuote } from '../../src/repo/index.ts';
import { type Cursor, liveFrame } from './frame.ts';
import type { Line, Tone } from './line.ts';
import { timeIn } from './pipeline.ts';
import { showsOnlyWork, tabsOf, type ViewerState } from './view.ts';

const PAGE = 10;

export const START: Cursor = { tab: 'Timeline', row: 0, scroll: 0 };

/** The first decision that waits. If the one that was `opened` still waits, it was put off, and the next comes first. */
export function startOf(view: ViewerState, opened?: readonly string[]): Cursor {
  const rows = view.tabs.Work.map(({ decision }) => decision?.join());
  const last = opened ? rows.indexOf(opened.join()) : -1;
  const row = [rows.findIndex((decision, index) => decision && index > last), rows.findIndex(Boolean)].find(
    (at) => at >= 0,
  );
  return row !== undefined || opened || showsOnlyWork(view) ? { ...START, tab: 'Work', row: row ?? 0 } : START;
}

const clamp = (value: number, most: number): number => Math.max(0, Math.min(value, most));

export const within = (cursor: Cursor, view: ViewerState): Cursor => ({
  ...cursor,
  row: clamp(cursor.row, view.tabs[cursor.tab].length - 1),
});

function distanceOf(input: string, key: Partial<Key>): number {
  if (key.upArrow || input === 'k') return -1;
  if (key.downArrow || input === 'j') return 1;
  if (key.pageUp || key.pageDown) return key.pageUp ? -PAGE : PAGE;
  if (key.home || input === 'g') return Number.NEGATIVE_INFINITY;
  return key.end || input === 'G' ? Number.POSITIVE_INFINITY : 0;
}

export function pressed(
  cursor: Cursor,
  input: string,
  key: Partial<Key>,
  view: ViewerState,
  maxScroll: number,
): Cursor {
  const toggle = (overlay: Cursor['overlay']): Cursor => ({
    ...cursor,
    overlay: cursor.overlay === overlay ? undefined : overlay,
    scroll: 0,
  });
  if (input === '?') return toggle('help');
  if (key.escape || (key.return && cursor.overlay)) return toggle(undefined);
  if (key.return || input === 'd') return toggle('detail');
  const sideways =
    key.leftArrow || input === 'h' || (key.tab && key.shift) ? -1 : key.rightArrow || input === 'l' || key.tab ? 1 : 0;
  const tabs = tabsOf(view);
  const tab = sideways === 0 ? tabs[Number(input) - 1] : tabs.at((tabs.indexOf(cursor.tab) + sideways) % tabs.length);
  if (tab) return { ...START, tab };
  const distance = distanceOf(input, key);
  return cursor.overlay
    ? { ...cursor, scroll: clamp(cursor.scroll + distance, maxScroll) }
    : within({ ...cursor, row: cursor.row + distance }, view);
}

const LOOK_EVERY_MS = 400;
const COLOURS: Readonly<Record<Tone, string | undefined>> = {
  good: 'green',
  bad: 'red',
  warn: 'yellow',
  accent: 'cyan',
  dim: undefined,
};

interface Props {
  /** Gives the same object until something has changed. */
  readonly look: () => ViewerState;
  readonly hasColour: boolean;
  /** The decision that the person comes back from. */
  readonly opened?: readonly string[];
}

function row(line: Line, hasColour: boolean): ReactElement {
  const spans = line.map(({ text, tone, bold }) =>
    createElement(Text, hasColour ? { color: tone && COLOURS[tone], dimColor: tone === 'dim', bold } : {}, text),
  );
  return createElement(Text, { wrap: 'truncate' }, ...spans);
}

/** Draws again only when the view, or a time shown in it, has changed. */
function useLiveView(look: Props['look']): { view: ViewerState; now: number } {
  const [shown, show] = useState(() => ({ view: look(), now: Date.now() }));
  useEffect(() => {
    const timer = setInterval(() => {
      const [view, now] = [look(), Date.now()];
      if (view !== shown.view || view.stages.some((stage) => timeIn(stage, now) !== timeIn(stage, shown.now)))
        show({ view, now });
    }, LOOK_EVERY_MS);
    return () => clearInterval(timer);
  }, [look, shown]);
  return shown;
}

export function App({ look, hasColour, opened }: Props): ReactElement {
  const { exit } = useApp();
  const { columns, rows } = useWindowSize();
  const { view, now } = useLiveView(look);
  const [cursor, moveCursor] = useState(() => startOf(view, opened));
  const { lines, maxScroll } = liveFrame(view, within(cursor, view), columns, rows, now);
  useInput((input, key) => {
    if (input.includes('q')) exit();
    const decision = key.return && !cursor.overlay && view.tabs[cursor.tab][within(cursor, view).row]?.decision;
    if (decision) return exit(decision);
    // Keys typed quickly arrive as one string.
    for (const char of input === '' ? [''] : input)
      moveCursor((current) => pressed(within(current, view), char, key, view, maxScroll));
  });
  return createElement(Box, { flexDirection: 'column' }, ...lines.map((line) => row(line, hasColour)));
}

function Pause(): ReactElement {
  const { exit } = useApp();
  useInput(() => exit());
  return createElement(Text, {}, '\nAny key goes back to the list.');
}

/** A decision is the program's own verb, run on the ordinary screen, where a long diff can be scrolled. */
async function decide(args: readonly string[]): Promise<void> {
  process.stdout.write(`\n$ adlc-pi ${printable(args.map(shellQuote).join(' '))}\n\n`);
  spawnSync(process.execPath, [packagePath('bin', 'adlc-pi.js'), ...args], { stdio: 'inherit' });
  await render(createElement(Pause), { interactive: true }).waitUntilExit();
}

export async function showLive(look: Props['look']): Promise<void> {
  for (let opened: Props['opened']; ; ) {
    const app = createElement(App, { look, hasColour: !process.env.NO_COLOR, opened });
    opened = (await render(app, { alternateScreen: true, interactive: true }).waitUntilExit()) as Props['opened'];
    if (!opened) return;
    await decide(opened);
  }
}
