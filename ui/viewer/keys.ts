import type { Key } from 'ink';
import type { Cursor } from './frame.ts';
import { showsOnlyWork, tabsOf, type View } from './view.ts';

const PAGE = 10;

export const START: Cursor = { tab: 'Timeline', row: 0, scroll: 0 };

export const startOf = (view: View): Cursor => (showsOnlyWork(view) ? { ...START, tab: 'Work' } : START);

const clamp = (value: number, most: number): number => Math.max(0, Math.min(value, most));

export const within = (cursor: Cursor, view: View): Cursor => ({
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

export function pressed(cursor: Cursor, input: string, key: Partial<Key>, view: View, maxScroll: number): Cursor {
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
