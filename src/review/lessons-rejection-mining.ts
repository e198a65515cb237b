// What the person keeps rejecting at acceptance becomes something that reviewers look for.

import { sha256 } from '../repo/base-hash.ts';
import { listNames, lstat, writeAtomic } from '../repo/files.ts';
import { at } from '../repo/git-repo.ts';
import { LENS_NOTES } from '../repo/layout.ts';
import { screen } from '../repo/secrets.ts';
import { bullets, oneLine, slugify } from '../repo/text.ts';
import type { Workspace } from '../repo/workspace.ts';
import type { Step } from '../ticket/history.ts';
import { entriesOf, readSoundLedger } from '../ticket/ledger.ts';
import { STEP } from '../ticket/ledger-entry.ts';
import { clusterIndices } from './lessons-clusters.ts';

export interface Mined {
  readonly rejections: number;
  readonly lenses: readonly { readonly path: string; readonly comments: readonly string[] }[];
}

export function mineRejections(ws: Workspace, { write = false, limit = 50, least = 2 } = {}): Mined {
  const steps = entriesOf(readSoundLedger(ws)).filter((entry): entry is Step => entry.type === STEP);
  const comments = steps
    .toSorted((a, b) => a.ts.localeCompare(b.ts))
    .flatMap(({ event }) => (event?.type === 'person.rejected' ? [oneLine(screen(event.comment), 600)] : []))
    .slice(-limit);
  const lenses = clusterIndices(comments, least).map((indices) => {
    const group = indices.flatMap((index) => comments[index] ?? []);
    const first = group[0] ?? '';
    const name = slugify(first, 50) || sha256(first).slice(0, 12);
    // Two branches that mine different comments must not add one file.
    const known = listNames(at(ws, LENS_NOTES)).find((file) => file.replace(/(\.[0-9a-f]{6})?\.md$/, '') === name);
    return { path: `${LENS_NOTES}/${known ?? `${name}.${sha256(group.join('\n')).slice(0, 6)}.md`}`, comments: group };
  });
  for (const { path, comments: group } of write ? lenses : []) {
    if (lstat(at(ws, path))) continue;
    const list = bullets([...new Set(group)], group.length);
    writeAtomic(at(ws, path), `# A recurring rejection\n\nResults were rejected for this more than once:\n\n${list}\n`);
  }
  return { rejections: comments.length, lenses };
}
