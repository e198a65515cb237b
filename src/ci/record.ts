// The ledger only grows, and the files that configure this gate change only with a second person's approval.
import { attempt } from '../base/errors.ts';
import { requireJson } from '../base/files.ts';
import { Globs } from '../base/glob.ts';
import type { JsonObject } from '../base/json.ts';
import { nameOf } from '../base/paths.ts';
import { git, readObjects } from '../git/git.ts';
import { LINEAGE, SEGMENT_MARKER } from '../ledger/append.ts';
import { Chain } from '../ledger/chain.ts';
import { chainsOf, describeBreak, isLedgerFile, pathOfChain } from '../ledger/ledger.ts';
import { CONFIG, ROOT_LEDGER, SEGMENTS, WORKFLOW } from '../workspace/layout.ts';
import { blobsAt, error, type PullRequest, type Remark, warning } from './pull-request.ts';

const CODEOWNERS = ['CODEOWNERS', '.github/CODEOWNERS', 'docs/CODEOWNERS'];
const TRUST_ROOTS = [CONFIG, '.adlc/admin.pub', '.adlc/tickets/.store.json', SEGMENT_MARKER, WORKFLOW, ...CODEOWNERS];
const LABEL = 'trust-root-change';

/** Every version that the base or a commit of the branch had must be where the file at HEAD starts. */
export async function checkLedger({ ws, fork, head }: PullRequest): Promise<Remark[]> {
  const log = await git(ws, [
    'log',
    '--format=',
    '--raw',
    '--no-abbrev',
    '--no-renames',
    '--full-history',
    `${fork.commit}..${head.commit}`,
    '--',
    ROOT_LEDGER,
    SEGMENTS,
  ]);
  const versions = [...log.matchAll(/^:\d+ \d+ \w+ (\w+) [AM]\t(.+)$/gm)]
    .map(([, id = '', path = '']) => ({ id, path }))
    .filter(({ path }) => isLedgerFile(path));
  const blobs = await readObjects(
    ws,
    versions.map(({ id }) => id),
  );
  const earlier = [
    ...chainsOf(fork.ledger).map((chain) => ({ path: pathOfChain(chain.name), hashes: chain.hashes })),
    ...versions.map(({ id, path }) => ({
      path,
      hashes: new Chain(nameOf(path), undefined).feed(blobs.get(id) ?? Buffer.alloc(0)).hashes,
    })),
  ];
  const now = new Map(chainsOf(head.ledger).map((chain) => [pathOfChain(chain.name), chain.hashes]));
  const rewritten = new Set(
    earlier
      .filter(({ path, hashes }) => hashes.some((hash, index) => now.get(path)?.[index] !== hash))
      .map(({ path }) => path),
  );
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
  const request = attempt(
    () => (requireJson(ws.env.GITHUB_EVENT_PATH ?? '') as JsonObject).pull_request as JsonObject,
  ).value;
  if (!(request?.labels as JsonObject[] | undefined)?.some(({ name }) => name === LABEL)) return false;
  const reviews =
    attempt(() =>
      (JSON.parse(ws.env.ADLC_PR_REVIEWS ?? '[]') as JsonObject[]).filter(({ state }) => state !== 'COMMENTED'),
    ).value ?? [];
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
  return paths.map((path) =>
    error(
      `The trust root ${path} was changed. That needs the label "${LABEL}" and the approval of a code owner who is not the author.`,
      path,
    ),
  );
}
