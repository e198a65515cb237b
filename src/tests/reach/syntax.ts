// Source code as a syntax tree, through tree-sitter. Its grammars name most nodes alike, so one walk serves them all.

import { createRequire } from 'node:module';
import { extname } from 'node:path';
import type * as TreeSitter from '@vscode/tree-sitter-wasm';

export type SyntaxNode = TreeSitter.Node;

const EXTENSIONS = {
  javascript: '.js .mjs .cjs .jsx',
  typescript: '.ts .mts .cts',
  tsx: '.tsx',
  python: '.py',
  go: '.go',
  rust: '.rs',
  java: '.java',
  ruby: '.rb',
  php: '.php',
  'c-sharp': '.cs',
  cpp: '.c .cc .cpp .cxx .h .hpp',
} as const;

type Grammar = keyof typeof EXTENSIONS;
export type SourceLanguage = Exclude<Grammar, 'typescript' | 'tsx'>;

const grammarOf = (path: string): Grammar | undefined =>
  (Object.keys(EXTENSIONS) as Grammar[]).find((name) => EXTENSIONS[name].split(' ').includes(extname(path)));

/** TypeScript counts as JavaScript, since only what runs matters here. */
export function languageOf(path: string): SourceLanguage | undefined {
  const grammar = grammarOf(path);
  return grammar === 'typescript' || grammar === 'tsx' ? 'javascript' : grammar;
}

const parsers = new Map<Grammar, Promise<TreeSitter.Parser>>();
let started: Promise<void> | undefined;

async function loadParser(grammar: Grammar): Promise<TreeSitter.Parser> {
  const require = createRequire(import.meta.url);
  const { Parser, Language }: typeof TreeSitter = require('@vscode/tree-sitter-wasm');
  started ??= Parser.init();
  await started;
  const language = await Language.load(require.resolve(`@vscode/tree-sitter-wasm/wasm/tree-sitter-${grammar}.wasm`));
  return new Parser().setLanguage(language);
}

/** Undefined for a language with no grammar. The nodes are freed when `read` returns. */
export async function withSyntax<T>(path: string, text: string, read: (root: SyntaxNode) => T): Promise<T | undefined> {
  const grammar = grammarOf(path);
  if (!grammar) return undefined;
  const parser = parsers.get(grammar) ?? loadParser(grammar);
  parsers.set(grammar, parser);
  const tree = (await parser).parse(text);
  try {
    return tree ? read(tree.rootNode) : undefined;
  } finally {
    tree?.delete();
  }
}

export const childrenOf = (node: SyntaxNode): SyntaxNode[] => node.children.filter((child) => child !== null);

export const lineOf = (node: SyntaxNode): number => node.startPosition.row + 1;

export const isField = (node: SyntaxNode, field: string): boolean =>
  node.parent?.childForFieldName(field)?.id === node.id;

/** A Python docstring, or a directive such as 'use strict'. */
const isLoneString = (node: SyntaxNode): boolean =>
  node.type === 'expression_statement' && node.namedChildCount === 1 && node.firstNamedChild?.type === 'string';

export const isComment = (node: SyntaxNode): boolean =>
  /comment$|^hash_bang_line$/.test(node.type) || isLoneString(node);

const TYPE =
  /^(type|type_(annotation|parameters?|arguments|predicate_annotation|declaration|alias_\w+)|(interface|ambient)_declaration|\w+_signature|\w+_modifier(?<!(if|unless|while|until|rescue)_modifier)|implements_clause)$/;
const IMPORT = /^((future_)?import_(from_)?(statement|declaration)|use_declaration|package_clause|export_clause)$/;

/** Comments, types, imports and Rust's inline tests: there is nothing in them for a test to run. */
export function isInert(node: SyntaxNode): boolean {
  const { type } = node;
  if (!node.isNamed) return false;
  if (isComment(node) || TYPE.test(type) || IMPORT.test(type)) return true;
  if (type === 'export_statement')
    return (
      node.childForFieldName('source') !== null || childrenOf(node).some((child) => !isComment(child) && isInert(child))
    );
  if (type === 'if_statement') return /^(\w+\.)?TYPE_CHECKING$/.test(node.childForFieldName('condition')?.text ?? '');
  if (type === 'decorated_definition') return /^@(\w+\.)?(overload|abstractmethod)\b/.test(node.text);
  if (/^(as|satisfies)_expression$/.test(node.parent?.type ?? '')) return node.previousSibling !== null;
  if (type === 'expression_statement') return node.text === '...';
  return (
    /^(mod|function)_item$/.test(type) && /^#\[(cfg\(test\)|(\w+::)?test\b)/.test(node.previousSibling?.text ?? '')
  );
}

/** Punctuation belongs to whatever is around it, and formatters add and remove it. */
export const isPunctuation = (node: SyntaxNode): boolean =>
  /^([()[\]{},;:'"`]|as|satisfies|string_(start|end))$/.test(node.type) || node.text.trim() === '';

export interface Splice {
  readonly start: number;
  readonly end: number;
  readonly text: string;
}

/** The splices must not overlap. Those at one place keep their order. */
export function spliced(text: string, splices: readonly Splice[]): string {
  let [result, done] = ['', 0];
  for (const splice of splices.toSorted((a, b) => a.start - b.start)) {
    result += text.slice(done, splice.start) + splice.text;
    done = splice.end;
  }
  return result + text.slice(done);
}
