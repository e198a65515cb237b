// Tests that live inside a source file. Another language is one more parser.
import type { InlineParser } from './rails-inline-parser.ts';

/** Each parser loads only when a file of its language changes. */
const PARSERS: Readonly<Record<string, () => Promise<{ parser: InlineParser }>>> = {
  '.rs': () => import('./rust.ts'),
};

const loaderFor = (path: string) => PARSERS[path.slice(path.lastIndexOf('.'))];

export const mayHoldInlineTests = (path: string): boolean => loaderFor(path) !== undefined;

export const inlineParserFor = async (path: string): Promise<InlineParser | undefined> =>
  (await loaderFor(path)?.())?.parser;
