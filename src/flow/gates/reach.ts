// What the tests reach, for the P4 gate and for `tests`. It holds nothing.

import { runGuarded } from '../../guard/index.ts';
import { loadSettings } from '../../repo/index.ts';
import {
  describeReach,
  keepRun,
  measureReach,
  type ReachEvidence,
  railTestsIn,
  readRun,
  requestOf,
  runKey,
  type TestEvidence,
} from '../../tests/index.ts';
import type { GateRun } from './gate-run.ts';
import type { GreenCheck } from './green.ts';

/** The evidence of a green run, with what its tests reach. */
export async function withReach(gate: GateRun, { change, run, tests }: GreenCheck): Promise<TestEvidence | undefined> {
  const { ws, host, active } = gate;
  const { id } = active.ticket;
  const { reachSeconds: seconds } = loadSettings(ws);
  if (!run || !tests || seconds === 0) return tests;
  // By the ticket's own files, so that a waiver or a rebase measures nothing again.
  const key = runKey(
    seconds,
    run.command,
    ...change.paths.map((path) => [path, change.baseline.tree.get(path), change.tree.get(path)]),
  );
  const reach =
    readRun<ReachEvidence>(ws, id, 'reach', key) ??
    (await gate.check('what the tests reach', async (check) => {
      const subject = {
        ws,
        change,
        run,
        own: railTestsIn(tests).map(({ file }) => file),
        request: requestOf(ws, active),
      };
      const progress = (lines: readonly string[]): void => check.note(lines.join());
      const { result } = await runGuarded(ws, active, () => measureReach({ ...host, progress }, subject, { seconds }));
      const described = describeReach(result);
      check.note(described.mutants ?? '');
      return described;
    }));
  keepRun(ws, id, 'reach', key, reach);
  return { ...tests, reach };
}
