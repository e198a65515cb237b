// The ledger as a commit holds it.

import { nameOf } from '../base/paths.ts';
import { askGit, splitNul } from '../git/git.ts';
import { ROOT_LEDGER, SEGMENTS } from '../workspace/layout.ts';
import type { Workspace } from '../workspace/workspace.ts';
import { Chain } from './chain.ts';
import type { Entry } from './entry.ts';
import { assemble, entriesFor, isLedgerFile, type Ledger, ROOT } from './ledger.ts';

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
