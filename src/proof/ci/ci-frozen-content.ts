// Whether a file at HEAD is what a freeze recorded, alone or merged with what the base branch did to it.
import type { Freeze } from '../../../machines/vocabulary.ts';
import { git, readObjects } from '../../repo/git.ts';
import { isFrozenContent } from '../../tests/freeze.ts';
import { unmergesTo } from './ci-unmerge.ts';
import { blobsAt, type PullRequest } from './pull-request.ts';

/** How many of the base branch's changes to a file may have been merged into it since the freeze. */
const MAX_BASE_VERSIONS = 20;

const textOf = (bytes: Buffer | undefined): string => bytes?.toString('latin1').replaceAll('\r\n', '\n') ?? '';

/** What the file held on the base branch before each of its latest changes there, newest first. */
async function earlierVersions({ ws, fork }: PullRequest, path: string): Promise<Buffer[]> {
  const options = ['--format=', '--raw', '--no-abbrev', '--no-renames', '--first-parent', '-m'];
  const log = await git(ws, ['log', `-${MAX_BASE_VERSIONS}`, ...options, fork.commit, '--', `:(literal)${path}`]);
  const ids = [...log.matchAll(/^:\d+ \d+ (\w+) /gm)].map(([, id = '']) => id);
  const blobs = await readObjects(ws, ids);
  return ids.map((id) => blobs.get(id) ?? Buffer.alloc(0));
}

/** Whether `blob` is the frozen file plus the base branch's changes since `older`, and nothing else. */
export const isMergeOf = (blob: Buffer, hash: string | undefined, older?: Buffer, newer?: Buffer): boolean =>
  unmergesTo(textOf(blob), textOf(older), textOf(newer), (text) => isFrozenContent(Buffer.from(text, 'latin1'), hash));

/** `blob` is the file at HEAD. A path that the freeze does not list was frozen as absent. */
export async function holdsAsFrozen(pr: PullRequest, freeze: Freeze, path: string, blob?: Buffer): Promise<boolean> {
  const hash = freeze.rails[path];
  if (!blob || hash === undefined) return !blob && hash === undefined;
  if (isFrozenContent(blob, hash)) return true;
  const onBase = (await blobsAt(pr.ws, pr.fork.tree, [path])).get(path);
  if (!onBase) return false;
  // The frozen file may itself have reached the base branch, and been changed there.
  return (await earlierVersions(pr, path)).some(
    (older) => (blob.equals(onBase) && isFrozenContent(older, hash)) || isMergeOf(blob, hash, older, onBase),
  );
}
