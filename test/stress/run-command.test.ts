import { spawn } from 'node:child_process';
import { existsSync, mkdirSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { Project, scratchFolder } from '../../scripts/harness/project.ts';
import { packagePath } from '../../src/repo/package.ts';
import { isAlive, runCommand, withTempFolder } from '../../src/repo/processes.ts';

const PATIENTLY = { timeout: 20_000 };

it('a command gets CI=1, and never the ledger’s key or a forge’s token', async () => {
  let stdout = '';
  await runCommand('echo "$CI,$ADLC_MANIFEST_KEY$GH_TOKEN,$NODE_TEST_CONTEXT,$OWN"; echo noise >&2', {
    cwd: scratchFolder(),
    timeoutSeconds: 60,
    env: { CI: '', ADLC_MANIFEST_KEY: 'key', GH_TOKEN: 'token', NODE_TEST_CONTEXT: 'child', OWN: 'own' },
    onStdout: (text) => {
      stdout += text;
    },
  });
  expect(stdout).toBe('1,,,own\n');
});

describe('the processes of a command', () => {
  /** `serve.cjs` starts one in its own group, one in its own session, and if it stays, one with no environment too. */
  function servers() {
    const project = new Project(scratchFolder()).write({
      'serve.cjs': `const stays = process.argv[2];
        const pids = [{}, { detached: true }, { detached: Boolean(stays), env: {} }].map(
          (options) => require('child_process').spawn('/bin/sleep', ['60'], { stdio: 'ignore', ...options }).pid);
        require('fs').writeFileSync('pids', pids.join());
        if (!stays) process.exit();`,
    });
    const started = async () => {
      await expect.poll(() => project.read('pids'), PATIENTLY).toMatch(/^\d+,\d+,\d+$/);
      return project.read('pids').split(',').map(Number);
    };
    return { cwd: project.dir, started };
  }

  it('end when it exits, and no other process does', async () => {
    const { cwd, started } = servers();
    const running = runCommand('node serve.cjs', { cwd, timeoutSeconds: 60 });
    const other = spawn('sleep', ['60'], { cwd });
    onTestFinished(() => void other.kill());
    expect(await running).toMatchObject({ ending: 'exited', code: 0 });
    expect([...(await started()), other.pid].filter(isAlive)).toEqual([other.pid]);
  });

  it('end when it is aborted, while another command goes on', async () => {
    const runs = [servers(), servers()].map(({ cwd, started }) => {
      const stop = new AbortController();
      return {
        stop,
        started,
        result: runCommand('node serve.cjs stay', { cwd, timeoutSeconds: 60, signal: stop.signal }),
      };
    });
    const pids = await Promise.all(runs.map(({ started }) => started()));
    for (const [index, { stop, result }] of runs.entries()) {
      stop.abort();
      expect((await result).ending).toBe('aborted');
      expect(pids.flat().filter(isAlive)).toEqual(pids.slice(index + 1).flat());
    }
  });

  it('end when it times out', async () => {
    const { cwd, started } = servers();
    expect((await runCommand('node serve.cjs stay', { cwd, timeoutSeconds: 3 })).ending).toBe('timed out');
    expect((await started()).filter(isAlive)).toEqual([]);
  });

  it('end when the process that ran it is killed', async () => {
    const { cwd, started } = servers();
    const script = `import(process.argv[1]).then((m) => m.runCommand('node serve.cjs stay', { cwd: '.', timeoutSeconds: 60 }))`;
    const host = spawn(process.execPath, ['-e', script, packagePath('src/repo/processes.ts')], { cwd });
    const pids = await started();
    host.kill('SIGKILL');
    await expect.poll(() => pids.filter(isAlive), PATIENTLY).toEqual([]);
  });
});

it('a temporary folder is removed, with those of dead processes and no others', async () => {
  const prefix = `adlc-pi-test${process.pid}-`;
  const dead = join(tmpdir(), `${prefix}99999999-1.abc`);
  mkdirSync(dead);
  const folder = await withTempFolder(prefix, async (outer) => {
    await expect(withTempFolder(prefix, () => Promise.reject(new Error('no')))).rejects.toThrow('no');
    expect([outer, dead].map(existsSync)).toEqual([true, false]);
    return outer;
  });
  expect(existsSync(folder)).toBe(false);
});
