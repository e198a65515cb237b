// What a proposal's files mean for the rails: the new freeze, and whether the amended rails are still red.

import type { Freeze, FrozenItems } from '../../../machines/vocabulary.ts';
import {
  AdlcError,
  canonical,
  commitOf,
  contentRevision,
  type Host,
  isOurs,
  isSnapshot,
  isTestFile,
  isTestPath,
  overlaid,
  type Workspace,
} from '../../repo/index.ts';
import {
  changedItems,
  gainedMarkers,
  isAllowedInRails,
  judgeRed,
  keepRun,
  railsOf,
  readRun,
  runKey,
  splitSource,
  type TestRun,
  testCommandOf,
  writtenIn,
} from '../../tests/index.ts';
import { type ActiveTicket, type Change, changeOf, ownershipOf } from '../../ticket/index.ts';
import { describeHold } from '../gates/holds.ts';
import { prepareProposed } from '../gates/pre-commit.ts';
import { runRed } from '../gates/red.ts';
import { censusFor, withProgress } from '../gates/suite.ts';
import { hashOfText, type ProposedChange, type ProposedFile, readProposed } from './proposal-request.ts';

export interface Refreeze {
  /** Absent before P4, and where no file is touched. */
  readonly freeze?: Freeze;
  /** The amended rails pass with the code from before the ticket, or the last of them is deleted. */
  readonly weakness?: 'not-red' | 'none-left';
  /** It was seen that each amended test file still fails with the code from before the ticket. */
  readonly staysRed?: boolean;
}

const bytesOf = ({ content }: ProposedFile): Buffer | undefined =>
  content === null ? undefined : Buffer.from(content);

const hasOwnTests = ({ written = [], support = [], rails, inline = {} }: Freeze): boolean =>
  written.some((path) => path in rails && (isTestFile(path) || !support.includes(path))) ||
  Object.values(inline).some((items) => Object.values(items).some(Boolean));

/** Only the proposed files freeze anew, so that a yes blesses no other change. */
async function freezeWith(
  ws: Workspace,
  active: ActiveTicket,
  change: Change,
  frozen: Freeze,
  files: readonly ProposedFile[],
): Promise<Freeze> {
  const [named, scope] = [railsOf(ws, active.ticket, frozen), ownershipOf(ws, active).scope];
  const support = files
    .map(({ path }) => path)
    .filter((path) => !named.has(path) && isTestPath(path) && !scope.matches(path));
  const rails = files.filter(({ path }) => named.has(path) || support.includes(path));
  const inline: Record<string, FrozenItems> = { ...frozen.inline };
  for (const file of files.filter(({ path }) => path in inline)) {
    const before = await splitSource(file.path, readProposed(ws, file.path));
    inline[file.path] = { ...inline[file.path], ...changedItems(before, await splitSource(file.path, bytesOf(file))) };
  }
  const edits = files
    .filter((file) => rails.includes(file) || file.path in inline)
    .map((file) => ({ path: file.path, before: readProposed(ws, file.path), after: bytesOf(file) }));
  const markers = gainedMarkers(edits, () => true).added.filter(({ marker }) => isAllowedInRails(marker));
  const hashes = overlaid(
    new Map(Object.entries(frozen.rails)),
    rails.map(({ path, content }) => [path, hashOfText(content)]),
  );
  const { written } = writtenIn(active, frozen, change);
  return {
    ...frozen,
    rails: Object.fromEntries(hashes),
    written: [...new Set([...written, ...rails.map(({ path }) => path)])],
    support: [...(frozen.support ?? []), ...support],
    inline,
    markers: [...(frozen.markers ?? []), ...markers.map(({ path, marker, line }) => ({ path, marker, line }))],
    commit: commitOf(ws, 'HEAD'),
  };
}

/** A rail freezes byte for byte, so the project's formatter and hook have their turn before anyone is asked. */
export async function withTidyRails(host: Host, active: ActiveTicket, change: ProposedChange): Promise<ProposedChange> {
  const { freeze } = active.snapshot.context;
  const isRail = (path: string): boolean =>
    freeze !== null && railsOf(host.ws, active.ticket, freeze).has(path) && !isSnapshot(path);
  const rails = new Map(
    change.files.flatMap(({ path, content }) =>
      content !== null && isRail(path) ? [[path, Buffer.from(content)]] : [],
    ),
  );
  if (rails.size === 0) return change;
  const tidied = await withProgress(host, active, 'format', (context) => prepareProposed(context, rails));
  return {
    ...change,
    files: change.files.map((file) => ({ ...file, content: tidied.get(file.path)?.toString() ?? file.content })),
  };
}

