// The candidate: the tree that would be committed for a ticket, which is its base plus its own files.
// The gates, the reviewers, the acceptance and the commit all speak of that tree.

import type { Checkpoint } from '../../machines/vocabulary.ts';
import {
  ancestorsOf,
  at,
  type Baseline,
  baselineOf,
  changedPaths,
  changesInSubmodules,
  codeChanges,
  commitOf,
  commitTree,
  contentRevision,
  IgnoreRules,
  isCache,
  isCodeIn,
  isOurs,
  isSnapshot,
  isTestPath,
  isWithin,
  type Listing,
  listWorkTree,
  lstat,
  nowInSeconds,
  type Overlay,
  overlaid,
  readLocal,
  readWorkLog,
  SUBMODULE,
  type TicketWork,
  type Tree,
  takeCheckpoint,
  uncommitted,
  type Workspace,
  workTree,
  writeLocal,
} from '../repo/index.ts';
import { allSteps } from './history.ts';
import { readLedger } from './ledger.ts';
import { type IgnoredWrite, readLocalRecord, updateLocalRecord } from './local-record.ts';
import { amendmentsOf, modelStrays, Ownership, ownershipOf, withSlices } from './ownership.ts';
import type { ActiveTicket } from './state.ts';
import type { Ticket } from './ticket.ts';

export interface Scan {
  readonly listing: Listing;
  readonly tree: Tree;
  readonly revision: string;
}

export interface TreeChange {
  readonly baseline: Baseline;
  readonly tree: Tree;
  readonly paths: readonly string[];
}

/** `tree` and `revision` are the candidate's. Neither it nor the baseline holds the person's uncommitted work. */
export interface Change extends Scan, TreeChange {
  /** The work tree as it is. */
  readonly onDisk: Tree;
  /** The files in which the candidate differs from HEAD. */
  readonly uncommitted: readonly string[];
  /** The files whose uncommitted changes are not the ticket's, so that the candidate leaves them out. */
  readonly leftOut: readonly string[];
  /** Those of them that the person had changed already when the ticket began. */
  readonly kept: ReadonlySet<string>;
  /** The ticket's files that also hold changes which the person kept as their own. */
  readonly mixed: readonly string[];
}

export async function scan(ws: Workspace): Promise<Scan> {
  const listing = await listWorkTree(ws);
  const tree = await workTree(ws, listing);
  return { listing, tree, revision: contentRevision(ws, tree) };
}

export const idsWithSlices = (active: ActiveTicket): string[] => withSlices(active).map(({ id }) => id);

function workOf(ws: Workspace, active: ActiveTicket, began: Checkpoint): TicketWork {
  const ids = idsWithSlices(active);
  const steps = ids.flatMap((id) => allSteps(readLedger(ws), id));
  const ownership = ownershipOf(ws, active);
  const branches = new Set(steps.flatMap(({ onBranch }) => onBranch ?? []));
  const step = active.steps.findLast(({ event }) => event.type === 'person.reopened');
  const reopened = step && { at: Date.parse(step.ts) / 1000, ownFiles: new Set(step.evidence?.ownFiles) };
  return { ids, branches, began, reopened, covers: (path) => ownership.covers(path) };
}

export interface BaselineOptions {
  /** False takes the checkpoint as it is, without what other people's commits have brought since. */
  readonly includeUpstream?: boolean;
}

export function baselineFor(
  ws: Workspace,
  active: ActiveTicket,
  checkpoint: Checkpoint,
  { includeUpstream = true }: BaselineOptions = {},
): Promise<Baseline> {
  const began = active.snapshot.context.base ?? checkpoint;
  return baselineOf(ws, checkpoint, includeUpstream ? workOf(ws, active, began) : undefined);
}

const withOverlay = (tree: Tree, overlay: Overlay): Tree =>
  overlay.length > 0 ? overlaid(new Map(tree), overlay) : tree;

/** Every file that differs from a checkpoint, whoever changed it. */
export async function changesSince(
  ws: Workspace,
  active: ActiveTicket,
  checkpoint: Checkpoint,
  options?: BaselineOptions,
): Promise<TreeChange> {
  const [tree, baseline] = await Promise.all([workTree(ws), baselineFor(ws, active, checkpoint, options)]);
  return compare(ws, baseline, tree);
}

/** What differs between two commits' trees. */
export const changeBetween = (ws: Workspace, before: Tree, tree: Tree): TreeChange => ({
  baseline: { tree: before, upstream: new Set(), complete: true },
  tree,
  paths: codeChanges(ws, before, tree),
});

