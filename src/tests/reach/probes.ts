// Which changed lines run. In a scratch copy, each changed statement gets a probe: a call that leaves a file behind.
// Unlike a runner's own coverage, that needs no source map, and cannot disturb the run that the gate judges.

import { type ChangedFile, walkChanged } from './changed-code.ts';
import {
  childrenOf,
  isField,
  isInert,
  isPunctuation,
  languageOf,
  lineOf,
  type SourceLanguage,
  type Splice,
  type SyntaxNode,
  spliced,
} from './syntax.ts';

export interface Probed {
  /** The changed lines of each probe, by its number. Probe 0 fires when the file is loaded. */
  readonly lines: readonly ReadonlySet<number>[];
  /** The source with its probes. Each makes the file `<prefix><number>`, and `name` is free for their function. */
  source(name: string, prefix: string): string;
}

/** What goes before and after a node. */
type Wrapping = (call: string) => readonly [string, string];

interface Dialect {
  /** Undefined where the node gets no probe of its own. Null where nobody expects a test to run it. */
  wrapping(node: SyntaxNode, text: string): Wrapping | undefined | null;
  /** What goes before the file's first statement, and at its end. `prefix` is a string literal. */
  prelude(name: string, prefix: string, count: number): readonly [string, string];
}

const BODIES = /^(if|for|for_in|while|do)_statement$/;

const javascript: Dialect = {
  wrapping(node) {
    const holder = node.parent?.type ?? '';
    if (holder === 'arrow_function' && isField(node, 'body') && node.type !== 'statement_block')
      return (call) => [`(${call}, `, ')'];
    // TypeScript wants an overload next to its function, and in older versions `super()` first.
    if (!/(?<!function|class|enum)_(statement|declaration)$/.test(node.type) || /^super\(/.test(node.text)) return;
    if (/^(statement_block|switch_case|switch_default)$/.test(holder)) return (call) => [`;${call};`, ''];
    const isBody =
      holder === 'else_clause' || (BODIES.test(holder) && (isField(node, 'body') || isField(node, 'consequence')));
    return isBody ? (call) => [`{${call};`, '}'] : undefined;
  },
  // This must pass a type check too, and load as a module of either kind.
  prelude: (name, prefix) => [
    `;${name}(0);`,
    `
function ${name}(n = 0) {
  if (Object(${name})[n]) return;
  Object(${name})[n] = true;
  const fs = Object(globalThis).process.getBuiltinModule('fs');
  fs.closeSync(fs.openSync(${prefix} + n, 'w'));
}
`,
  ],
};

const python: Dialect = {
  wrapping(node, text) {
    if (/^(if __name__ ==|raise NotImplementedError\b)/.test(node.text)) return null;
    if (/^[^\n]*# *pragma: *no *cover/.test(text.slice(node.startIndex, node.startIndex + 300))) return null;
    if (node.parent?.type !== 'block' || !/_(statement|definition)$/.test(node.type)) return undefined;
    const before = text.slice(text.lastIndexOf('\n', node.startIndex) + 1, node.startIndex);
    return (call) => [before.trim() === '' ? `${call}\n${before}` : `${call}; `, ''];
  },
  // The functions are bound now, since a test may mock them later.
  prelude: (name, prefix) => [
    `def ${name}(n, seen=set(), open=__import__("os").open, close=__import__("os").close, flag=__import__("os").O_CREAT):
    if n not in seen:
        seen.add(n)
        close(open(${prefix} + "%d" % n, flag))
${name}(0)
`,
    '',
  ],
};

/** Go spells out what other languages do unseen: handing an error on to the caller. */
const passesErrorOn = (node: SyntaxNode): boolean =>
  node.type === 'block' &&
  /^\{\s*return\b[^\n]*\s*\}$/.test(node.text) &&
  /^\w*[eE]rr\w* != nil$/.test(node.parent?.childForFieldName('condition')?.text ?? '');

const go: Dialect = {
  wrapping: (node) =>
    passesErrorOn(node)
      ? null
      : node.parent?.type === 'statement_list' && node.isNamed
        ? (call) => [`${call};`, '']
        : undefined,
  prelude: (name, prefix, count) => [
    `; import (${name}os "os"; ${name}sync "sync"; ${name}strconv "strconv")`,
    `
var ${name}once [${count}]${name}sync.Once
func ${name}(n int) { ${name}once[n].Do(func() { ${name}os.Mkdir(${prefix}+${name}strconv.Itoa(n), 0700) }) }
func init() { ${name}(0) }
`,
  ],
};

const DIALECTS: Partial<Record<SourceLanguage, Dialect>> = { javascript, python, go };

/** After the imports and directives that must come first, but in Go before its imports. */
function startOf(root: SyntaxNode): number {
  const nodes = childrenOf(root);
  const goPackage = nodes.find(({ type }) => type === 'package_clause');
  return goPackage?.endIndex ?? nodes.find((node) => !isInert(node))?.startIndex ?? root.endIndex;
}

/** Undefined for a language that has no probes. */
export function probesOf({ path, text, lines: changed }: ChangedFile, root: SyntaxNode): Probed | undefined {
  const language = languageOf(path);
  const dialect = language && DIALECTS[language];
  if (!dialect) return undefined;
  const lines = [new Set<number>()];
  const sites: { start: number; end: number; wrapping: Wrapping }[] = [];
  walkChanged(root, changed, 0, (node, outer) => {
    const wrapping = node.isNamed ? dialect.wrapping(node, text) : undefined;
    if (wrapping === null) return undefined;
    if (wrapping) sites.push({ start: node.startIndex, end: node.endIndex, wrapping });
    const probe = wrapping ? lines.push(new Set()) - 1 : outer;
    if (node.childCount === 0 && !isPunctuation(node))
      for (let line = lineOf(node); line <= node.endPosition.row + 1; line++)
        if (changed.has(line)) lines[probe]?.add(line);
    return probe;
  });
  const start = startOf(root);
  const insert = (at: number, words: string): Splice => ({ start: at, end: at, text: words });
  return {
    lines,
    source(name, prefix) {
      const [head, tail] = dialect.prelude(name, JSON.stringify(prefix), lines.length);
      const wrapped = sites.map((site, index) => ({ ...site, words: site.wrapping(`${name}(${index + 1})`) }));
      // Where several meet, the inner ones close first, and the outer ones open first.
      const closings = wrapped.map(({ end, words }) => insert(end, words[1])).reverse();
      const openings = wrapped.map((site) => insert(site.start, site.words[0]));
      return spliced(text, [...closings, insert(start, head), ...openings]) + tail;
    },
  };
}
