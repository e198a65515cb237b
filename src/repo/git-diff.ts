// git's diff of two sets of texts, with renames. It runs outside the repository, and with none of the person's settings.

import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { withTempFolder } from './base-temp-folder.ts';
import { git } from './git.ts';

export interface Hunk {
  readonly header: string;
  readonly newStart: number;
  readonly lines: readonly string[];
}

export interface TextDiff {
  /** The file's own path, unless it was renamed. */
  readonly oldPath: string;
  readonly hunks: readonly Hunk[];
}

/** A file's text on each side. Undefined where it does not exist. */
export type TextPair = readonly [path: string, before: string | undefined, after: string | undefined];

/** With more removed and added files than this, only one that moved unchanged is found as a rename. */
const MAX_RENAME_CANDIDATES = 1000;

const withoutSettings = (folder: string): NodeJS.ProcessEnv => ({
  ...Object.fromEntries(
    Object.keys(process.env).flatMap((name) => (name.startsWith('GIT_') ? [[name, undefined]] : [])),
  ),
  HOME: folder,
  XDG_CONFIG_HOME: folder,
  GIT_DIR: join(folder, 'none'),
  GIT_CONFIG_NOSYSTEM: '1',
  GIT_ATTR_NOSYSTEM: '1',
});

function parseHunk(text: string): Hunk {
  const [range = '', ...lines] = text.split('\n');
  const [, oldStart, oldLines = 1, newStart, newLines = 1] = /^-(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))?/.exec(range) ?? [];
  return { header: `@@ -${oldStart},${oldLines} +${newStart},${newLines} @@`, newStart: Number(newStart), lines };
}

/** By path. Files that differ only in CRLF are left out, and so is the old path of a renamed one. */
export function diffTexts(pairs: Iterable<TextPair>, { findsRenames = false } = {}): Promise<Map<string, TextDiff>> {
  return withTempFolder('adlc-pi-diff-', async (root) => {
    for (const side of ['a', 'b']) mkdirSync(join(root, side));
    // The files are named by number, so that no path needs quoting or collides with another.
    const paths: string[] = [];
    for (const [path, before, after] of pairs) {
      for (const [side, text] of Object.entries({ a: before, b: after }))
        if (text !== undefined) writeFileSync(join(root, side, String(paths.length)), text.replaceAll('\r\n', '\n'));
      paths.push(path);
    }
    const renames = findsRenames ? ['--find-renames', `-l${MAX_RENAME_CANDIDATES}`] : ['--no-renames'];
    const args = ['diff', '--no-index', '--no-prefix', '--text', ...renames, 'a', 'b'];
    const output = await git({ root }, args, { env: withoutSettings(root), mayExitOne: true });
    const diffs = new Map<string, TextDiff>();
    for (const section of `\n${output.slice(0, -1)}`.split('\ndiff --git ').slice(1)) {
      const [header = '', ...hunks] = section.split('\n@@ ');
      const [oldPath = '', path = ''] = header.match(/\d+/g)?.map((number) => paths[Number(number)]) ?? [];
      diffs.set(path, { oldPath, hunks: hunks.map(parseHunk) });
    }
    return diffs;
  });
}
