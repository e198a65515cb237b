// The terminal as the engine's host.

import { agreeing, type Host, type Person, printable, type Workspace } from '../src/repo/index.ts';

export const AGREEING: Person = agreeing('--yes');

async function ask(question: string): Promise<string | undefined> {
  const { createInterface } = await import('node:readline/promises');
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const closed = new Promise<undefined>((resolve) => terminal.once('close', () => resolve(undefined)));
  const lines = printable(question).split('\n');
  const prompt = lines.pop() ?? '';
  for (const line of lines) process.stderr.write(`${line}\n`);
  const answer = await Promise.race([terminal.question(prompt).catch(() => undefined), closed]);
  terminal.close();
  return answer?.trim();
}

const AT_THE_TERMINAL: Person = {
  via: 'terminal',
  confirm: async (title, body) => /^y(es)?$/i.test((await ask(`${body}\n\n${title} [y/N] `)) ?? ''),
  async choose(title, options, pages = [title]) {
    const list = options.map((option, index) => `  ${index + 1}. ${option}\n`).join('');
    for (let page = 0; ; ) {
      const keys = pages.length > 1 ? `Page ${page + 1} of ${pages.length}: f next file, b back, a all.\n` : '';
      const answer = await ask(`${page < 0 ? title : pages[page]}\n\n${list}\n${page < 0 ? '' : keys}Your choice: `);
      const turned =
        pages.length > 1 ? { f: (page + 1) % pages.length, b: Math.max(0, page - 1), a: -1 }[answer ?? ''] : undefined;
      if (typeof turned !== 'number') return options[/^y(es)?$/i.test(answer ?? '') ? 0 : Number(answer) - 1];
      page = turned;
    }
  },
  write: (title) => ask(`${title} `),
};

export function terminalHost(ws: Workspace, agrees: boolean): Host {
  const interrupted = new AbortController();
  let isListening = false;
  let shown = 0;
  const erase = (): string => (shown > 0 ? `\x1b[${shown}F\x1b[J` : '');
  return {
    ws,
    person: agrees ? AGREEING : process.stdin.isTTY ? AT_THE_TERMINAL : undefined,
    // Ctrl-C does not reach commands, which run in their own process group. It is caught once work asks for the signal.
    get signal() {
      if (!isListening) for (const name of ['SIGINT', 'SIGTERM']) process.once(name, () => interrupted.abort());
      isListening = true;
      return interrupted.signal;
    },
    progress: (lines) => {
      if (!process.stderr.isTTY) return;
      process.stderr.write(
        erase() + lines.map((line) => `${printable(line).slice(0, (process.stderr.columns || 80) - 2)}\n`).join(''),
      );
      shown = lines.length;
    },
  };
}
