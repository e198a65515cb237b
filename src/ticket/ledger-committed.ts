// The ledger as a commit holds it.

import { nameOf } from '../repo/base-paths.ts';
import { askGit, gitList, readObjects, splitNul } from '../repo/git.ts';
import { ROOT_LEDGER, SEGMENTS } from '../repo/layout.ts';
import type { Workspace } from '../repo/workspace.ts';
import { Chain } from './chain.ts';
import { assemble, chainsOf, entriesFor, isLedgerFile, type Ledger, pathOfChain, ROOT, readLedger } from './ledger.ts';
import type { Entry } from './ledger-entry.ts';

export const chainOfFile = (path: string, bytes: Buffer | undefined, key?: string): Chain =>
  new Chain(path === ROOT_LEDGER ? ROOT : nameOf(path), key).feed(bytes ?? Buffer.alloc(0));

export function ledgerOfFiles(files: ReadonlyMap<string, Buffer>, key?: string): Ledger {
  const segments = [...files].flatMap(([path, bytes]) => (path === ROOT_LEDGER ? [] : chainOfFile(path, bytes, key)));
  return assemble(chainOfFile(ROOT_LEDGER, files.get(ROOT_LEDGER), key), segments);
}

/** A ticket's entries at `ref`, oldest first and unverified. git picks out the files that mention it, so few are read. */
export function entriesAt(ws: Workspace, ref: string, ticket: string): Entry[] {
  const found = askGit(ws.root, ['grep', '-lzF', '-e', JSON.stringify(ticket), ref, '--', SEGMENTS, ROOT_LEDGER]);
  const files = splitNul(found ?? '')
    .map((object) => object.slice(ref.length + 1))
    .filter(isLedgerFile)
    .map((path) => [path, Buffer.from(askGit(ws.root, ['cat-file', 'blob', `${ref}:${path}`]) ?? '')] as const);
  return entriesFor(ledgerOfFiles(new Map(files)), ticket);
}

/** The entries on disk that a commit lacks. A chain of the same size has none, and need not be read from git. */
export async function entriesSince(ws: Workspace, commit: string): Promise<Entry[]> {
  const rows = await gitList(ws, ['ls-tree', '-r', '-l', '-z', commit, '--', ROOT_LEDGER, SEGMENTS]);
  const same = new Set(rows.map((row) => row.replace(/^\S+ \S+ \S+ +/, '')));
  const grown = chainsOf(readLedger(ws)).filter(({ length, name }) => !same.has(`${length}\t${pathOfChain(name)}`));
  const objectOf = ({ name }: Chain): string => `${commit}:${pathOfChain(name)}`;
  const older = await readObjects(ws, grown.filter(({ length }) => length > 0).map(objectOf));
  return grown.flatMap((chain) => {
    const before = new Chain(chain.name, undefined).feed(older.get(objectOf(chain)) ?? Buffer.alloc(0));
    return chain.entries.slice(before.entries.length);
  });
}
