// Undoing what a call may not do, with a rule for each class of path:
// - A guarded file is put back, unless git or the engine changed it. The ledger and the findings may grow.
// - A note is put back only when all of .adlc is lost.
// - A guarded folder gets its mode back.
// - A source is put back if its new content is forbidden (content-rules.ts).
// Nothing is replaced before it has been kept for `adlc-pi recover`.

import { chmodSync, mkdirSync, readFileSync, rmdirSync } from 'node:fs';
import { isAbsolute } from 'node:path';
import {
  ADLC,
  AdlcError,
  ancestorsOf,
  at,
  attempt,
  catching,
  FINDINGS,
  fileReceipt,
  isReformatted,
  isSystemError,
  isWithin,
  keepUndone,
  keepVersions,
  listFirst,
  lstat,
  ROOT_LEDGER,
  remove,
  writeEntry,
} from '../repo/index.ts';
import {
  append,
  Chain,
  type Draft,
  draftOf,
  grantsAuthority,
  hasGoodSignature,
  isLedgerFile,
  rememberIgnoredWrites,
} from '../ticket/index.ts';
import { localBytes } from './copies.ts';
import { type FileIndex, GUARDED_BUDGET, isAccessible, type PathChange, pathsOf } from './file-index.ts';
import { KIND_NAMES, type Policy } from './policy.ts';

const isAppendOnly = (path: string): boolean => path === FINDINGS || isLedgerFile(path);

interface Growth {
  readonly isSound: boolean;
  /** The new entries that are appended again if the ledger has to be put back. */
  readonly harmless: readonly Draft[];
}

/** A call may append to the ledger and the findings. It may not remove a line, or add a step or a person's decision. */
function judgeGrowth(
  path: string,
  before: Buffer | undefined,
  now: Buffer,
  key: string | undefined,
  receipts: ReadonlySet<string>,
): Growth {
  const old = before ?? Buffer.alloc(0);
  if (path === FINDINGS) return { isSound: now.subarray(0, old.length).equals(old), harmless: [] };
  const [was, is] = [new Chain(path, key).feed(old), new Chain(path, key).feed(now)];
  const known = new Set(was.hashes);
  const fresh = is.entries
    .map((entry, index) => ({ entry, hash: is.hashes[index] ?? '' }))
    .filter(({ entry, hash }) => !known.has(hash) && entry.seq > was.entries.length);
  const harmless = fresh.filter(
    ({ entry, hash }) =>
      receipts.has(hash) || (!grantsAuthority(entry) && (!key || !is.isSigned || hasGoodSignature(entry, key))),
  );
  const keepsOld = was.hashes.every((hash, index) => is.hashes[index] === hash);
  // A new file is part of the ledger only as a segment, which opens with an anchor.
  const belongs = before !== undefined || (path !== ROOT_LEDGER && is.entries[0]?.anchor !== undefined);
  return {
    isSound: keepsOld && !is.break && belongs && harmless.length === fresh.length,
    harmless: harmless.map(({ entry }) => draftOf(entry)),
  };
}

/** The files from before a call, and what the call was allowed to do to them. */
export interface GuardedTree {
  readonly policy: Policy;
  readonly index: FileIndex;
}

/** The changes to guarded files that are not the call's doing. */
export interface Exemptions {
  /** The hashes of what the engine wrote meanwhile. */
  readonly receipts: () => ReadonlySet<string>;
  readonly wasChangedByGit: (path: string) => boolean;
}

/** What these files contained before, where the index has a copy of its own. */
const versionsBefore = (changes: readonly PathChange[]): Parameters<typeof keepVersions>[2] =>
  changes.flatMap(({ path, before }) => {
    const content = localBytes(before?.copy);
    return before && content ? { path, content, mode: before.mode } : [];
  });

const foldersAbove = (path: string): string[] => (isAbsolute(path) ? [] : ancestorsOf(path));

