// Files that look like credentials are neither sent to a reviewer nor committed until the person says so.

import {
  findSecrets,
  isBinary,
  isCredentialsName,
  isOurs,
  MIB,
  readFromDisk,
  readFromTree,
  sha256,
  type Tree,
  type Workspace,
} from '../../repo/index.ts';
import type { Change } from '../../ticket/index.ts';
import type { GateRun } from './gate-run.ts';
import type { HoldOf } from './holds.ts';

/** A larger file is judged by its name alone. */
const MAX_SCREENED_BYTES = 8 * MIB;

function secretsIn(path: string, bytes: Buffer | undefined): { kind: string; value: string; line: number }[] {
  const text = bytes && !isBinary(bytes) ? bytes.toString().replaceAll('\r\n', '\n') : '';
  return findSecrets(text, path).map(({ kind, start, end }) => ({
    kind,
    value: text.slice(start, end),
    line: text.slice(0, start).split('\n').length,
  }));
}

/** Of the `paths` on disk, those that are new and named like credentials, or have a secret that they lack in `before`. */
export async function findCredentials(
  ws: Workspace,
  before: Tree,
  paths: readonly string[],
): Promise<HoldOf<'credentials'>[]> {
  const suspects = paths
    .map((path) => ({
      path,
      secrets: secretsIn(path, readFromDisk(ws, path, MAX_SCREENED_BYTES)),
      isNamed: !before.has(path) && isCredentialsName(path),
    }))
    .filter(({ secrets, isNamed }) => isNamed || secrets.length > 0);
  const older = await readFromTree(
    ws,
    before,
    suspects.map(({ path }) => path),
    MAX_SCREENED_BYTES,
  );
  return suspects.flatMap(({ path, secrets, isNamed }) => {
    const known = new Set(secretsIn(path, older.get(path)).map(({ value }) => value));
    const added = secrets.find(({ value }) => !known.has(value));
    // Long enough that a waiver does not cover another secret, and too short to confirm a guess at this one.
    const digest = sha256([...new Set(secrets.map(({ value }) => value))].sort().join('\0')).slice(0, 4);
    const secret = added && { kind: added.kind, line: added.line };
    return added || isNamed ? [{ kind: 'credentials' as const, path, digest, ...(secret && { secret }) }] : [];
  });
}

export const checkCredentials = (run: GateRun, { baseline, tree, paths }: Change): Promise<void> =>
  run.check('credentials', async (check) => {
    const present = paths.filter((path) => tree.has(path) && !isOurs(path));
    for (const hold of await findCredentials(run.ws, baseline.tree, present)) check.hold(hold);
  });
