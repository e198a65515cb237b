export type LineKind = 'text' | 'fence' | 'code';

/** Tells prose from fenced code, line by line. A fence that never closes runs to the end, or counts as prose. */
export function classifyLines(lines: readonly string[], unclosed: 'code' | 'text'): LineKind[] {
  const kinds: LineKind[] = [];
  let open: { run: string; at: number } | undefined;
  for (const [index, line] of lines.entries()) {
    const [, run = '', rest = ''] = /^ {0,3}(`{3,}|~{3,})(.*)$/.exec(line) ?? [];
    const closes = open && run[0] === open.run[0] && run.length >= open.run.length && rest.trim() === '';
    const opens = !open && run !== '' && !(run[0] === '`' && rest.includes('`'));
    kinds.push(opens || closes ? 'fence' : open ? 'code' : 'text');
    if (opens) open = { run, at: index };
    else if (closes) open = undefined;
  }
  return open && unclosed === 'text' ? kinds.fill('text', open.at) : kinds;
}