/** Throws for a rail that does not parse, since once frozen it could never pass. */
export async function refreeze(host: Host, active: ActiveTicket, files: readonly ProposedFile[]): Promise<Refreeze> {
  const { ws } = host;
  const frozen = active.snapshot.context.freeze;
  const code = files.filter(({ path }) => !isOurs(path));
  if (!frozen || code.length === 0) return {};
  const change = await changeOf(ws, active);
  const freeze = await freezeWith(ws, active, change, frozen, code);
  const changesTests = ({ path }: ProposedFile): boolean =>
    freeze.rails[path] !== frozen.rails[path] ||
    canonical(freeze.inline?.[path] ?? {}) !== canonical(frozen.inline?.[path] ?? {});
  const amended = code.filter(changesTests);
  const command = testCommandOf(ws);
  if (amended.length === 0) return { freeze };
  const paths = amended.filter(({ content }) => content !== null).map(({ path }) => path);
  if (!command || paths.length === 0) {
    const weakness = hasOwnTests(frozen) && !hasOwnTests(freeze) ? 'none-left' : undefined;
    return { freeze: { ...freeze, results: undefined }, weakness };
  }

  const written = writtenIn(active, freeze, change);
  const setUp = code.filter(({ path }) => path in frozen.runner);
  const proposed = new Map([...amended, ...setUp].map((file) => [file.path, bytesOf(file)]));
  const results = runKey(command, contentRevision(ws, change.baseline.tree), freeze.rails, freeze.inline, setUp);
  const kept = readRun<TestRun>(ws, active.ticket.id, 'proposed', results);
  const { run, census } = await withProgress(
    host,
    active,
    'the amended rails, with the code from before the ticket',
    async (context) =>
      kept
        ? { run: kept, census: await censusFor(context, change, kept) }
        : runRed(context, command, change, written, proposed),
  );
  if (run.ending === 'aborted') throw new AdlcError('The proposal was aborted.');
  const red = judgeRed({ run, census, written: paths, rails: results, isRewritten: () => true, canSupply: () => true });
  const unparsed = red.holds.find(({ kind }) => kind === 'rail-does-not-parse');
  if (unparsed) throw new AdlcError(describeHold(unparsed));
  keepRun(ws, active.ticket.id, 'proposed', results, run);
  // Other rails may still be red, which says nothing of these.
  const redFiles = [...red.failing, ...red.waiting].map(({ file }) => file);
  const isRed = redFiles.some((file) => file === undefined || paths.includes(file) || !paths.every(isTestFile));
  const namesFiles = redFiles.some((file) => file !== undefined);
  const isNotRed = red.holds.length > 0 || (run.runners.length > 0 && !isRed);
  const staysRed = !isNotRed && (!namesFiles || paths.filter(isTestFile).every((path) => redFiles.includes(path)));
  return { freeze: { ...freeze, results }, weakness: isNotRed ? 'not-red' : undefined, staysRed };
}

/**
 * Whether a change only edits or adds the ticket's own tests, and leaves them red. It may not touch an older test,
 * delete one, skip one, change how tests run, or cover an edit that was made to a frozen file since.
 */
export async function onlyMendsOwnRails(
  ws: Workspace,
  { snapshot }: ActiveTicket,
  { scope, markers, files }: ProposedChange,
  { freeze, staysRed }: Refreeze,
): Promise<boolean> {
  const frozen = snapshot.context.freeze;
  if (!frozen || !freeze || !staysRed || scope.length + markers.length > 0) return false;
  if (freeze.markers?.length !== (frozen.markers ?? []).length) return false;
  const isOwn = async (file: ProposedFile): Promise<boolean> => {
    const { path, before, content } = file;
    if (content === null || path in frozen.runner) return false;
    if (frozen.inline?.[path])
      return (await splitSource(path, readProposed(ws, path))).code === (await splitSource(path, bytesOf(file))).code;
    return before === null
      ? path in freeze.rails
      : before === frozen.rails[path] && frozen.written?.includes(path) === true;
  };
  return (await Promise.all(files.map(isOwn))).every(Boolean);
}
