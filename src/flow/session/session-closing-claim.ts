// The line by which the model says that it is done, or that it cannot go on.
import { classifyLines } from '../../repo/markdown.ts';
import { splitLines } from '../../repo/text.ts';

/** How much may follow the marker's paragraph: a closing remark, and not more of the work. */
const MAX_REMARK_CHARS = 500;
/** The marker opens a line or a sentence, and is no part of a longer sentence. */
const MARKER = /(?:^|[.!?]\s)([\s*_`#-]{0,20})TICKET-(?:BLOCKED[*_`]*:(.*)|DONE[*_`]*(?:\W*$|\s*[.!:—–]|\s-\s))/;

export function closingClaim(reply: string): { blocked: string } | 'done' | undefined {
  // A model may fence the last line, since it was asked for exact words.
  const lines = splitLines(reply.trimEnd().replace(/```\w*\r?\n(TICKET-.*)\r?\n```$/, '$1'));
  const kinds = classifyLines(lines, 'text');
  const index = lines.findLastIndex((line, at) => kinds[at] === 'text' && !/^\s*>/.test(line) && MARKER.test(line));
  const line = lines[index] ?? '';
  const match = MARKER.exec(line);
  if (!match) return undefined;
  const [whole, lead = '', reason] = match;
  const below = ['', ...lines.slice(index + 1)].join('\n');
  const paragraph = reason === undefined ? '' : (below.split(/\n\s*\n/, 1)[0] ?? '');
  const remark = (line.slice(match.index + whole.length) + below.slice(paragraph.length)).trim();
  // Where the reply goes on, a marker in backticks, in a list or after a colon is being talked about.
  const isIntroduced = match.index === 0 && lines.slice(0, index).join('').trimEnd().endsWith(':');
  if (remark !== '' && (/[`-]/.test(lead) || isIntroduced || remark.length > MAX_REMARK_CHARS)) return undefined;
  return reason === undefined ? 'done' : { blocked: (reason + paragraph).replace(/^[\s*_]+|[*_]+$/g, '') };
}
