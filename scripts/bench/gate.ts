// What the P4 gate adds to the test command that it runs.
import { execSync } from 'node:child_process';
import { Pi } from '../harness/pi.ts';
import { CLEAN_ENV, Project } from '../harness/project.ts';
import { compare, time } from './timing.ts';

const COMMAND = 'node --test --test-concurrency=1';
const FILES = 10;
const SLOW_FILE = `const test = require('node:test');
for (let n = 0; n < 100; n++) test('case ' + n, () => new Promise((done) => setTimeout(done, 4)));
`;

export async function benchGate(): Promise<void> {
  const project = Project.create({
    ...Object.fromEntries(Array.from({ length: FILES }, (_, n) => [`test/${n}.test.js`, SLOW_FILE])),
    '.adlc/tickets.json': { tickets: [{ id: 'T1', title: 'Bench', scope: ['src/**'], rails: ['test/**'] }] },
    '.adlc/config.json': { pi: { test: COMMAND } },
  });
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
  const bare = (): Promise<number> => time(() => execSync(COMMAND, { cwd: project.dir, env: CLEAN_ENV }));
  await compare('the P4 gate on 1,000 tests, against the bare command', gate, bare, 3);
  await pi.stop();
}