async function compare(ws: Workspace, baseline: Baseline, now: Tree): Promise<TreeChange> {
  const [was, is] = await changesInSubmodules(ws, baseline.tree, now);
  const [before, tree] = [withOverlay(baseline.tree, was), withOverlay(now, is)];
  return { tree, baseline: { ...baseline, tree: before }, paths: codeChanges(ws, before, tree) };
}

const entriesIn = (tree: Tree, paths: Iterable<string>): Overlay =>
  Array.from(paths, (path) => [path, tree.get(path) ?? null]);

/** By path, what the person had left uncommitted when the ticket began. */
async function keptAtStart(ws: Workspace, base: Checkpoint): Promise<Map<string, string | undefined>> {
  if (base.overlay === null) return new Map();
  const [whole, committed] = await Promise.all([
    baselineOf(ws, base, undefined),
    baselineOf(ws, { ...base, overlay: null }, undefined),
  ]);
  return new Map(changedPaths(committed.tree, whole.tree).map((path) => [path, whole.tree.get(path)]));
}

const ACCEPTED_FILE = 'accepted-uncommitted.json';
const versionOf = (path: string, entry: string | null | undefined): string => `${entry ?? null} ${path}`;
const acceptedVersions = (ws: Workspace): Set<string> => new Set(readLocal<string[]>(ws, ACCEPTED_FILE));

/** A ticket may be accepted and left uncommitted, as slices often are. Later tickets then build on its files. */
export function rememberAccepted(ws: Workspace, { uncommitted, onDisk }: Change): void {
  const earlier = [...acceptedVersions(ws)].filter((version) => uncommitted.includes(version.replace(/^\S+ /, '')));
  writeLocal(ws, ACCEPTED_FILE, [...earlier, ...uncommitted.map((path) => versionOf(path, onDisk.get(path)))]);
}

/** Tells which uncommitted changes are the ticket's. */
function ownChanges(
  ws: Workspace,
  active: ActiveTicket,
  kept: ReadonlyMap<string, string | undefined>,
  onDisk: Tree,
): (path: string) => boolean {
  const [ownership, ids] = [ownershipOf(ws, active), idsWithSlices(active)];
  const strays = new Set(ids.flatMap((id) => [...modelStrays(ws, id)]));
  const edited = kept.size > 0 ? [...readWorkLog(ws, ids, active.snapshot.context.base?.at ?? 0).edits.keys()] : [];
  const mayWriteTests = active.snapshot.hasTag('writesRails') || active.snapshot.context.mayAddTests;
  const isWritten = (path: string): boolean => strays.has(path) || (mayWriteTests ? isTestPath : isSnapshot)(path);
  return (path) => {
    if (!kept.has(path)) return ownership.covers(path) || (!isCache(path) && isWritten(path));
    // The person may go on working in a file that they kept. A path that is a submodule is edited from inside.
    const wasWritten = ownership.rails.has(path) || edited.some((file) => isWithin(file, path));
    return wasWritten && onDisk.get(path) !== kept.get(path);
  };
}

/** `from` is an earlier commit to compare with, in place of the ticket's base. */
export async function changeOf(ws: Workspace, active: ActiveTicket, from?: string): Promise<Change> {
  const commit = commitOf(ws, 'HEAD');
  const recorded = active.steps.length > 0 ? active.snapshot.context.base : null;
  const base = recorded ?? { commit, overlay: null, at: nowInSeconds() };
  const [listing, head, baseline, kept] = await Promise.all([
    listWorkTree(ws),
    commitTree(ws, commit),
    baselineFor(ws, active, { ...base, commit: from ?? base.commit, overlay: null }),
    keptAtStart(ws, base),
  ]);
  // A proposal that names one of the person's files asks to make it the ticket's.
  const given = amendmentsOf(ws, active).flatMap(({ scope, files }) => [...scope, ...files]);
  for (const path of given) kept.delete(path);
  const accepted = acceptedVersions(ws);
  const inherited = new Map([...kept].filter(([path, entry]) => accepted.has(versionOf(path, entry))));
  const onDisk = await workTree(ws, listing);
  const isOwn = ownChanges(ws, active, kept, onDisk);
  const { own = [], others = [] } = Object.groupBy(codeChanges(ws, head, onDisk), (path) =>
    inherited.has(path) || isOwn(path) ? 'own' : 'others',
  );
  const candidate = withOverlay(onDisk, entriesIn(head, others));
  // The base has an earlier ticket's accepted files, and what the person kept and has committed since.
  const inBase = new Map([...kept].filter(([path, entry]) => inherited.has(path) || head.get(path) === entry));
  const before = withOverlay(
    baseline.tree,
    Array.from(inBase, ([path, entry]) => [path, entry ?? null]),
  );
  return {
    ...(await compare(ws, { ...baseline, tree: before }, candidate)),
    listing,
    revision: contentRevision(ws, candidate),
    onDisk,
    uncommitted: own,
    leftOut: others,
    kept: new Set(others.filter((path) => kept.has(path))),
    mixed: own.filter((path) => kept.has(path) && !inBase.has(path)),
  };
}

