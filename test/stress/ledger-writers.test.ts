import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect, it } from 'vitest';
import { packagePath } from '../../src/repo/package.ts';
import { entriesOf, readLedger, verifyLedger } from '../../src/ticket/ledger.ts';
import { Project, workspace } from '../support.ts';

const FLAT = '.adlc/manifest.jsonl';

it.each([
  ['segmented', {}],
  ['flat', { [FLAT]: '' }],
])('twenty writers of a %s ledger, some killed midway, lose no acknowledged entry', async (_, files) => {
  const project = Project.create({ a: '', ...files });
  const script = `
    import { writeSync } from 'node:fs';
    await import('${packagePath('bin/load.js')}');
    const { append } = await import('${packagePath('src/ticket/append.ts')}');
    const ws = (await import('${packagePath('src/repo/workspace.ts')}')).openWorkspace('.');
    for (let n = 0; n < 12; n++) writeSync(1, append(ws, [{ gate: 'note', data: process.pid + ':' + n }])[0].data + '\\n');`;
  const writers = Array.from({ length: 20 }, async (__, index) => {
    const child = spawn(process.execPath, ['--input-type=module', '-e', script], {
      cwd: project.dir,
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    let output = '';
    child.stdout.on('data', (data) => {
      output += data;
      if (index % 3 === 0) child.kill('SIGKILL');
    });
    const [code, signal] = await once(child, 'close');
    expect(signal ?? code).toBeOneOf(index % 3 === 0 ? ['SIGKILL', 0] : [0]);
    return output.split('\n').filter(Boolean);
  });
  const acknowledged = (await Promise.all(writers)).flat();
  expect(acknowledged.length).toBeGreaterThanOrEqual(13 * 12 + 7);
  expect(verifyLedger(workspace(project)).valid).toBe(true);
  expect(entriesOf(readLedger(workspace(project))).map(({ data }) => data)).toEqual(
    expect.arrayContaining(acknowledged),
  );
});
