// The requests in a Markdown file: the open items of its lists, or its headings with their text.

import type { MarkedToken, Tokens } from 'marked';
import { AdlcError, clip, joinBlocks, MIB, oneLine, readTokens } from '../repo/index.ts';
import type { OutsideRequest } from './store-changes.ts';

const MAX_REQUESTS = 1000;
const MAX_TITLE_CHARS = 120;

const FRONT_MATTER = /^---\r?\n[\w-]+:.*?\n---\r?\n/s;
/** A box on a line with no bullet. */
const BARE_BOX = /^(?=\[[ xX]?\] |[☐☑☒] )/gm;
const BOX = /^(\[\s*[xX✓✔~/-]?\s*\](?![([])|[☐☑☒✅✔✓]\uFE0F?)\s*/u;
const CLOSED = /^(\[\s*[xX✓✔~-]\s*\](?![([])|[☑☒✅✔✓]|~~.*~~\W{0,5}$|(?!\[ \]).*[([](done|completed)[)\]]\W{0,5}$)/iu;

const headingOf = (words: string): RegExp => new RegExp(`^\\P{L}*((${words})\\P{L}*)+$`, 'iu');
/** Headings over finished work, over a number of requests, and over a part of one request. */
const FINISHED = headingOf(
  '(recently |already )?(done|completed?|finished|closed|fixed|shipped|released|archived?|won.?t (do|fix)|cancell?ed)( (tasks|items|features|issues|work))?',
);
const GROUP = headingOf(
  'to.?dos?|backlog|tasks|tickets|issues|bugs|fixes|features|ideas|chores|roadmap|open|known|list|now|next|later|soon|tonight|in progress|high|medium|low|priority',
);
const NUMBERED = /^(#\d+|\d+[.):]|[A-Z]+-\d+)\W/;
const PART =
  /^\P{L}*(describe |description|summary|details|context|background|motivation|problem(\P{L}*$|\W*:)|(proposed )?solution|steps|(how )?to reproduce|reproduc|expected|actual|environment|acceptance|criteria|done when|definition of done|checklist)/iu;

interface Section {
  readonly heading?: Tokens.Heading;
  /** What stands before its first subheading. */
  readonly blocks: MarkedToken[];
  readonly children: Section[];
}

interface Found {
  readonly title: string;
  readonly body: string;
  readonly isOpen: boolean;
}

function outline(tokens: readonly MarkedToken[]): Section {
  const root: Section = { blocks: [], children: [] };
  let open: Section[] = [];
  for (const token of tokens) {
    if (token.type === 'heading') {
      const section = { heading: token, blocks: [], children: [] };
      open = open.filter(({ heading }) => (heading?.depth ?? 0) < token.depth);
      (open.at(-1) ?? root).children.push(section);
      open.push(section);
    } else (open.at(-1) ?? root).blocks.push(token);
  }
  return root;
}

const sourceOf = ({ blocks, children }: Section): string =>
  [...blocks.map(({ raw }) => raw), ...children.map((child) => child.heading?.raw + sourceOf(child))].join('');

const itemsIn = (blocks: readonly { type: string }[]): Tokens.ListItem[] =>
  blocks.flatMap((block) => (block.type === 'list' ? (block as Tokens.List).items : []));
/** The parser takes the usual boxes out of an item's text. */
const textOf = ({ task, checked, text }: Tokens.ListItem): string => (task ? `[${checked ? 'x' : ' '}] ${text}` : text);
const hasBox = (item: Tokens.ListItem): boolean => BOX.test(textOf(item));

/** The title is the first line, or its bold beginning. Words that it has no room for stay in the body. */
function found(line: string, rest: string): Found {
  const text = line.replace(BOX, '').trim();
  const [, , bold, after = ''] = /^(\*\*|__)(.+?)\1(?:$|\s*[:.—–]\s*|\s+-\s+|(?<=[:.]..)\s+)(.*)/.exec(text) ?? [];
  const whole = (bold ?? text).replace(/:$/, '');
  const title = clip(oneLine(whole.replace(/\[([^[\]]+)\]\([^()]*\)/g, '$1'), MIB), MAX_TITLE_CHARS);
  const lead = title === oneLine(whole, MIB) ? after : text;
  return { title, body: joinBlocks(lead, rest.replace(/^\s*\n/, '').trimEnd()), isOpen: !CLOSED.test(line) };
}

/** `under` are the labels above the item, without which "Add tests" would say too little. */
function readItem(item: Tokens.ListItem, under: readonly string[]): Found[] {
  // A sentence that was wrapped goes on in lower case.
  const [line = ''] = /^.*(\n *(?!https?:)\p{Ll}.*)*/u.exec(textOf(item)) ?? [];
  const own = found(line.replace(/ ?\n */g, ' '), textOf(item).slice(line.length));
  const nested = itemsIn(item.tokens);
  const isLabel = !hasBox(item) && item.tokens.filter(({ type }) => type !== 'list' && type !== 'space').length === 1;
  if (nested.some(hasBox) && (isLabel || !own.isOpen))
    return FINISHED.test(own.title) ? [] : nested.flatMap((each) => readItem(each, [...under, own.title]));
  const labels = under.filter((label) => !GROUP.test(label));
  return [{ ...own, body: joinBlocks(own.body, labels.length > 0 && `Listed under: ${labels.join(' > ')}`) }];
}

/** Whether a heading stands over one request, and not over a list of them. `isTitle`: it heads the whole file. */
function isOneRequest({ heading, blocks, children }: Section, isTitle: boolean, by?: ReadBy): boolean {
  if (!heading || by === 'items') return false;
  const items = by === 'headings' && !isTitle ? [] : itemsIn(blocks);
  const prose = blocks.filter(({ type }) => !['space', 'hr', 'html', 'def', ...(by ? [] : ['list'])].includes(type));
  if (GROUP.test(heading.text) && (!by || children.length > 0)) return false;
  if (children.some((child) => PART.test(child.heading?.text ?? '')) || BOX.test(heading.text)) return true;
  if (children.length > 0) return !isTitle && prose.length > 0 && !items.some(hasBox);
  if (items.length === 0 || by) return true;
  const lines = [...prose.flatMap(({ raw }) => raw.split('\n')), ...items.map(({ text }) => text)];
  const hasParts = lines.some((line) => PART.test(line) && /^[^:\n]{0,25}:/.test(line));
  return hasParts || NUMBERED.test(heading.text) || (prose.length > 0 && !isTitle && !items.some(hasBox));
}

function readSection(section: Section, under: readonly string[], isTitle: boolean, by?: ReadBy): Found[] {
  const { heading, blocks, children } = section;
  const name = heading?.text ?? '';
  if (FINISHED.test(name)) return [{ title: name, body: '', isOpen: false }];
  if (CLOSED.test(name) || isOneRequest(section, isTitle, by)) {
    const [request, boxes] = [found(name, sourceOf(section)), itemsIn(blocks).filter(hasBox)];
    // Boxes beside prose may be those of an issue's form, such as "I have searched for duplicates".
    const isList = children.length === 0 && blocks.every(({ type }) => type === 'list' || type === 'space');
    const isTicked = isList && boxes.length > 0 && boxes.every((item) => CLOSED.test(textOf(item)));
    return [{ ...request, isOpen: request.isOpen && !isTicked }];
  }
  const labels = heading && !isTitle ? [...under, found(name, '').title] : under;
  return [
    ...(by === 'headings' ? [] : itemsIn(blocks).flatMap((item) => readItem(item, labels))),
    ...children.flatMap((child) => readSection(child, labels, !heading && children.length === 1, by)),
  ];
}

type ReadBy = 'items' | 'headings';

/** `file` names the file in each request's source. Without `by`, each section is read as it looks. */
export function readRequests(text: string, file: string, by?: ReadBy): OutsideRequest[] {
  if (text.length > MIB) throw new AdlcError(`${file} is larger than 1 MiB, which is too much for a list of requests.`);
  const tokens = readTokens(text.replace(FRONT_MATTER, '').replace(BARE_BOX, '- '));
  const all = readSection(outline(tokens), [], false, by).filter(({ title }) => title !== '');
  if (all.length === 0)
    throw new AdlcError(`${file} has no requests. Write each as an item of a list ("- [ ] …"), or under a heading.`);
  const seen = new Map<string, number>();
  // Closed ones are counted too, so that ticking one off does not rename another with the same title.
  const requests = all.flatMap(({ title, body, isOpen }) => {
    const anchor = title.toLowerCase().normalize('NFC').replace(/\.$/, '').replaceAll(' ', '-');
    const count = (seen.get(anchor) ?? 0) + 1;
    seen.set(anchor, count);
    return isOpen ? { title, body, source: `${file}#${anchor}${count > 1 ? `#${count}` : ''}` } : [];
  });
  if (requests.length > MAX_REQUESTS)
    throw new AdlcError(`${file} has ${requests.length} open requests. The limit is ${MAX_REQUESTS}.`);
  return requests;
}
