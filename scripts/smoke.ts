// Installs one version of pi beside the project and checks that the package works in it: npm run smoke -- 1.10.0
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { SAMPLE } from './demo/story.ts';
import { Pi, stopEveryPi } from './harness/pi.ts';
import { Project, scratchFolder } from './harness/project.ts';

const [version = ''] = process.argv.slice(2);
assert.match(version, /^(latest|\d+\.\d+\.\d+[\w.-]*)$/, 'Name a pi version, such as 1.10.0 or latest.');
const folder = scratchFolder();
execFileSync(
  'npm',
  [
    'install',
    '--prefix',
    folder,
    '--ignore-scripts',
    '--no-audit',
    '--no-fund',
    `@earendil-works/pi-coding-agent@${version}`,
  ],
  { stdio: 'inherit' },
);
const program = join(folder, 'node_modules', '.bin', 'pi');

const project = Project.create({
  ...SAMPLE,
  '.adlc/tickets.json': { tickets: [{ id: 'T1', title: 'Smoke', rails: ['test/**'] }] },
  '.adlc/current-ticket.json': { id: 'T1' },
});
try {
  const pi = await Pi.start(project, { program });
  assert.ok((await pi.write('test/cart.test.js', '')).isError, 'a write to a rail is refused');
  assert.ok((await pi.sh('ls test/* | xargs rm')).isError, 'a deleted rail is noticed');
  assert.equal(project.read('test/cart.test.js'), SAMPLE['test/cart.test.js']);
  assert.ok(pi.model.last?.system.includes('T1: Smoke'), 'the doctrine reaches the model');
  await pi.turn(
    ['write', { path: 'src/one.js', content: 'export const one = 1;\n' }],
    ['adlc_advance', {}],
    ['adlc_prosecute', {}],
  );
  assert.equal(project.status().phase, 'P6');
  await pi.slash('/adlc-handoff');
  await pi.slash('/adlc-accept');
  await pi.use('adlc_advance');
  assert.equal(project.status('T1').phase, 'done');
  assert.deepEqual(pi.errors, []);
  console.log(
    `adlc-pi works in pi ${execFileSync(program, ['--version'], { encoding: 'utf8' }).trim()}, with a scripted model.`,
  );
} finally {
  await stopEveryPi();
}
