// What the P4 gate and `verify` add to the test command that they run.
import { execSync } from 'node:child_process';
import { Pi } from '../harness/pi.ts';
import { CLEAN_ENV, Project } from '../harness/project.ts';
import { compare, time } from './timing.ts';

const COMMAND = 'node --test --test-concurrency=1';
const FILES = 10;
const SLOW_FILE = `const test = require('node:test');
for (let n = 0; n < 100; n++) test('case ' + n, () => new Promise((done) => setTimeout(done, 4)));
`;

const SUITE = Object.fromEntries(Array.from({ length: FILES }, (_, n) => [`test/${n}.test.js`, SLOW_FILE]));
const TICKETS = { tickets: [{ id: 'T1', title: 'Bench', scope: ['src/**'], rails: ['test/**'] }] };
const FILES_OF_PROJECT = {
  ...SUITE,
  '.gitignore': 'node_modules/\n',
  '.adlc/tickets.json': TICKETS,
  '.adlc/config.json': { pi: { test: COMMAND, freshBuild: false, reachSeconds: 0 } },
};

const bareIn = (project: Project) => (): Promise<number> =>
  time(() => execSync(COMMAND, { cwd: project.dir, env: CLEAN_ENV }));

export async function benchGate(): Promise<void> {
  const project = Project.create(FILES_OF_PROJECT);
  // 300 MB in 15,000 files.
  const module = 'x'.repeat(20_000);
  for (let n = 0; n < 15_000; n++) project.write({ [`node_modules/p${n % 500}/${n}.js`]: module });
  project.cli('triage trivial --ticket T1 --yes');
  const pi = await Pi.start(project);
  let version = 0;
  const gate = async (): Promise<number> => {
    // New content, or the kept result would serve.
    project.write({ 'src/index.js': `// ${version++}\n` });
    const elapsed = await time(async () => {
      const { isError, text } = await pi.use('adlc_advance');
      if (isError) throw new Error(text);
    });
    project.cli('rollback P4 --yes');
    return elapsed;
  };
  await compare('the P4 gate on 1,000 tests, against the bare command', gate, bareIn(project), 3);
  await pi.stop();
}

export async function benchVerify(): Promise<void> {
  const project = Project.create(FILES_OF_PROJECT);
  const run = (args: string): void => {
    const { code, text } = project.cli(args);
    if (code !== 0) throw new Error(text);
  };
  project.git('checkout', '-qb', 'work');
  run('triage bounded --ticket T1 --yes');
  project.write({ 'test/new.test.js': "require('node:test')('new', () => void require('../src/index.js'));\n" });
  run('next --yes');
  project.write({ 'src/index.js': '\n' });
  run('next --yes');
  project.commit('Build');
  await compare(
    'verify on 1,000 tests, against the bare command',
    () => time(() => run('verify --base main')),
    bareIn(project),
    3,
  );
}

export async function benchReach(): Promise<void> {
  const test = `const { equal } = require('node:assert');\nconst all = require('../src/index.js');
require('node:test')('new', () => all.forEach((times, n) => equal(times(7), 7 * n)));\n`;
  let version = 0;
  const gateWith = (reachSeconds: number): (() => Promise<number>) => {
    const project = Project.create({
      ...FILES_OF_PROJECT,
      '.adlc/config.json': { pi: { test: COMMAND, reachSeconds } },
    });
    project.cli('triage bounded --ticket T1 --yes');
    project.write({ 'test/new.test.js': test }).cli('next --yes');
    return async () => {
      // New content, or the kept result would serve.
      const code = Array.from({ length: 50 }, (_, n) => `  (a) => a * ${n},\n`).join('');
      project.write({ 'src/index.js': `// ${version++}\nmodule.exports = [\n${code}];\n` });
      const elapsed = await time(() => {
        const { text } = project.cli('next');
        if (!text.includes(reachSeconds > 0 ? '12 mutants' : 'P4 gate passed')) throw new Error(text);
      });
      project.cli('rollback P4 --yes');
      return elapsed;
    };
  };
  await compare('the P4 gate with 12 mutants, against without', gateWith(30), gateWith(0), 3);
}
