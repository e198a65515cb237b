// Styled text with no escape codes in it. ink, pi and a pipe each paint it their own way.
import stringWidth from 'string-width';
import { printable } from '../../src/repo/index.ts';

export type Tone = 'good' | 'bad' | 'warn' | 'accent' | 'dim';

export interface Span {
  readonly text: string;
  readonly tone?: Tone;
  readonly bold?: boolean;
}

export type Line = readonly Span[];

const graphemes = new Intl.Segmenter();

/** All text enters a frame through this function, which strips control characters. */
export const span = (text: string, tone?: Tone, bold?: boolean): Span => ({
  text: printable(text).replace(/[\n\t]/g, ' '),
  tone,
  bold,
});

export const widthOf = (line: Line): number => line.reduce((sum, { text }) => sum + stringWidth(text), 0);

export const plain = (line: Line): string =>
  line
    .map(({ text }) => text)
    .join('')
    .trimEnd();

/** The longest start of a text that fits. */
function head(text: string, width: number): string {
  let [taken, used] = ['', 0];
  for (const { segment } of graphemes.segment(text.slice(0, 16 * (width + 1)))) {
    used += stringWidth(segment);
    if (used > width) break;
    taken += segment;
  }
  return taken;
}

/** Exactly `width` columns: cut with an ellipsis, or padded. */
export function fit(line: Line, width: number, filler: Span = span(' ')): Line {
  const spare = width - widthOf(line);
  if (spare >= 0) return [...line, { ...filler, text: filler.text.repeat(spare) }];
  if (width <= 0) return [];
  const kept: Span[] = [];
  for (const part of line) {
    const text = head(part.text, width - 1 - widthOf(kept));
    kept.push({ ...part, text });
    if (text !== part.text) break;
  }
  return fit([...kept, span('…', 'dim')], width, filler);
}

/** Breaks at spaces, and inside a word only when it is longer than a line. */
export function wrap(text: string, width: number, most = 200): string[] {
  const lines: string[] = [];
  for (let rest of printable(text).replaceAll('\t', '  ').split('\n')) {
    do {
      if (lines.length >= most) return lines.with(-1, `${head(lines.at(-1) ?? '', width - 1)}…`);
      const fitting = head(rest, width) || rest.slice(0, 1);
      const space = fitting === rest || rest[fitting.length] === ' ' ? fitting.length : fitting.lastIndexOf(' ');
      const end = space > 0 ? space : fitting.length;
      lines.push(rest.slice(0, end));
      rest = rest.slice(end).trimStart();
    } while (rest !== '');
  }
  return lines;
}

/** Wraps a text with a hanging indent, and puts the mark before its first line. */
export function hanging(mark: Span, text: string, width: number, tone?: Tone, most?: number): Line[] {
  const indent = widthOf([mark]) + 1;
  return wrap(text, width - indent, most).map((part, index) => [
    index === 0 ? { ...mark, text: `${mark.text} ` } : span(' '.repeat(indent)),
    span(part, tone),
  ]);
}

export function box(title: Line, body: readonly Line[], width: number, height: number = body.length + 2): Line[] {
  const edge = (text: string): Span => span(text, 'dim');
  const rows = Array.from({ length: Math.max(0, height - 2) }, (_, index) => [
    edge('│ '),
    ...fit(body[index] ?? [], width - 4),
    edge(' │'),
  ]);
  return [
    [edge('╭─ '), ...fit([...title, span(' ')], width - 4, edge('─')), edge('╮')],
    ...rows,
    [edge(`╰${'─'.repeat(width - 2)}╯`)],
  ];
}

export function gauge(share: number, width: number, tone: Tone): Line {
  const filled = Math.round(Math.min(1, Math.max(0, share)) * width);
  return [span('█'.repeat(filled), tone), span('░'.repeat(Math.max(0, width - filled)), 'dim')];
}

export function duration(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  if (seconds < 60) return `${seconds}s`;
  if (minutes < 60) return `${minutes}m`;
  if (hours < 10) return `${hours}h${String(minutes % 60).padStart(2, '0')}`;
  return hours < 48 ? `${hours}h` : `${Math.floor(hours / 24)}d`;
}
