// Every figure is a ratio of two things measured in turn within this run: npm run bench [-- <part>... <files>...]

import { execFileSync, spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { openWorkspace } from '../src/repo/workspace.ts';
import { append } from '../src/ticket/append.ts';
import { readLedger } from '../src/ticket/ledger.ts';
import { benchCi } from './bench/ci.ts';
import { benchFence } from './bench/fence.ts';
import { benchForge } from './bench/forge.ts';
import { benchGate, benchReach, benchVerify } from './bench/gate.ts';
import { benchResults } from './bench/results.ts';
import { benchReview } from './bench/review.ts';
import { benchSweep } from './bench/sweep.ts';
import { benchTickets } from './bench/tickets.ts';
import { compare, time } from './bench/timing.ts';
import { benchWatch, benchWork } from './bench/work.ts';
import { Pi, stopEveryPi } from './harness/pi.ts';
import { CLEAN_ENV, Project } from './harness/project.ts';
import type { Reply } from './harness/scripted-model.ts';

const CALLS_A_ROUND = 10;
const RAILS = 200;

function projectOf(files: number): Project {
  const source = Array.from({ length: files }, (_, n) => [
    `src/${Math.floor(n / 1000)}/${Math.floor(n / 10)}/${n}.js`,
    `export default ${n};\n`,
  ]);
  const rails = Array.from({ length: RAILS }, (_, n) => [`rails/${n}.js`, `// ${n}\n`]);
  return Project.create({
    ...Object.fromEntries([...source, ...rails]),
    '.adlc/tickets.json': { tickets: [{ id: 'T1', title: 'Bench', scope: ['src/**'], rails: ['rails/**'] }] },
    '.adlc/current-ticket.json': { id: 'T1' },
    '.adlc/config.json': { pi: { test: 'true' } },
  });
}

let made = 0;
const TURNS: Readonly<Record<string, () => Reply>> = {
  'shell write': () => ['bash', { command: `echo ${made} > src/new-${made++}.js` }],
  'shell read': () => ['bash', { command: 'git log -1' }],
  'shell program (every rail is swept)': () => ['bash', { command: `touch src/new-${made++}.js` }],
  'write tool': () => ['write', { path: `src/new-${made++}.js`, content: '0\n' }],
};

const megabytes = ({ pid }: Pi, field: string): number =>
  Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) / 1024;

async function benchTurns(files: number): Promise<void> {
  const project = projectOf(files);
  const startUp = (source: null | undefined) => async (): Promise<number> => {
    const elapsed = await time(() => Pi.start(project, { source }));
    await stopEveryPi();
    return elapsed;
  };
  await compare(`${files} files: start-up`, startUp(undefined), startUp(null), 7);
  const firstCall = async (): Promise<number> => {
    const pi = await Pi.start(project);
    const elapsed = await time(() => pi.sh('true'));
    await pi.stop();
    return elapsed;
  };
  const status = (): Promise<number> => time(() => project.git('status', '--porcelain'));
  await compare(`${files} files: the first call, against git status`, firstCall, status, 3);
  const [ours, bare] = [await Pi.start(project), await Pi.start(projectOf(0), { source: null })];
  for (const pi of [ours, bare]) await pi.sh('true');
  if (!(await ours.write('rails/0.js', '')).isError) throw new Error('The guard is not on.');
  for (const [name, call] of Object.entries(TURNS)) {
    const round = (pi: Pi) => async (): Promise<number> =>
      (await time(() => pi.turn(...Array.from({ length: CALLS_A_ROUND }, call)))) / CALLS_A_ROUND;
    await compare(`${files} files: ${name}`, round(ours), round(bare), 9);
  }
  const added = (field: string): string => (megabytes(ours, field) - megabytes(bare, field)).toFixed(0);
  if (process.platform === 'linux')
    console.log(`${`${files} files: added memory`.padEnd(52)}${added('VmRSS')} MB, ${added('VmHWM')} MB at the peak`);
  await stopEveryPi();
}

const TIMED_READ = `
  import { readLedger } from '${import.meta.resolve('../src/ticket/ledger.ts')}';
  import { openWorkspace } from '${import.meta.resolve('../src/repo/workspace.ts')}';
  const ws = openWorkspace(process.cwd(), {});
  const start = performance.now();
  readLedger(ws);
  console.log(performance.now() - start);`;

/** As a user meets it: each pi and each command reads the whole ledger once. */
const readInNewProcess = (cwd: string | undefined) => async (): Promise<number> =>
  Number(execFileSync(process.execPath, ['--input-type=module', '-e', TIMED_READ], { cwd, env: CLEAN_ENV }));

async function benchLedger(): Promise<void> {
  const [large, small] = [50_000, 5000].map((entries) => {
    const { dir } = projectOf(0);
    append(
      openWorkspace(dir, {}),
      Array.from({ length: entries }, (_, n) => ({ gate: 'note', ticket: `T${n % 50}`, data: { n } })),
    );
    return dir;
  });
  const firstRead =
    (dir = '') =>
    (): Promise<number> =>
      time(() => readLedger(openWorkspace(dir, {})));
  await compare('first read of 50,000 entries, against 5,000', readInNewProcess(large), readInNewProcess(small), 7);
  await compare('the same, over and over in one process', firstRead(large), firstRead(small));
  const [reader, writer] = [openWorkspace(large ?? '', {}), openWorkspace(large ?? '', {})];
  const laterRead = (): Promise<number> => {
    append(writer, [{ gate: 'note' }]);
    return time(() => readLedger(reader));
  };
  await compare('a read after one append, against the first', laterRead, firstRead(large));
}

async function benchStatus(): Promise<void> {
  const project = projectOf(10);
  await compare(
    'status --json, against node -e 0',
    () => time(() => project.cli('status --json')),
    () => time(() => spawnSync(process.execPath, ['-e', '0'], { env: CLEAN_ENV })),
  );
}

const typed = process.argv.slice(2);
const sizes = typed.map(Number).filter(Number.isInteger);
const PARTS: Readonly<Record<string, () => unknown>> = {
  turns: async () => {
    for (const files of sizes.length > 0 ? sizes : [1000, 10_000, 100_000]) await benchTurns(files);
  },
  sweep: () => benchSweep(projectOf(20_000), '20000 files'),
  review: benchReview,
  ledger: benchLedger,
  status: benchStatus,
  tickets: benchTickets,
  gate: benchGate,
  verify: benchVerify,
  reach: benchReach,
  ci: benchCi,
  results: benchResults,
  work: benchWork,
  watch: benchWatch,
  fence: benchFence,
  forge: benchForge,
};
const named = Object.keys(PARTS).filter((name) => typed.includes(name));
console.log('Real pi with a scripted model that answers at once, so nothing hides the overhead.\n');
for (const name of named.length > 0 ? named : Object.keys(PARTS)) await PARTS[name]?.();
