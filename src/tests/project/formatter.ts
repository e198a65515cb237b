// Finds a project's formatters, and makes the commands that format given files. None of them downloads anything.

import { posix } from 'node:path';
import {
  at,
  childOf,
  type Formatters,
  Globs,
  isInstalled,
  isText,
  isWithin,
  loadSettings,
  lstat,
  shellQuote,
  type Workspace,
} from '../../repo/index.ts';
import { type Folder, foldersWith, listFiles, PYTHON_MANIFESTS, pathWord } from './project.ts';

/** A test may depend on every byte of these. */
const TEST_DATA = /(^|\/)(testdata|(__)?(fixtures?|snapshots?)(__)?)\/|\.snap$/;
const PYTHON_TOOL_FILES = ['pyproject.toml', '.pre-commit-config.yaml', 'Makefile', 'justfile', 'tox.ini'];
/** Keeps a command far below the system's limit on its length. */
const FILES_PER_COMMAND = 100;

interface Formatter {
  /** As run from the root. */
  readonly command: string;
  /** A folder needs no entry of its own where the one above it has the same key. */
  readonly key: string;
}

interface Language {
  readonly manifests: readonly string[];
  readonly files: string;
  formatter(folder: Folder): Formatter | undefined;
}

function javascriptFormatter(folder: Folder): Formatter | undefined {
  const names = folder.names();
  const manifest = (key: string): unknown => folder.value('package.json', key);
  const scripts = JSON.stringify([manifest('scripts'), manifest('lint-staged')]);
  const isConfigured = (file: RegExp): boolean => names.some((name) => file.test(name));
  const isBiomeOff = /"formatter"\s*:\s*\{[^{}]*"enabled"\s*:\s*false/.test(folder.text('biome.json', 'biome.jsonc'));
  const use = (program: string, flags: string, ownRules: boolean): Formatter | undefined => {
    const path = `node_modules/.bin/${program}`;
    const isDeclared = folder
      .upwards()
      .some((place) => new RegExp(`["/]${program}"\\s*:\\s*"[^"]*\\d`).test(place.text('package.json')));
    const start = folder.nearest('.pnp.cjs') ? `yarn run ${program}` : (folder.nearest(path) ?? (isDeclared && path));
    return start
      ? { command: folder.enter(`${start} ${flags}`), key: program + (ownRules ? folder.path : '') }
      : undefined;
  };
  if (isConfigured(/^biome\.jsonc?$/) && !isBiomeOff)
    return use('biome', 'format --write --no-errors-on-unmatched', true);
  if (isConfigured(/^\.oxfmtrc/) || /\boxfmt\b/.test(scripts))
    return use('oxfmt', '--no-error-on-unmatched-pattern', true);
  // Prettier finds each file's options by itself, but reads its ignore list only where it starts.
  if (isConfigured(/^(\.prettierrc|prettier\.config\.)/) || manifest('prettier') || /\bprettier\b/.test(scripts))
    return use('prettier', '--write --ignore-unknown', folder.has('.prettierignore'));
  return undefined;
}

/** For files named to it, black honours `force-exclude` alone, so the other two lists are passed as that. */
function blackFlags(folder: Folder): string {
  const lists = ['exclude', 'extend-exclude', 'force-exclude']
    .map((key) => folder.value('pyproject.toml', 'tool', 'black', key))
    .filter(isText)
    .map((list) => list.replace(/^\s*\(\?x\)/, '\n'))
    .map((list) => (list.includes('\n') ? `${list}\n` : list));
  return lists.length > 0 ? `-q --force-exclude=${shellQuote(lists.join('|'))}` : '-q';
}

function pythonFormatter(folder: Folder): Formatter | undefined {
  const filesIn = (place: string): string[] => folder.names(place).map((name) => `${place}/${name}`);
  const usage = folder.text(...PYTHON_TOOL_FILES, ...filesIn('scripts'), ...filesIn('.github/workflows'));
  const use = (program: string, flags: string): Formatter | undefined => {
    const isPoetrys = folder.has('poetry.lock') && folder.text('poetry.lock').includes(`name = "${program}"`);
    const start =
      folder.inVirtualEnv(program) ??
      (isPoetrys ? `poetry run ${program}` : isInstalled(program, folder.ws.root, folder.ws.env.PATH) && program);
    return start ? { command: folder.enter(`${start} ${flags}`), key: `${start} ${flags}` } : undefined;
  };
  // Many projects lint with ruff and format with black, or with nothing.
  if (/\bruff[ .-]format\b/.test(usage) || /^\[format\]/m.test(folder.text('ruff.toml', '.ruff.toml')))
    return use('ruff', 'format --force-exclude --no-cache');
  return /\[tool\.black\]|id: black\b|psf\/black|\bblack (--check|\.)/.test(usage)
    ? use('black', blackFlags(folder))
    : undefined;
}

function rustFormatter(folder: Folder): Formatter | undefined {
  if (!folder.has('Cargo.toml')) return undefined;
  const own = folder.value('Cargo.toml', 'package', 'edition');
  const shared = folder.upwards().map((place) => place.value('Cargo.toml', 'workspace', 'package', 'edition'));
  const isOldest = own === undefined && folder.value('Cargo.toml', 'package');
  const edition = (isOldest ? undefined : [own, ...shared].find(isText)) ?? '2015';
  // Left to itself, rustfmt also rewrites every module that the file declares.
  const command = `rustfmt --edition ${shellQuote(edition)} --config skip_children=true`;
  return { command, key: command };
}

const GOFMT: Formatter = { command: 'gofmt -w', key: 'gofmt' };
const LANGUAGES: readonly Language[] = [
  { manifests: ['package.json'], files: '*.{js,jsx,mjs,cjs,ts,tsx,mts,cts,json}', formatter: javascriptFormatter },
  { manifests: PYTHON_MANIFESTS, files: '*.py', formatter: pythonFormatter },
  { manifests: ['go.mod'], files: '*.go', formatter: (folder) => (folder.has('go.mod') ? GOFMT : undefined) },
  { manifests: ['Cargo.toml'], files: '*.rs', formatter: rustFormatter },
];

/** In the form of the setting `format`. */
export function findFormatters(ws: Workspace): Formatters {
  const paths = listFiles(ws);
  return Object.fromEntries(
    LANGUAGES.flatMap(({ manifests, files, formatter }) => {
      const found: (Formatter & { path: string })[] = [];
      for (const folder of foldersWith(ws, paths, manifests)) {
        const own = formatter(folder);
        if (own && own.key !== found.findLast(({ path }) => isWithin(folder.path, path))?.key)
          found.push({ ...own, path: folder.path });
      }
      return found.map(({ path, command }) => [childOf(path, `**/${files}`), command]);
    }),
  );
}

/** The folder that a command of the form `cd web && …` runs in. */
function folderOf(command: string): string {
  const word = /^cd ((?:'[^']*'|"[^"]*"|\\.|[^\s'"\\])+) *&&/.exec(command)?.[1] ?? '';
  return word.replace(/'([^']*)'|"([^"]*)"|\\(.)/g, '$1$2$3');
}

/** Of the globs that match a file, the one that names the deepest folder wins, and then the first. */
export function formatCommands(ws: Workspace, paths: readonly string[], root: string = ws.root): string[] {
  const files = paths.filter((path) => !TEST_DATA.test(path) && lstat(at({ ...ws, root }, path))?.isFile());
  if (files.length === 0) return [];
  const format = loadSettings(ws).format ?? findFormatters(ws);
  const rules = Object.entries(typeof format === 'string' ? { '**': format } : format).map(([glob, command]) => ({
    globs: new Globs([glob], ws.ignoresCase),
    command,
  }));
  const commandFor = (path: string): string | undefined =>
    rules
      .flatMap(({ globs, command }) => globs.matching(path).map(({ base }) => ({ depth: base.length, command })))
      .sort((a, b) => b.depth - a.depth)[0]?.command;
  return [...Map.groupBy(files, commandFor)].flatMap(([command, group]) => {
    if (command === undefined) return [];
    const words = group.map((path) => pathWord(posix.relative(`/${folderOf(command)}`, `/${path}`)));
    return Array.from({ length: Math.ceil(words.length / FILES_PER_COMMAND) }, (_, index) =>
      [command.trimEnd(), ...words.slice(index * FILES_PER_COMMAND, (index + 1) * FILES_PER_COMMAND)].join(' '),
    );
  });
}
