// A ticket is away when the branch that is checked out lacks it, and another branch or the stash has it.

import { askGit } from '../repo/git.ts';
import { operationInProgress } from '../repo/git-operation.ts';
import type { Workspace } from '../repo/workspace.ts';
import { entriesAt } from './ledger-committed.ts';
import { storePaths } from './store.ts';

/** Only this many branches are searched, the latest first. */
const MAX_BRANCHES = 30;

/** Where the missing part is, in words. Nothing if the commit that is checked out has it: then its files were lost. */
export function findElsewhere(ws: Workspace, id: string, missing: 'ticket' | 'steps'): string | undefined {
  if (!ws.gitDir || operationInProgress(ws).onto) return undefined;
  const flags = ['--no-merged=HEAD', '--sort=-committerdate', `--count=${MAX_BRANCHES}`, '--format=%(refname)'];
  const refs = askGit(ws.root, ['for-each-ref', ...flags, 'refs/heads', 'refs/stash'])?.match(/.+/g) ?? [];
  if (refs.length === 0) return undefined;
  const quoted = JSON.stringify(id);
  const search = ['grep', '-qF', '-e', `"id": ${quoted}`, '-e', `"id":${quoted}`];
  const has = (ref: string): boolean =>
    missing === 'steps'
      ? entriesAt(ws, ref, id).length > 0
      : askGit(ws.root, [...search, ref, '--', ...storePaths(ws)]) !== undefined;
  const home = has('HEAD') ? undefined : refs.find((ref) => has(ref) || (ref === 'refs/stash' && has(`${ref}^3`)));
  return home && (home === 'refs/stash' ? 'in the stash' : `on the branch ${home.slice('refs/heads/'.length)}`);
}
