// The change as reviewers read it: numbered lines, renames as renames, and no files that a program wrote.
import { nameOf } from '../repo/base-paths.ts';
import { markedGenerated } from '../repo/git-search.ts';
import type { Tree } from '../repo/tree.ts';
import type { Workspace } from '../repo/workspace.ts';
import { isLockFile } from '../ticket/state-companions.ts';
import { type FileVersion, type PatchStyle, patchesByPath } from './patch.ts';

const GENERATED_NAME = /\.min\.(js|css)$|\.[cm]?(js|css)\.map$/;
const GENERATED_HEADER = /^\W*(@generated\b|.*\bgenerated\b.*\bdo not edit\b)/im;
/** A new file is shown up to this size whatever it says of itself, or one comment would hide code from the review. */
const MAX_SHOWN_GENERATED_BYTES = 16 * 1024;

const saysGenerated = ({ path, start }: FileVersion): boolean =>
  GENERATED_NAME.test(path) || GENERATED_HEADER.test(start?.toString('utf8', 0, 500) ?? '');

export async function reviewPatches(
  ws: Workspace,
  before: Tree,
  after: Tree,
  paths: readonly string[],
): Promise<{ paths: string[]; patches: string[] }> {
  const marked = await markedGenerated(ws, paths);
  const attributesChanged = paths.some((path) => nameOf(path) === '.gitattributes');
  const kindOf: PatchStyle['kindOf'] = (old, now) => {
    const path = (now ?? old)?.path ?? '';
    if (isLockFile(path)) return 'lock';
    const isGenerated =
      (marked.has(path) && !attributesChanged) ||
      (old
        ? saysGenerated(old) && (!now || saysGenerated(now))
        : now && now.size > MAX_SHOWN_GENERATED_BYTES && (marked.has(path) || saysGenerated(now)));
    return isGenerated ? 'generated' : undefined;
  };
  const patches = await patchesByPath(ws, before, after, paths, { lineNumbers: true, findsRenames: true, kindOf });
  return { paths: [...patches.keys()], patches: [...patches.values()] };
}
