// A decision in pi's terminal: what is decided scrolls, and the answers stay in view.

import type { ExtensionContext, Theme } from '@earendil-works/pi-coding-agent';
import { type Component, matchesKey, truncateToWidth, visibleWidth, wrapTextWithAnsi } from '@earendil-works/pi-tui';
import { oneLine } from '../src/repo/index.ts';

const MAX_SHOWN_OPTIONS = 7;
const MAX_QUESTION_LINES = 2;
/** A dialog may open under the fingers of someone who is writing a message, whose Enter must not answer it. */
const TYPING_PAUSE_MS = 1200;

type Colour = Parameters<Theme['fg']>[0];
const DIFF_COLOURS: Readonly<Record<string, Colour>> = { '+': 'toolDiffAdded', '-': 'toolDiffRemoved', '@': 'accent' };

const opensFile = (lines: readonly string[], at: number): boolean =>
  /^--- (a\/|\/dev\/null)/.test(lines[at] ?? '') && /^\+\+\+ /.test(lines[at + 1] ?? '');

/** A diff runs from a file's header to the next empty line. */
function colourOf(lines: readonly string[]): (Colour | 'header')[] {
  let inDiff = false;
  return lines.map((line, index) => {
    inDiff = opensFile(lines, index) || (inDiff && line !== '');
    if (opensFile(lines, index) || opensFile(lines, index - 1)) return 'header';
    return (inDiff && DIFF_COLOURS[line[0] ?? '']) || 'text';
  });
}

/** The rest of a long line is indented, so that it cannot pass for a line of its own. */
function wrap(line: string, width: number): string[] {
  if (visibleWidth(line) <= width) return [line];
  const lead = /^[-+>]? */.exec(line)?.[0].slice(0, width / 2) ?? '';
  const indent = ' '.repeat(Math.max(lead.length, 1));
  const parts = wrapTextWithAnsi(line.slice(lead.length), Math.max(1, width - indent.length));
  return parts.map((part, index) => (index === 0 ? lead : indent) + part);
}

export class Dialog implements Component {
  readonly #question: string;
  readonly #body: readonly string[];
  readonly #options: readonly string[];
  readonly #theme: Theme;
  readonly #rows: () => number;
  readonly #done: (answer: string | undefined) => void;
  #wrapped: { width: number; lines: string[]; files: number[] } | undefined;
  /** The rows of the body at which a file's diff begins. */
  #files: readonly number[] = [];
  #top = 0;
  #page = 1;
  #selected = 0;
  #typedAt = Number.NEGATIVE_INFINITY;

  constructor(
    text: string,
    options: readonly string[],
    theme: Theme,
    rows: () => number,
    done: (answer: string | undefined) => void,
  ) {
    const [question = '', ...body] = text.replaceAll('\t', '    ').trimEnd().split('\n');
    this.#question = question;
    this.#body = body[0] === '' ? body.slice(1) : body;
    this.#options = options;
    this.#theme = theme;
    this.#rows = rows;
    this.#done = done;
  }

  invalidate(): void {
    this.#wrapped = undefined;
  }

  handleInput(key: string): void {
    const is = (...names: Parameters<typeof matchesKey>[1][]): boolean => names.some((name) => matchesKey(key, name));
    const count = this.#options.length;
    if (is('escape', 'ctrl+c')) this.#done(undefined);
    else if (is('enter')) {
      if (Date.now() - this.#typedAt > TYPING_PAUSE_MS) this.#done(this.#options[this.#selected]);
    } else if (is('up')) this.#selected = (this.#selected + count - 1) % count;
    else if (is('down', 'tab')) this.#selected = (this.#selected + 1) % count;
    else if (is('pageDown', 'space', 'right')) this.#top += this.#page;
    else if (is('pageUp', 'left')) this.#top -= this.#page;
    else if (is('home')) this.#top = 0;
    else if (is('end')) this.#top = Number.MAX_SAFE_INTEGER;
    else this.#typedAt = Date.now();
    // These are letters, so they count as typing too.
    if (is('f')) this.#top = this.#files.find((row) => row > this.#top) ?? Number.MAX_SAFE_INTEGER;
    if (is('b')) this.#top = this.#files.findLast((row) => row < this.#top) ?? 0;
  }

  #bodyAt(width: number): { lines: string[]; files: number[] } {
    const theme = this.#theme;
    if (this.#wrapped?.width !== width) {
      const colours = colourOf(this.#body);
      const [lines, files]: [string[], number[]] = [[], []];
      for (const [index, line] of this.#body.entries()) {
        const colour = colours[index] ?? 'text';
        if (opensFile(this.#body, index)) files.push(lines.length);
        for (const part of wrap(line, width))
          lines.push(colour === 'header' ? theme.bold(part) : theme.fg(colour, part));
      }
      this.#wrapped = { width, lines, files };
    }
    return this.#wrapped;
  }

  render(width: number): string[] {
    const theme = this.#theme;
    const inner = Math.max(1, width - 2);
    const question = wrapTextWithAnsi(this.#question, inner);
    const overflow = question.splice(MAX_QUESTION_LINES);
    const first = Math.max(0, this.#selected - MAX_SHOWN_OPTIONS + 1);
    const options = this.#options
      .slice(first, first + MAX_SHOWN_OPTIONS)
      .map((option, index) =>
        first + index === this.#selected ? theme.fg('accent', `→ ${oneLine(option)}`) : `  ${oneLine(option)}`,
      );
    const { lines, files } = this.#bodyAt(inner);
    const body = [...overflow, ...lines];
    this.#files = files.map((row) => row + overflow.length);
    // Two rules, and the line of keys.
    const room = Math.max(1, this.#rows() - question.length - options.length - 3);
    this.#page = Math.max(1, room - 1);
    this.#top = Math.max(0, Math.min(this.#top, body.length - room));
    const scrolls = body.length > room;
    const position = scrolls ? `─ lines ${this.#top + 1}-${this.#top + room} of ${body.length} ` : '';
    const choice =
      this.#options.length > MAX_SHOWN_OPTIONS ? ` (${this.#selected + 1} of ${this.#options.length})` : '';
    const moves = scrolls ? `←→ scroll  ${files.length > 0 ? 'f b next, previous file  ' : ''}` : '';
    const keys = `↑↓ choose${choice}  enter answer  ${moves}esc later`;
    const line = (text: string): string => truncateToWidth(` ${text}`, width, '…', true);
    const rule = (label: string): string => theme.fg('border', label.padEnd(width, '─').slice(0, width));
    return [
      rule(''),
      ...question.map((part) => line(theme.bold(theme.fg('accent', part)))),
      ...body.slice(this.#top, this.#top + room).map(line),
      rule(position),
      ...options.map(line),
      line(theme.fg('dim', keys)),
    ];
  }
}

/** An overlay, so that its height does not depend on what else is on the screen. */
export function showDialog(
  ctx: ExtensionContext,
  text: string,
  options: readonly string[],
  signal: AbortSignal,
): Promise<string | undefined> {
  return ctx.ui.custom<string | undefined>(
    (tui, theme, _keys, done) => {
      signal.addEventListener('abort', () => done(undefined), { once: true });
      return new Dialog(text, options, theme, () => tui.terminal.rows, done);
    },
    {
      overlay: true,
      blocked: { kind: 'question', message: text.split('\n', 1)[0] ?? '' },
      overlayOptions: { anchor: 'bottom-center', width: '100%', maxHeight: '100%' },
    },
  );
}
