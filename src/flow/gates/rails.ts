// The P3 gate: the rails are written, fail for the right reason, leave no gap, and freeze.

import type { RailMarker } from '../../../machines/vocabulary.ts';
import {
  clip,
  failedCleanly,
  fenced,
  isCredentialsName,
  joinBlocks,
  listFirst,
  MIB,
  readFromDisk,
  readFromTree,
  splitLines,
} from '../../repo/index.ts';
import { plainDiff, railAuditPrompt } from '../../review/index.ts';
import {
  droppedTests,
  findWritten,
  isAllowedInRails,
  markersAddedSince,
  takeFreeze,
  type Written,
  writtenPaths,
} from '../../tests/index.ts';
import { allowedMarkers, type Change, changeOf, governingSpec } from '../../ticket/index.ts';
import { checkCredentials } from './credentials.ts';
import type { CheckHandle, GateRun, PhaseGate } from './gate-run.ts';
import { prepareRails } from './pre-commit.ts';
import { checkRed, type RedCheck } from './red.ts';
import { holdOnGaps } from './spec.ts';
import { checkTies } from './ties.ts';

export function checkWritten({ active }: GateRun, check: CheckHandle, written: Written): void {
  const paths = writtenPaths(written);
  check.note(listFirst(paths, 3));
  if (paths.length === 0) check.hold({ kind: 'no-rails', globs: active.ticket.rails ?? [] });
}

/** A skip or a suppression is ordinary in a test, since the results show what ran. */
async function checkRailMarkers(
  run: GateRun,
  check: CheckHandle,
  change: Change,
  paths: string[],
): Promise<RailMarker[]> {
  const declared: readonly string[] = allowedMarkers(run.active.ticket);
  const added = await markersAddedSince(run.ws, change.baseline.tree, paths);
  for (const found of added)
    if (!isAllowedInRails(found.marker) && !declared.includes(found.marker)) check.hold({ kind: 'suppression', found });
  return added.map(({ path, marker, line }) => ({ path, marker, line }));
}

const MAX_EDITS_CHARS = 20_000;

async function auditPrompt(
  { ws, active }: GateRun,
  change: Change,
  paths: string[],
  ties: readonly string[],
  red?: RedCheck,
): Promise<string> {
  const before = await readFromTree(ws, change.baseline.tree, paths, MIB);
  const files = paths.map((path) => ({
    path,
    text: isCredentialsName(path) ? undefined : readFromDisk(ws, path, MIB)?.toString(),
    hash: change.tree.get(path),
  }));
  const dropped = files.flatMap(({ path, text }) =>
    droppedTests(red?.census, red?.run, path, String(before.get(path) ?? ''), text ?? ''),
  );
  const present = files.filter(({ path, text }) => text !== undefined || change.tree.has(path));
  const edits = files.flatMap(({ path, text }) =>
    text && before.has(path) ? plainDiff(path, String(before.get(path)), text) : [],
  );
  return joinBlocks(
    railAuditPrompt(active.ticket, governingSpec(ws, active)?.text, present, dropped),
    edits.length > 0 &&
      fenced('What has changed in the test files that were there before', clip(edits.join(''), MAX_EDITS_CHARS)),
    ties.length > 0 && fenced('Each criterion, with the tests that are tied to it', ties.join('\n')),
  );
}

/** A new test often needs one more name in a line of imports, which changes no old one. */
const IMPORT = /^\s*(import|from|use|using)\b|\brequire\b/;

async function rewrittenTests(
  { ws }: GateRun,
  change: Change,
  paths: readonly string[],
): Promise<string[] | undefined> {
  const linesOf = (bytes: Buffer | undefined): string[] =>
    splitLines(String(bytes ?? '')).flatMap((line) => (IMPORT.test(line) ? [] : line.replace(/[\s,]/g, '') || []));
  const rewritten = [...(await readFromTree(ws, change.baseline.tree, [...paths], MIB))].flatMap(([path, before]) => {
    const now = new Set(linesOf(readFromDisk(ws, path, MIB)));
    return linesOf(before).every((line) => now.has(line)) ? [] : path;
  });
  return rewritten.length > 0 ? rewritten : undefined;
}

export const railsGate: PhaseGate = async (run) => {
  const { ws, host, active } = run;
  const { ticket } = active;
  let change = await changeOf(ws, active);
  let written = await findWritten(ws, active, change);
  await run.check('rails written', (check) => checkWritten(run, check, written));
  if (run.hasFailed) return undefined;

  const unformatted = await run.check('format', (check) =>
    prepareRails(
      { host, active, check },
      change,
      writtenPaths(written).filter((path) => change.tree.has(path)),
    ),
  );
  change = await changeOf(ws, active);
  written = await findWritten(ws, active, change);
  const markers = await run.check('suppressions', (check) =>
    checkRailMarkers(run, check, change, writtenPaths(written)),
  );
  if (run.hasFailed) return undefined;

  const red = await run.check('tests fail', (check) => checkRed(run, check, change, written));
  if (run.hasFailed) return undefined;
  // The run may have added to the rails, as a runner does that writes its snapshots.
  change = await changeOf(ws, active);
  written = await findWritten(ws, active, change);
  await checkCredentials(run, change);
  const paths = writtenPaths(written);
  const { ties, lines = [] } = (red && (await checkTies(run, change, paths, red))) ?? {};
  if (run.hasFailed) return undefined;
  const freeze = await takeFreeze(ws, ticket, { ...written, markers, ties, results: red?.key });
  const { notes } = await holdOnGaps(run, 'rail-audit', await auditPrompt(run, change, paths, lines, red));
  return {
    event: { type: 'gate.railsRed', freeze, notes },
    result: { gate: 'rails', freeze, red, unformatted },
    evidence: {
      red: red && {
        command: red.run.command,
        exitCode: red.run.code,
        red: red.holds.length === 0 && failedCleanly(red.run),
      },
      rewritten: await rewrittenTests(run, change, paths),
    },
  };
};
