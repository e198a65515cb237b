// The tools of a child. What they return goes to a provider, so they reach only the files that git shows.

import { realpathSync } from 'node:fs';
import { braceExpand, Minimatch } from 'minimatch';
import {
  ADLC,
  AdlcError,
  at,
  catching,
  childOf,
  clip,
  grepVisible,
  isBinary,
  isCredentialsName,
  isSystemError,
  type JsonObject,
  listVisible,
  lstat,
  MAX_TEXT_BYTES,
  MIB,
  type Repo,
  readRange,
  repoPath,
  screen,
} from '../repo/index.ts';

const MAX_ANSWER_CHARS = 50_000;
const MAX_LINE_CHARS = 2000;
const MAX_MATCH_CHARS = 500;

/** The host checks the arguments against `parameters` before it calls `run`. */
interface Arguments {
  readonly path?: string;
  readonly pattern?: string;
  readonly glob?: string;
  readonly offset?: number;
  readonly limit?: number;
  readonly context?: number;
  readonly literal?: boolean;
  readonly ignoreCase?: boolean;
}

export interface ReadingTool {
  readonly name: string;
  readonly description: string;
  readonly parameters: JsonObject;
  run(repo: Repo, args: Arguments, signal?: AbortSignal): Promise<string>;
}

/** The path with its symlinks resolved, and the files at or below it. Undefined if git shows none there. */
async function locate(repo: Repo, given: string): Promise<{ path: string; files: string[] } | undefined> {
  const real = catching(isSystemError, () => realpathSync.native(at(repo, given)));
  const path = real && repoPath(realpathSync.native(repo.root), real);
  if (path === undefined) return undefined;
  const files = await listVisible(repo, path);
  return files.length > 0 ? { path, files } : undefined;
}

/** One message for every refusal, so that it does not tell what exists. */
async function requirePath(repo: Repo, given = ''): Promise<{ path: string; files: string[] }> {
  const found = await locate(repo, given);
  if (found) return found;
  throw new AdlcError(`${JSON.stringify(given)} does not exist, is ignored by git, or is outside the repository.`);
}

const WITHHELD = '[redacted secret: credentials] This file is named like one of credentials, so it is not shown.';

function readFile(repo: Repo, path: string): string | undefined {
  if (isCredentialsName(path)) return WITHHELD;
  const stats = lstat(at(repo, path));
  if (!stats?.isFile() || stats.size > MAX_TEXT_BYTES) return undefined;
  const bytes = readRange(at(repo, path), 0, stats.size);
  return isBinary(bytes) ? undefined : screen(new TextDecoder().decode(bytes), path);
}

/** Undefined for anything that a child may not read. */
export async function readVisible(repo: Repo, given: string): Promise<string | undefined> {
  const found = await locate(repo, given);
  return found && readFile(repo, found.path);
}

/** As many lines as fit, and then what `more` says about the rest. */
function firstLines(lines: readonly string[], limit: number, more: (shown: number) => string): string {
  let room = MAX_ANSWER_CHARS;
  const shown = lines.slice(0, limit).filter((line) => {
    room -= line.length + 1;
    return room >= 0;
  });
  return [...shown, ...(shown.length < lines.length ? [`[${more(shown.length)}]`] : [])].join('\n');
}

const narrower = (): string => 'There are more. Narrow the search.';

/** git's pathspecs for a glob below a folder. The glob may match at any depth. */
const pathspecsOf = (folder: string, glob: string): string[] =>
  braceExpand(glob.replace(/^\.?\//, ''), { braceExpandMax: 64 }).map(
    (each) => `:(glob)${childOf(folder.replace(/[*?[\\]/g, '\\$&'), `**/${each}`)}`,
  );

const parameters = (properties: JsonObject, ...required: string[]): JsonObject => ({
  type: 'object',
  properties,
  required,
});
const PATH = { type: 'string', description: 'From the root of the repository.' };
const COUNT = { type: 'integer', minimum: 1 };

export const READING_TOOLS: readonly ReadingTool[] = [
  {
    name: 'read',
    description: 'Read a text file, with line numbers. `offset` is the first line, and `limit` the number of lines.',
    parameters: parameters({ path: PATH, offset: COUNT, limit: COUNT }, 'path'),
    async run(repo, { path, offset = 1, limit = 2000 }) {
      const text = readFile(repo, (await requirePath(repo, path)).path);
      if (text === undefined)
        throw new AdlcError(`${JSON.stringify(path)} is not a text file of at most ${MAX_TEXT_BYTES / MIB} MiB.`);
      const lines = text === '' ? [] : text.replace(/\r?\n$/, '').split(/\r?\n/);
      const numbered = lines
        .slice(offset - 1, offset + limit)
        .map((line, index) => `${offset + index} ${clip(line, MAX_LINE_CHARS)}`);
      const more = (shown: number): string => `The file has ${lines.length} lines. Go on at offset ${offset + shown}.`;
      return firstLines(numbered, limit, more) || `The file has ${lines.length} lines.`;
    },
  },
  {
    name: 'grep',
    description: 'Search the files for a Perl-style regular expression, or with `literal` for plain text.',
    parameters: parameters(
      {
        pattern: { type: 'string' },
        path: PATH,
        glob: { type: 'string', description: 'Only files that match, such as "*.ts".' },
        ignoreCase: { type: 'boolean' },
        literal: { type: 'boolean' },
        context: { type: 'integer', minimum: 0 },
        limit: COUNT,
      },
      'pattern',
    ),
    async run(repo, args, signal) {
      const { pattern = '', glob, literal = false, ignoreCase = false, context = 0, limit = 200 } = args;
      const { path, files } = await requirePath(repo, args.path);
      const pathspecs = glob && files[0] !== path ? pathspecsOf(path, glob) : [`:(literal)${path || '.'}`];
      // The record quotes the code and its tests, which would crowd out the matches that matter.
      if (path === '') pathspecs.push(`:(exclude)${ADLC}`);
      pathspecs.push(...files.filter(isCredentialsName).map((file) => `:(exclude,literal)${file}`));
      const output = await grepVisible(repo, { pattern, literal, ignoreCase, context, pathspecs }, 8 * MIB, signal);
      const lines = screen(output)
        .split(/\r?\n/)
        .flatMap((line) => clip(line, MAX_MATCH_CHARS) || []);
      return firstLines(lines, limit, narrower) || 'Nothing matches.';
    },
  },
  {
    name: 'find',
    description: 'List the files that match a glob, such as "*.ts" or "src/**/*.test.js".',
    parameters: parameters({ pattern: { type: 'string' }, path: PATH, limit: COUNT }, 'pattern'),
    async run(repo, { pattern = '', path, limit = 1000 }) {
      const folder = await requirePath(repo, path);
      const glob = new Minimatch(`**/${pattern.replace(/^\.?\//, '')}`, { dot: true, platform: 'linux' });
      const files = folder.files.filter((file) => glob.match(file) && lstat(at(repo, file)));
      return firstLines(files, limit, narrower) || 'Nothing matches.';
    },
  },
  {
    name: 'ls',
    description: 'List a folder. The names of folders end in "/".',
    parameters: parameters({ path: PATH, limit: COUNT }),
    async run(repo, { path: given, limit = 1000 }) {
      const { path, files } = await requirePath(repo, given);
      const names = new Set(files.map((file) => file.slice(childOf(path, '').length).replace(/\/.*/s, '/') || file));
      const present = [...names].filter((name) => name === path || lstat(at(repo, childOf(path, name))));
      return firstLines(present, limit, narrower) || 'The folder is empty.';
    },
  },
];
