// The ledger only grows, and the files that configure this gate change only with a second person's approval.

import { requireJson } from '../base/files.ts';
import { Globs } from '../base/glob.ts';
import { isRecord, type JsonObject } from '../base/json.ts';
import { nameOf } from '../base/paths.ts';
import { unlessUnreadable } from '../base/unreadable.ts';
import { git, readObjects } from '../git/git.ts';
import { LINEAGE, SEGMENT_MARKER } from '../ledger/append.ts';
import { Chain } from '../ledger/chain.ts';
import { chainsOf, describeBreak, isLedgerFile, pathOfChain } from '../ledger/ledger.ts';
import { CONFIG, ROOT_LEDGER, SEGMENTS, WORKFLOW } from '../workspace/layout.ts';
import { blobsAt, error, type PullRequest, type Remark, warning } from './pull-request.ts';

const CODEOWNERS = ['CODEOWNERS', '.github/CODEOWNERS', 'docs/CODEOWNERS'];
const TRUST_ROOTS = [CONFIG, '.adlc/admin.pub', '.adlc/tickets/.store.json', SEGMENT_MARKER, WORKFLOW, ...CODEOWNERS];
const LABEL = 'trust-root-change';

/** Checks that each version of a ledger file, on the base or on the branch, is a prefix of the file at HEAD. */
export async function checkLedger({ ws, fork, head }: PullRequest): Promise<Remark[]> {
  const options = ['--format=', '--raw', '--no-abbrev', '--no-renames', '--full-history'];
  const log = await git(ws, ['log', ...options, `${fork.commit}..${head.commit}`, '--', ROOT_LEDGER, SEGMENTS]);
  const versions = [...log.matchAll(/^:\d+ \d+ \w+ (\w+) [AM]\t(.+)$/gm)]
    .map(([, id = '', path = '']) => ({ id, path }))
    .filter(({ path }) => isLedgerFile(path));
  const ids = versions.map(({ id }) => id);
  const blobs = await readObjects(ws, ids);
  const earlier = [
    ...chainsOf(fork.ledger).map((chain) => ({ path: pathOfChain(chain.name), hashes: chain.hashes })),
    ...versions.map(({ id, path }) => ({
      path,
      hashes: new Chain(nameOf(path), undefined).feed(blobs.get(id) ?? Buffer.alloc(0)).hashes,
    })),
  ];
  const now = new Map(chainsOf(head.ledger).map((chain) => [pathOfChain(chain.name), chain.hashes]));
  const altered = earlier.filter(({ path, hashes }) => hashes.some((hash, index) => now.get(path)?.[index] !== hash));
  const rewritten = new Set(altered.map(({ path }) => path));
  const { break: fault } = head.ledger;
  return [
    ...[...rewritten].map((path) =>
      error(`The ledger file ${path} was rewritten or removed. It may only be appended to.`, path),
    ),
    ...(fault ? [error(describeBreak(fault), pathOfChain(fault.segment), fault.lineNo)] : []),
    ...(head.tree.has(LINEAGE) && !fork.tree.has(LINEAGE)
      ? [error(`${LINEAGE} belongs to one checkout and must not be committed.`, LINEAGE)]
      : []),
  ];
}

const loginOf = (holder: JsonObject | undefined): string => {
  const person = holder?.user ?? holder?.author;
  return String((person as JsonObject | undefined)?.login ?? person ?? '').toLowerCase();
};

async function isApprovedChange({ ws, base }: PullRequest): Promise<boolean> {
  const event = unlessUnreadable(() => requireJson(ws.env.GITHUB_EVENT_PATH ?? '')) as JsonObject | undefined;
  const request = event?.pull_request as JsonObject | undefined;
  if (!(request?.labels as JsonObject[] | undefined)?.some(({ name }) => name === LABEL)) return false;
  const listed: unknown = unlessUnreadable(() => JSON.parse(ws.env.ADLC_PR_REVIEWS ?? '[]'));
  const reviews = Array.isArray(listed) ? listed.filter(isRecord).filter(({ state }) => state !== 'COMMENTED') : [];
  const owners = [...(await blobsAt(ws, base.tree, CODEOWNERS)).values()]
    .join('\n')
    .toLowerCase()
    .match(/(?<=@)[\w-]+(?=\s|$)/g);
  const latest = new Map(reviews.map((review) => [loginOf(review), review.state]));
  return [...latest].some(
    ([login, state]) =>
      state === 'APPROVED' && login !== loginOf(request) && (owners === null || owners.includes(login)),
  );
}

export async function checkTrustRoots(pr: PullRequest, more: readonly string[]): Promise<Remark[]> {
  const roots = new Globs([...TRUST_ROOTS, ...more]);
  const paths = pr.changed.filter((path) => roots.matches(path) && pr.fork.tree.has(path));
  if (paths.length > 0 && (await isApprovedChange(pr)))
    return paths.map((path) => warning(`The trust root ${path} was changed, with approval.`, path));
  const need = `the label "${LABEL}" and the approval of a code owner who is not the author`;
  return paths.map((path) => error(`The trust root ${path} was changed. That needs ${need}.`, path));
}
