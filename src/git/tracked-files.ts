// Git's index, searched in place. At 100,000 files, a string or two for each would grow pi's heap for good.
import type { Stats } from 'node:fs';
import { gitBytes, gitList, objectSizes } from './git.ts';
import type { Repo } from './repo.ts';

export interface TrackedFiles {
  has(path: string): boolean;
  /** The blob that equals the file on disk, if any. A differing size shows that a filter or CRLF changed it. */
  blobFor(path: string, stats: Pick<Stats, 'size'>): string | undefined;
}

// A row is `<flag> <mode> <id> <stage>\t<path>\0`, and rows are sorted by their paths' bytes.
const BEFORE_ID = 'H 100644 '.length;
const AFTER_ID = ' 0\t'.length;
/** Any other flag means that git may not have looked at the file. */
const PLAIN_FLAG = 'H'.charCodeAt(0);

export async function readTrackedFiles(repo: Repo): Promise<TrackedFiles> {
  const [rows, modified] = await Promise.all([
    gitBytes(repo, ['ls-files', '-z', '--stage', '-v']),
    gitList(repo, ['ls-files', '-z', '--modified']),
  ]);
  const starts: number[] = [];
  for (let start = 0; start < rows.length; start = rows.indexOf(0, start) + 1) starts.push(start);
  const startOf = (row: number): number => starts[row] ?? rows.length;
  const idEnd = rows.indexOf(' ', BEFORE_ID);

  const rowOf = (path: string): number => {
    const wanted = Buffer.from(path);
    for (let low = 0, high = starts.length; low < high; ) {
      const row = (low + high) >> 1;
      const order = wanted.compare(rows, startOf(row) + idEnd + AFTER_ID, startOf(row + 1) - 1);
      if (order === 0) return row;
      if (order < 0) high = row;
      else low = row + 1;
    }
    return -1;
  };

  const lineLength = idEnd - BEFORE_ID + 1;
  const idLines = Buffer.alloc(starts.length * lineLength, '\n');
  for (const [row, start] of starts.entries()) rows.copy(idLines, row * lineLength, start + BEFORE_ID, start + idEnd);
  const sizes = await objectSizes(repo, idLines);
  for (const path of modified) sizes[rowOf(path)] = Number.NaN;

  return {
    has: (path) => rowOf(path) >= 0,
    blobFor: (path, { size }) => {
      const row = rowOf(path);
      const start = startOf(row);
      return sizes[row] === size && rows[start] === PLAIN_FLAG
        ? rows.toString('ascii', start + BEFORE_ID, start + idEnd)
        : undefined;
    },
  };
}
