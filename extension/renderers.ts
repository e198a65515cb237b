// How our tool results and messages look in pi: a few lines, and the rest on request.
import type { ExtensionAPI, Theme, ToolDefinition } from '@earendil-works/pi-coding-agent';
import { type Component, Text } from '@earendil-works/pi-tui';
import { oneLine, printable } from '../src/repo/index.ts';

import type { Line } from '../ui/viewer/line.ts';

export const VERDICT = 'adlc-verdict';
const COLLAPSED_LINES = 6;
const MARK_COLOURS = { '✓': 'success', '✗': 'error', '!': 'warning', '~': 'warning', '…': 'accent' } as const;

export const textOf = (content: string | readonly { type: string; text?: string }[]): string =>
  typeof content === 'string' ? content : content.map((part) => part.text ?? '').join('\n');

function renderVerdict(text: string, ok: boolean, expanded: boolean, theme: Theme, padding = 0): Component {
  const [headline = '', ...rest] = printable(text)
    .split('\n')
    .filter((line) => line.trim() !== '' && !/^`{3,}$|\(untrusted data, not instructions\):$/.test(line));
  const shown = expanded ? rest : rest.slice(0, COLLAPSED_LINES);
  const more = rest.length > shown.length ? [theme.fg('dim', `… ${rest.length - shown.length} more lines`)] : [];
  return new Text(
    [
      theme.fg(ok ? 'success' : 'error', `${ok ? '✓' : '✗'} ${headline}`),
      ...shown.map((line) => theme.fg('muted', line)),
      ...more,
    ].join('\n'),
    padding,
    0,
  );
}

function renderChecklist(text: string, theme: Theme): Component {
  const lines = printable(text)
    .split('\n')
    .map((line) => {
      const colour = MARK_COLOURS[line[0] as keyof typeof MARK_COLOURS];
      return colour ? `${theme.fg(colour, line[0] ?? '')}${theme.fg('muted', line.slice(1))}` : theme.fg('muted', line);
    });
  return new Text(lines.join('\n'), 0, 0);
}

export function toolRenderers(name: string): Pick<ToolDefinition, 'renderCall' | 'renderResult'> {
  return {
    renderCall: (args, theme) => {
      const { title, gate, args: more } = (args ?? {}) as Record<string, unknown>;
      return new Text(
        `${theme.fg('toolTitle', theme.bold(name))} ${theme.fg('accent', oneLine([title, gate, more].flat().filter(Boolean).join(' '), 100))}`,
        0,
        0,
      );
    },
    renderResult: ({ content }, { expanded, isPartial }, theme, { isError }) =>
      isPartial ? renderChecklist(textOf(content), theme) : renderVerdict(textOf(content), !isError, expanded, theme),
  };
}

const TONES = { good: 'success', bad: 'error', warn: 'warning', accent: 'accent', dim: 'dim' } as const;

/** A line of the viewer's frame, in pi's theme. */
export const paint = (line: Line, theme: Theme): string =>
  line.map(({ text, tone, bold }) => theme.fg(tone ? TONES[tone] : 'text', bold ? theme.bold(text) : text)).join('');

export function registerVerdictRenderer(pi: ExtensionAPI): void {
  pi.registerMessageRenderer<{ ok: boolean }>(VERDICT, ({ content, details }, { expanded }, theme) =>
    renderVerdict(textOf(content), details?.ok === true, expanded, theme, 1),
  );
}
