import { Box, render, Text, useApp, useInput, useWindowSize } from 'ink';
import { createElement, type ReactElement, useEffect, useState } from 'react';
import { liveFrame } from '../../src/view/frame.ts';
import type { Line, Tone } from '../../src/view/line.ts';
import { timeIn } from '../../src/view/pipeline.ts';
import type { View } from '../../src/view/view.ts';
import { pressed, START, within } from './keys.ts';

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
  readonly look: () => View;
  readonly hasColour: boolean;
}

function row(line: Line, hasColour: boolean): ReactElement {
  const spans = line.map(({ text, tone, bold }) =>
    createElement(Text, hasColour ? { color: tone && COLOURS[tone], dimColor: tone === 'dim', bold } : {}, text),
  );
  return createElement(Text, { wrap: 'truncate' }, ...spans);
}

/** Draws again only when the view, or a time shown in it, has changed. */
function useLiveView(look: Props['look']): { view: View; now: number } {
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

export function App({ look, hasColour }: Props): ReactElement {
  const { exit } = useApp();
  const { columns, rows } = useWindowSize();
  const { view, now } = useLiveView(look);
  const [cursor, moveCursor] = useState(START);
  const { lines, maxScroll } = liveFrame(view, within(cursor, view), columns, rows, now);
  useInput((input, key) => {
    if (input.includes('q')) exit();
    // Keys typed quickly arrive as one string.
    for (const char of input === '' ? [''] : input)
      moveCursor((current) => pressed(within(current, view), char, key, view, maxScroll));
  });
  return createElement(Box, { flexDirection: 'column' }, ...lines.map((line) => row(line, hasColour)));
}

export async function showLive(look: Props['look']): Promise<void> {
  await render(createElement(App, { look, hasColour: !process.env.NO_COLOR }), {
    alternateScreen: true,
    interactive: true,
  }).waitUntilExit();
}
