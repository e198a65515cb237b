// The workers of `adlc-pi work` run their tests side by side, and two suites may want the same port or database.
// Each run leaves a file in a folder that they share, so that a failure can be tried again with no other run beside it.

import { appendFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  type CommandResult,
  isRunning,
  isStartedByModel,
  listNames,
  lstat,
  ownWorkRecord,
  PROCESS_TAG,
  remove,
  sharedPath,
  succeeded,
  type Workspace,
} from '../../repo/index.ts';
import type { TestRun } from '../../tests/index.ts';

const POLL_MS = 100;
/** Grows by a byte whenever a run begins. */
const STARTS = 'starts';

export interface Turn {
  /** Returns whether another run was under way at some time during this one. */
  end(): boolean;
  /** From now on, and for as long as this driver runs, every run goes alone. */
  noteClash(): void;
}

export interface TurnOptions {
  readonly signal?: AbortSignal;
  readonly onWait?: () => void;
}

let nextTurn = 0;

/** Undefined outside a worker's repository, and inside a model's command, which has a turn already. */
export async function takeTurn(ws: Workspace, options: TurnOptions, isAlone = false): Promise<Turn | undefined> {
  const driver = ownWorkRecord(ws)?.owner;
  if (!driver || isStartedByModel(ws)) return undefined;
  const folder = sharedPath(ws, 'suites');
  const clashed = join(folder, `${driver}.clashed`);
  const runs = (): string[] => listNames(folder).filter((name) => /\.(alone|beside)$/.test(name) && isRunning(name));
  const others = (): string[] => runs().filter((name) => !name.startsWith(`${PROCESS_TAG}.`));
  const wait = (): Promise<void> => {
    options.onWait?.();
    return sleep(POLL_MS * (0.5 + Math.random()));
  };
  mkdirSync(folder, { recursive: true });
  for (const name of listNames(folder)) if (name !== STARTS && !isRunning(name)) remove(join(folder, name));
  // pi admits all the calls of a reply before it runs any, so one that waited for the others would wait for ever.
  const mayWait = runs().length === others().length;
  const kind = isAlone || lstat(clashed) ? 'alone' : 'beside';
  const own = join(folder, `${PROCESS_TAG}.${nextTurn++}.${kind}`);
  const isHeldBy = (ending: string): boolean =>
    mayWait && !options.signal?.aborted && others().some((name) => name.endsWith(ending));
  // The file is written before the others are read, so of two that come together, at least one sees the other.
  for (writeFileSync(own, ''); isHeldBy('.alone'); writeFileSync(own, '')) {
    remove(own);
    await wait();
  }
  while (kind === 'alone' && isHeldBy('.beside')) await wait();

  const starts = (): number | undefined => lstat(join(folder, STARTS))?.size;
  appendFileSync(join(folder, STARTS), '.');
  const [startsBefore, hadCompany] = [starts(), others().length > 0];
  return {
    end() {
      remove(own);
      return kind === 'beside' && (hadCompany || starts() !== startsBefore);
    },
    noteClash: () => writeFileSync(clashed, ''),
  };
}

const failuresOf = ({ tests = [], loadFailures = [] }: CommandResult & Partial<TestRun>): number =>
  tests.filter(({ status }) => status === 'failed').length + loadFailures.length;

/** Runs a command, and again alone if it failed beside another. `isExpected` knows a failure that needs no second run. */
export async function runUndisturbed<T extends CommandResult>(
  ws: Workspace,
  run: () => Promise<T>,
  options: TurnOptions & { readonly isExpected?: (result: T) => boolean },
): Promise<T> {
  const turn = await takeTurn(ws, options);
  let hadCompany: boolean | undefined;
  const first = await run().finally(() => (hadCompany = turn?.end()));
  if (!hadCompany || succeeded(first) || first.ending === 'aborted' || options.isExpected?.(first)) return first;
  const alone = await takeTurn(ws, options, true);
  const second = await run().finally(alone?.end);
  if (succeeded(second) || failuresOf(second) < failuresOf(first)) alone?.noteClash();
  return second;
}

// The model's own commands, which cannot be run again behind its back.

/** A word such as `test` or `pytest`, and not a path such as `test/a.js`. */
export const mayRunTests = (command: string): boolean =>
  /(?<![\w.])(\w*tests?|r?spec|check|verify|jest|mocha|ava|phpunit|playwright|tox|nox|make|rake)(?![\w/.])/.test(
    command,
  );

export const showsClash = (output: string): boolean =>
  /EADDRINUSE|address already in use|port is already allocated|database is locked/i.test(output);
