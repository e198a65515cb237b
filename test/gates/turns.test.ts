// Suites of two workers that disturb each other. A second process holds the other worker's turn.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect, it, onTestFinished } from 'vitest';
import { Backlog, ticketFor } from '../../scripts/harness/backlog.ts';
import { CLEAN_ENV } from '../../scripts/harness/project.ts';
import { mayRunTests, runUndisturbed } from '../../src/flow/work/turns.ts';
import { Claim, openWorktree } from '../../src/flow/work/worktree.ts';
import { packagePath } from '../../src/repo/package.ts';
import { runCommand } from '../../src/repo/processes.ts';
import { openWorkspace } from '../../src/repo/workspace.ts';

/** Takes a turn and the folder `busy` at each line of input, and gives both back at the next. */
const OTHER = `
  import { mkdirSync, rmdirSync } from 'node:fs';
  import { createInterface } from 'node:readline';
  const { takeTurn } = await import(${JSON.stringify(packagePath('src/flow/work/turns.ts'))});
  const { openWorkspace } = await import(${JSON.stringify(packagePath('src/repo/workspace.ts'))});
  let turn;
  for await (const _ of createInterface({ input: process.stdin })) {
    if (turn) turn = void (rmdirSync('../busy'), turn.end());
    else (turn = await takeTurn(openWorkspace('.'), {})), mkdirSync('../busy');
    console.log();
  }`;

it('a suite that fails beside another runs again alone, and once that has helped, all run alone', async () => {
  const home = openWorkspace(new Backlog({ a: {}, b: {} }).project.dir, CLEAN_ENV);
  const a = await openWorktree(new Claim(home, ticketFor('a')), 'HEAD');
  const b = await openWorktree(new Claim(home, ticketFor('b')), 'HEAD');
  const other = spawn(process.execPath, ['--input-type=module', '-e', OTHER], { cwd: b.root, env: CLEAN_ENV });
  onTestFinished(() => void other.kill());
  const toggle = () => once(other.stdin.write('\n') && other.stdout, 'data');
  /** The exit code of each run. The other's turn ends only when this one waits for it. */
  const codesOf = async (command, isExpected = () => false) => {
    const codes = [];
    const run = async () => {
      const result = await runCommand(command, { cwd: a.root, timeoutSeconds: 60 });
      return codes.push(result.code) && result;
    };
    let given: Promise<unknown> | undefined;
    const { code } = await runUndisturbed(a, run, { isExpected, onWait: () => (given ??= toggle()) });
    await given;
    expect(code).toBe(codes.at(-1));
    return codes;
  };
  const needsIt = 'test ! -e ../busy';

  expect(await codesOf('exit 3')).toEqual([3]);
  await toggle();
  expect(await codesOf('true')).toEqual([0]);
  expect(await codesOf('exit 3', () => true)).toEqual([3]);
  expect(await codesOf('exit 3')).toEqual([3, 3]);
  await toggle();
  expect(await codesOf(needsIt)).toEqual([1, 0]);
  await toggle();
  expect(await codesOf(needsIt)).toEqual([0]);
});

it.each([
  ['npm run test:unit', true],
  ['cd api && python -m pytest tests/a.py', true],
  ['node --test', true],
  ['./node_modules/.bin/vitest run', true],
  ['cat test/a.test.js', false],
  ['git status', false],
])('`%s` may run tests: %s', (command, expected) => expect(mayRunTests(command)).toBe(expected));