/** `bytes` is the earlier content, for a file whose only copy is in git. */
export async function undo(
  { policy: { ws }, index }: GuardedTree,
  changes: readonly (PathChange & { readonly bytes?: Buffer })[],
  notes?: Parameters<typeof keepUndone>[2],
): Promise<void> {
  const restored = changes.filter(({ before }) => before);
  const isInTheWay = (folder: string): boolean => lstat(at(ws, folder))?.isDirectory() === false;
  const obstacles = restored.flatMap(({ path }) => foldersAbove(path).find(isInTheWay) ?? []);
  const cleared = new Set([...obstacles, ...pathsOf(changes.filter(({ before }) => !before))]);
  const clearing = attempt(() => {
    keepUndone(ws, [...new Set([...cleared, ...pathsOf(restored)])], notes);
    for (const path of cleared) remove(at(ws, path));
  });
  const putBack = (path: string, { content, mode }: { content: Buffer; mode: number }): void => {
    for (const folder of foldersAbove(path).filter((above) => !lstat(at(ws, above)))) {
      const folderMode = index.folderMode(folder);
      mkdirSync(at(ws, folder));
      if (folderMode !== undefined) chmodSync(at(ws, folder), folderMode & 0o7777);
    }
    if (lstat(at(ws, path))?.isDirectory()) remove(at(ws, path));
    writeEntry(at(ws, path), content, mode);
  };
  const errors = new Map<PathChange, string>();
  for (const change of changes) {
    const { path, before, bytes = localBytes(before?.copy) } = change;
    const original = before && bytes && (await index.original(path, before, bytes));
    const error = clearing.error ?? attempt(() => original && putBack(path, original)).error;
    if (error !== undefined) errors.set(change, error);
  }
  if (errors.size === 0) return;
  const failed = [...errors.keys()];
  keepVersions(ws, 'person', versionsBefore(failed));
  throw new AdlcError(
    `${listFirst(pathsOf(failed))} could not be put back, and will be in \`adlc-pi recover\` once the disk takes it (${errors.values().next().value})`,
  );
}

const hasLostCopy = ({ before }: PathChange): boolean => before !== undefined && typeof before.copy !== 'object';

function describe(policy: Policy, change: PathChange): string {
  const { path, before, now } = change;
  const kind = policy.guardedKindOf(change.class === 'folder' ? `${path}/file` : path);
  const role = kind ? KIND_NAMES[kind] : change.class === 'note' ? 'a note' : 'which leads to guarded files';
  const what = `${path} (${role}) was ${!before ? 'added' : now ? 'changed' : 'deleted'}`;
  if (!before) return `${what}, and has been taken away.`;
  return change.class !== 'folder' && hasLostCopy(change)
    ? `${what}, and is too large to have been kept: restore it from git.`
    : `${what}, and has been put back.`;
}

/** Gives guarded folders their modes back. That comes first, since a folder that cannot be read hides its files. */
export function undoFolderModes(
  tree: GuardedTree,
  changes: readonly PathChange[],
  done: readonly string[] = [],
): { changes: readonly PathChange[]; violations: string[] } {
  const { policy, index } = tree;
  const undone = changes.filter(({ path, class: pathClass, before, now }) => {
    if (pathClass !== 'folder' || !before || !now || before.mode === now.mode || done.includes(path)) return false;
    return !isAccessible(now.mode) || policy.guardedKindOf(`${path}/file`) !== undefined;
  });
  if (undone.length === 0) return { changes, violations: [] };
  for (const { path, before } of undone) if (before) chmodSync(at(policy.ws, path), before.mode & 0o7777);
  const again = index.compare(pathsOf([...changes.filter((change) => change.class !== 'folder'), ...undone]), 'all');
  const below = undoFolderModes(tree, again, [...done, ...pathsOf(undone)]);
  return { ...below, violations: [...undone.map((change) => describe(policy, change)), ...below.violations] };
}

/** Whether the engine made a change to a guarded file, or the call was allowed to. Fills `harmless` if not. */
function isAllowed(
  policy: Policy,
  { path, before, now }: PathChange,
  exemptions: Exemptions,
  harmless: Draft[],
): boolean {
  if (exemptions.wasChangedByGit(path)) return true;
  const isReadable = now?.isFile() && now.size <= GUARDED_BUDGET.fileBytes && (!before || before.mode === now.mode);
  if (!policy.rootKindOf(path) || (now && !isReadable)) return false;
  const bytes = now && readFileSync(at(policy.ws, path));
  if (isReformatted(path, localBytes(before?.copy), bytes)) return true;
  if (!bytes || !isAppendOnly(path)) return exemptions.receipts().has(fileReceipt(path, bytes));
  const growth = judgeGrowth(path, localBytes(before?.copy), bytes, policy.ws.key, exemptions.receipts());
  if (!growth.isSound) harmless.push(...growth.harmless);
  return growth.isSound;
}

