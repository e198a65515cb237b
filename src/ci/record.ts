// The ledger only grows.

import { createHash } from 'node:crypto';
import { nameOf } from '../base/paths.ts';
import { git, objectSizes, readObjects } from '../git/git.ts';
import { LINEAGE } from '../ledger/append.ts';
import { Chain } from '../ledger/chain.ts';
import { chainsOf, describeBreak, isLedgerFile, pathOfChain } from '../ledger/ledger.ts';
import { ROOT_LEDGER, SEGMENTS } from '../workspace/layout.ts';
import { blobsAt, error, type PullRequest, type Remark } from './pull-request.ts';

const VERSIONS_READ_AT_ONCE = 50;

interface Version {
  readonly id: string;
  readonly path: string;
}

/** Whether the blob `id`, of `size` bytes, is the start of `bytes`. Its id tells, so the blob need not be read. */
const startsWithBlob = (bytes: Buffer | undefined, id: string, size: number): boolean =>
  bytes !== undefined &&
  createHash(id.length === 40 ? 'sha1' : 'sha256')
    .update(`blob ${size}\0`)
    .update(bytes.subarray(0, size))
    .digest('hex') === id;

/** The versions of ledger files in the branch's commits that are not, byte for byte, the start of the file at HEAD. */
async function divergentVersions({ ws, fork, head }: PullRequest): Promise<Version[]> {
  const options = ['--format=', '--raw', '--no-abbrev', '--no-renames', '--full-history'];
  const log = await git(ws, ['log', ...options, `${fork.commit}..${head.commit}`, '--', ROOT_LEDGER, SEGMENTS]);
  const versions = [...log.matchAll(/^:\d+ \d+ \w+ (\w+) [AM]\t(.+)$/gm)]
    .map(([, id = '', path = '']) => ({ id, path }))
    .filter(({ path }) => isLedgerFile(path));
  const [sizes, files] = await Promise.all([
    objectSizes(ws, versions.map(({ id }) => id).join('\n')),
    blobsAt(ws, head.tree, [...new Set(versions.map(({ path }) => path))]),
  ]);
  return versions.filter(({ id, path }, index) => !startsWithBlob(files.get(path), id, sizes[index] ?? 0));
}

/** Checks that each version of a ledger file, on the base or on the branch, is a prefix of the file at HEAD. */
export async function checkLedger(pr: PullRequest): Promise<Remark[]> {
  const { ws, fork, head } = pr;
  const now = new Map(chainsOf(head.ledger).map((chain) => [pathOfChain(chain.name), chain.hashes]));
  const rewritten = new Set<string>();
  const compare = (path: string, { hashes }: Chain): void => {
    if (hashes.some((hash, index) => now.get(path)?.[index] !== hash)) rewritten.add(path);
  };
  for (const chain of chainsOf(fork.ledger)) compare(pathOfChain(chain.name), chain);
  // These may differ in their line endings alone, so their entries decide.
  const divergent = await divergentVersions(pr);
  while (divergent.length > 0) {
    const batch = divergent.splice(0, VERSIONS_READ_AT_ONCE).filter(({ path }) => !rewritten.has(path));
    const ids = batch.map(({ id }) => id);
    const blobs = await readObjects(ws, ids);
    for (const { id, path } of batch)
      compare(path, new Chain(nameOf(path), undefined).feed(blobs.get(id) ?? Buffer.alloc(0)));
  }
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