/** A tree as it would be in this checkout: with the uncommitted changes that the candidate leaves out. */
export const withLeftOut = ({ onDisk, leftOut }: Change, tree: Tree): Tree =>
  withOverlay(tree, entriesIn(onDisk, leftOut));

/** The uncommitted changes that would become a ticket's if it began now. */
export async function uncommittedInTerms(ws: Workspace, ticket: Ticket): Promise<string[]> {
  const ownership = new Ownership(ws, [ticket], [], new IgnoreRules(ws));
  const [isCode, accepted] = [isCodeIn(ws), acceptedVersions(ws)];
  return (ws.gitDir ? await uncommitted(ws, commitOf(ws, 'HEAD')) : [])
    .filter(([path, entry]) => isCode(path) && ownership.covers(path) && !accepted.has(versionOf(path, entry)))
    .map(([path]) => path)
    .sort();
}

/** The base of a ticket that begins now. With `keepsOwn`, all that is uncommitted stays the person's. */
export async function takeBase(ws: Workspace, ticket: Ticket, { keepsOwn = false } = {}): Promise<Checkpoint> {
  const taken = new Set(keepsOwn ? [] : await uncommittedInTerms(ws, ticket));
  return takeCheckpoint(ws, (path) => taken.has(path));
}

// Files that the model wrote where no diff shows them: ignored files, installed packages, and notes in .adlc and .omo.

const CODE =
  /\.([cm]?[jt]sx?|vue|svelte|astro|py[ix]?|rb|php|pl|lua|r|jl|go|rs|zig|swift|dart|java|kts?|scala|groovy|clj|cs|fs|exs?|erl|hs|ml|[ch](c|h|pp|xx)?|mm?|(ba|z)?sh|ps1|sql)$/i;
const INSTALLED_PACKAGE = /(^|\/)(node_modules|\.?venv|site-packages|vendor|\.yarn)\//;

export const isSourceCode = (path: string): boolean => CODE.test(path);

export const isInstalledPackage = (path: string): boolean => INSTALLED_PACKAGE.test(path);

/** `isCache` counts all of node_modules, but an edit of a package there changes what the tests run. */
const isDisposable = (path: string): boolean =>
  isCache(path.replaceAll('node_modules/', '')) || /(^|\/)\.cache\//.test(path);

function stampAt(ws: Workspace, path: string): string | undefined {
  const stats = lstat(at(ws, path));
  return stats && `${stats.size}:${stats.mtimeMs}`;
}

/** `writes` are hidden files that a call named and changed, so none is the output of a build or an install. */
export function rememberIgnoredWrites(ws: Workspace, ticketId: string, writes: readonly IgnoredWrite[]): void {
  const lasting = writes.filter(({ path }) => !isDisposable(path));
  if (lasting.length === 0) return;
  updateLocalRecord(ws, ticketId, (record) => {
    const known = new Map(record.ignoredWrites?.map((write) => [write.path, write]));
    for (const write of lasting)
      known.set(write.path, { ...write, ...known.get(write.path), stamp: stampAt(ws, write.path) });
    return { ignoredWrites: [...known.values()] };
  });
}

/** An edit of a package is gone once an install has replaced the file. */
const existing = (ws: Workspace, ticketId: string): IgnoredWrite[] =>
  (readLocalRecord(ws, ticketId).ignoredWrites ?? [])
    .filter(({ path, stamp }) => lstat(at(ws, path)) && (!isInstalledPackage(path) || stamp === stampAt(ws, path)))
    .sort((a, b) => (a.path < b.path ? -1 : 1));

/** The ignored files that the model wrote and that still exist. The lifecycle's own files and notes are left out. */
export const ignoredWrites = (ws: Workspace, ticketId: string): IgnoredWrite[] =>
  existing(ws, ticketId).flatMap(({ path, isNew }) => (isOurs(path) ? [] : { path, isNew }));

/** The hidden files that the reviewers are told of: the model's own code. */
export const hiddenCode = (ws: Workspace, ticketId: string): string[] =>
  existing(ws, ticketId)
    .map(({ path }) => path)
    .filter((path) => CODE.test(path) && !INSTALLED_PACKAGE.test(path));

/** Such a file is not this repository's to commit. */
export const isInSubmodule = ({ tree }: Pick<Change, 'tree'>, path: string): boolean =>
  ancestorsOf(path).some((folder) => tree.get(folder)?.startsWith(SUBMODULE));
