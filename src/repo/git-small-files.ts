// Reads a commit's files without awaiting, for the replay of a ticket, which every tool call may need.
import { MIB } from './files.ts';
import { gitSync, splitNul } from './git.ts';
import type { Repo } from './git-repo.ts';

const MAX_FILE_BYTES = MIB;
const BATCH_BYTES = 32 * MIB;

/** The wanted files of at most 1 MiB, in git's order. Only one batch of them is in memory at a time. */
export function* smallFilesAt(
  repo: Repo,
  commit: string,
  isWanted: (path: string) => boolean,
): Generator<[path: string, bytes: Buffer]> {
  let total = 0;
  const files = splitNul(String(gitSync(repo, ['ls-tree', '-r', '-l', '-z', commit]))).flatMap((row) => {
    const [, id, bytes, path = ''] = /^\d+ blob (\w+) +(\d+)\t(.*)$/s.exec(row) ?? [];
    const size = Number(bytes);
    if (!(size <= MAX_FILE_BYTES && isWanted(path))) return [];
    total += size;
    return { id, size, path, batch: Math.floor(total / BATCH_BYTES) };
  });
  for (const batch of Map.groupBy(files, (file) => file.batch).values()) {
    const output = gitSync(repo, ['cat-file', '--batch'], { input: `${batch.map(({ id }) => id).join('\n')}\n` });
    let end = -1;
    for (const { path, size } of batch) {
      const start = output.indexOf('\n', end + 1) + 1;
      end = start + size;
      yield [path, output.subarray(start, end)];
    }
  }
}
