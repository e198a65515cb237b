// What `init` tells the project's other tools about .adlc/: git, GitHub's diff view, and the formatters.
import { listNames, lstat, readBytes } from '../../src/repo/files.ts';
import { at } from '../../src/repo/git-repo.ts';
import { pretty } from '../../src/repo/json.ts';
import { ADLC, EVIDENCE, FINDINGS } from '../../src/repo/layout.ts';
import type { Workspace } from '../../src/repo/workspace.ts';

export const BIOME_CONFIG = `${ADLC}/biome.json`;

/** Specs, lessons and the settings are for people to read, so a pull request still shows them. */
const ATTRIBUTES = [
  `${ADLC}/manifest* linguist-generated`,
  `${ADLC}/manifest.d/** linguist-generated`,
  `${ADLC}/tickets*.json linguist-generated`,
  `${ADLC}/ticket*/** linguist-generated`,
  `${EVIDENCE}/** linguist-generated`,
  `${FINDINGS} linguist-generated merge=union`,
];

/** `old` is the file read as Latin-1, so that whatever bytes it holds stay as they are. */
export function withLines(old: string, heading: string, missing: readonly string[]): Buffer {
  const newline = old.includes('\r\n') ? '\r\n' : '\n';
  const lead = old === '' ? '' : old.endsWith('\n') ? newline : newline + newline;
  return Buffer.from(missing.length === 0 ? old : old + lead + [heading, ...missing, ''].join(newline), 'latin1');
}

export const linesOf = (text: string): string[] =>
  text.split(/\r?\n/).map((line) => line.replace(/^\xEF\xBB\xBF/, '').trim());

const textOf = (ws: Workspace, path: string): string => readBytes(at(ws, path))?.toString('latin1') ?? '';

export function gitAttributes(ws: Workspace): Buffer {
  const old = textOf(ws, '.gitattributes');
  const present = new Set(linesOf(old));
  return withLines(
    old,
    '# ADLC record',
    ATTRIBUTES.filter((line) => !present.has(line)),
  );
}

/** Undefined where the project shows no sign of Prettier, or of oxfmt, which reads the same file. */
export function prettierIgnore(ws: Workspace): Buffer | undefined {
  const isUsed =
    listNames(ws.root).some((name) => /^(\.prettier|prettier\.config\.|\.oxfmtrc)/.test(name)) ||
    /\b(prettier|oxfmt)\b/.test(textOf(ws, 'package.json') + textOf(ws, '.pre-commit-config.yaml'));
  if (!isUsed) return undefined;
  const old = textOf(ws, '.prettierignore');
  const isIgnored = linesOf(old).some((line) => /^(\*\*)?\/?\.adlc(\/\*{0,2})?$/.test(line));
  return withLines(old, '# ADLC record', isIgnored ? [] : [`${ADLC}/`]);
}

/** Biome has no ignore file, but takes a folder's own configuration. Undefined where the project has no Biome. */
export function biomeConfig(ws: Workspace): string | undefined {
  const off = { enabled: false };
  const isUsed = ['biome.json', 'biome.jsonc'].some((name) => lstat(at(ws, name)));
  return isUsed ? pretty({ root: false, formatter: off, linter: off, assist: off }) : undefined;
}

/** Formatters that take their exclusions only from the project's own configuration, which `init` does not edit. */
const OTHER_FORMATTERS: readonly (readonly [file: RegExp, key: string])[] = [
  [/^\.?dprint\.jsonc?$/, 'excludes'],
  [/^deno\.jsonc?$/, 'exclude'],
];

export const formatterWarnings = (ws: Workspace): string[] =>
  OTHER_FORMATTERS.flatMap(([file, key]) =>
    listNames(ws.root)
      .filter((name) => file.test(name) && lstat(at(ws, name))?.isFile() && !textOf(ws, name).includes(ADLC))
      .map((name) => `Add "${ADLC}/" to "${key}" in ${name}, or its formatter will rewrite approved specs.`),
  );
