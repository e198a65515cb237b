// How the time and memory to read a run's results grow with their number.
import { execFileSync } from 'node:child_process';
import { packagePath } from '../../src/repo/package.ts';
import { CLEAN_ENV, Project } from '../harness/project.ts';
import { median } from './timing.ts';

const ROUNDS = 3;
const MOCHA = packagePath('node_modules', 'mocha', 'bin', 'mocha.js');

/** The command prints the time as it ends, so only the reading is timed. Its own memory is another process's. */
const TIMED_READ = `
  import { runTests } from '${import.meta.resolve('../../src/tests/run-tests.ts')}';
  const options = { cwd: process.cwd(), timeoutSeconds: 600 };
  await runTests('true', options);
  const before = process.memoryUsage.rss();
  const run = await runTests('node "$MOCHA" --reporter min && node -p "Date.now()"', options);
  const ms = Date.now() - Number(run.output.trim().split('\\n').at(-1));
  const megabytes = (process.resourceUsage().maxRSS * 1024 - before) / 2 ** 20;
  console.log(JSON.stringify({ tests: run.tests.length, ms, megabytes }));`;

interface Sample {
  readonly tests: number;
  readonly ms: number;
  readonly megabytes: number;
}

function readerOf(tests: number): () => Sample {
  const text = `for (let n = 0; n < ${tests / 10}; n++) it('adds the numbers up to ' + n, () => {});`;
  const { dir } = Project.create(Object.fromEntries(Array.from({ length: 10 }, (_, n) => [`test/${n}.cjs`, text])));
  return () => {
    const argv = ['--input-type=module', '-e', TIMED_READ];
    const sample: Sample = JSON.parse(
      execFileSync(process.execPath, argv, { cwd: dir, env: { ...CLEAN_ENV, MOCHA } }).toString(),
    );
    if (sample.tests !== tests) throw new Error(`Read ${sample.tests} results of ${tests}.`);
    return sample;
  };
}

export function benchResults(): void {
  const [readLarge, readSmall] = [readerOf(100_000), readerOf(10_000)];
  const rounds = Array.from({ length: ROUNDS }, () => ({ large: readLarge(), small: readSmall() }));
  const middle = (of: (round: { large: Sample; small: Sample }) => number): number => median(rounds.map(of));
  const ratio = middle(({ large, small }) => large.ms / small.ms).toFixed(2);
  const times = `${middle(({ large }) => large.ms)} ms against ${middle(({ small }) => small.ms)} ms`;
  console.log(`${'reading 100,000 test results, against 10,000'.padEnd(52)}${ratio}×  (${times})`);
  const added = middle(({ large }) => large.megabytes).toFixed(0);
  console.log(`${'reading 100,000 test results: added memory'.padEnd(52)}${added} MB at the peak`);
}
