// Rules on the content of writable files: no undeclared suppression marker, and no forbidden edit around inline tests.
import { listFirst } from '../base/text.ts';
import { itemsBrokenByEdit, splitSource } from '../rails/frozen-items.ts';
import { type Edit, isAllowedInRails } from '../rails/markers.ts';
import { allowedMarkers } from '../tickets/terms.ts';
import type { Policy } from './policy.ts';
import type { ContentRules } from './tree-files.ts';

async function changesCode({ path, before, after }: Edit): Promise<string | undefined> {
  const [was, is] = [await splitSource(path, before), await splitSource(path, after)];
  if (!was.isWellFormed || (is.isWellFormed && is.code === was.code)) return undefined;
  const what = is.isWellFormed ? 'changed outside its test items' : 'no longer parses';
  return `${path} ${what}, so the whole file has been put back. In P3 only items under #[cfg(test)] or #[test] may change; they may call what does not exist yet. If more must change now, propose it with adlc_propose.`;
}

/** `isFromGit` tells the files that git checked out, which are no edit of the model's. */
export function contentRules(policy: Policy, isFromGit: (path: string) => boolean): ContentRules {
  const declared: readonly string[] = policy.active ? allowedMarkers(policy.active.ticket) : [];
  return {
    isDeclared: (path, marker) =>
      declared.includes(marker) ||
      isFromGit(path) ||
      (isAllowedInRails(marker) && policy.railAccess(path) !== undefined),
    inlineFault: async (edit) => {
      const { path, before, after } = edit;
      if (isFromGit(path)) return undefined;
      if (policy.railAccess(path) === 'test items') return changesCode(edit);
      const frozen = policy.active?.snapshot.context.freeze?.inline?.[path];
      const broken = frozen ? await itemsBrokenByEdit(frozen, path, before, after) : [];
      return broken.length === 0
        ? undefined
        : `${path} holds frozen tests, and ${listFirst(broken)} changed, so the whole file has been put back. Change the code, and keep those as they are. If one is wrong, propose the change with adlc_propose.`;
    },
  };
}