/** Returns a sentence for each violation, and the changes as they stand afterwards. */
export async function undoGuarded(
  tree: GuardedTree,
  changes: readonly PathChange[],
  exemptions: Exemptions,
): Promise<{ changes: readonly PathChange[]; violations: string[] }> {
  const { policy, index } = tree;
  /** Entries that a call appended beside a forbidden one. They are appended again once the ledger is back. */
  const harmless: Draft[] = [];
  const isAllLost = changes.some((change) => change.path === ADLC && change.class === 'folder' && !change.now);
  const violations = changes
    .filter((change) => change.class === 'guarded' || (change.class === 'note' && isAllLost))
    .filter((change) => index.differs(change) && !isAllowed(policy, change, exemptions, harmless));
  const undone = violations.filter((change) => !hasLostCopy(change));
  if (undone.length > 0) await undo(tree, undone);
  const addedFolders = pathsOf(changes.filter((change) => change.class === 'folder' && !change.before)).filter(
    (folder) => policy.rootKindOf(folder) || undone.some(({ path }) => isWithin(path, folder)),
  );
  for (const folder of addedFolders.reverse()) catching(isSystemError, () => rmdirSync(at(policy.ws, folder)));
  const after = undone.length > 0 || addedFolders.length > 0 ? index.restat(changes) : changes;
  if (harmless.length > 0) append(policy.ws, harmless);
  const appended = harmless.length > 0 ? index.compare([], 'all').filter(({ path }) => isAppendOnly(path)) : [];
  return {
    changes: [...after.filter(({ path }) => !pathsOf(appended).includes(path)), ...appended],
    violations: violations.map((change) => describe(policy, change)),
  };
}

/**
 * Keeps each version that a call replaced and git lacks, unless the model both wrote and replaced it by name. Also notes
 * the hidden files that the call named. Returns a sentence if something could not be kept.
 */
export function keepReplaced({ policy: { ws, active }, index }: GuardedTree, changes: readonly PathChange[]): string[] {
  if (!active) return [];
  const { named } = index;
  const differing = changes.filter((change) => index.differs(change));
  const replaced = differing.filter(({ path, class: pathClass, before }) =>
    named.has(path)
      ? before?.author && before.author !== 'model'
      : before?.author && (pathClass === 'source' || !index.isHidden(path)),
  );
  const byOwner = Map.groupBy(replaced, ({ before }) => (before?.author === 'person' ? 'person' : 'call'));
  for (const [owner, batch] of byOwner) keepVersions(ws, owner, versionsBefore(batch));
  for (const { before } of replaced) if (before) before.author = undefined;
  const hidden = differing.filter(({ path }) => named.has(path) && index.isHidden(path));
  rememberIgnoredWrites(
    ws,
    active.ticket.id,
    hidden.map(({ path, before }) => ({ path, isNew: !before })),
  );
  const lost = byOwner.get('person')?.filter(({ before }) => !before?.copy) ?? [];
  return lost.length > 0
    ? [`What ${listFirst(pathsOf(lost))} contained before this call was past the limits of what is kept.`]
    : [];
}

/** Sentences about the files that the index could not copy. */
export function describeUncopied({ index }: GuardedTree): string[] {
  const seen = index.seen();
  const huge = pathsOf(seen.filter((change) => change.class === 'guarded' && hasLostCopy(change)));
  const uncopied = seen.filter((change) => change.class === 'source' && change.before && !change.before.copy).length;
  return [
    huge.length > 0 && `Too large to keep a copy of: ${listFirst(huge)}. A change there is reported, but not undone.`,
    uncopied > 0 &&
      `${uncopied} files are too large or too many to keep copies of. What a call overwrites there is not kept, and a suppression added to one is caught at the P4 gate, not at once.`,
  ].filter((sentence) => sentence !== false);
}
