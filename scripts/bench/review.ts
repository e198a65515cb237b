// What a review costs: in time, and in bytes that a provider's cache cannot serve.
import { setTimeout as sleep } from 'node:timers/promises';
import { Pi } from '../harness/pi.ts';
import { Project } from '../harness/project.ts';
import { submits } from '../harness/scripted-model.ts';
import { compare, time } from './timing.ts';

const MODEL_MS = 1000;
const LARGE_CHANGE = Array.from({ length: 1000 }, (_, n) => `${`export const value${n} = ${n};`.padEnd(39)}\n`).join(
  '',
);

async function built(content: string): Promise<Pi> {
  const pi = await Pi.start(
    Project.create({
      '.adlc/tickets.json': { tickets: [{ id: 'T1', title: 'Bench', scope: ['src/**'] }] },
      '.adlc/current-ticket.json': { id: 'T1' },
      '.adlc/config.json': { pi: { test: 'true' } },
    }),
  );
  await pi.turn(['write', { path: 'src/a.js', content }], ['adlc_advance', {}]);
  return pi;
}

const requestsOf = (pi: Pi): Buffer[] => pi.model.childRequests.map(({ body }) => Buffer.from(body));

async function cleanReview(content: string, modelMs: number): Promise<{ ms: number; requests: Buffer[] }> {
  const pi = await built(content);
  pi.model.child = () => sleep(modelMs, undefined);
  const ms = await time(async () => {
    const { isError, text } = await pi.use('adlc_prosecute');
    if (isError) throw new Error(text);
  });
  await pi.stop();
  return { ms, requests: requestsOf(pi) };
}

function commonStart(a: Buffer, b: Buffer): number {
  const differs = a.findIndex((byte, index) => byte !== b[index]);
  return differs < 0 ? a.length : differs;
}

/** For each request, the bytes that no earlier one began with. */
const newBytes = (requests: readonly Buffer[]): number[] =>
  requests.map(
    (body, index) => body.length - Math.max(0, ...requests.slice(0, index).map((old) => commonStart(body, old))),
  );

const sum = (numbers: readonly number[]): number => numbers.reduce((total, each) => total + each, 0);

const printRatio = (name: string, bytes: number, against: number): void =>
  console.log(`${name.padEnd(52)}${(bytes / against).toFixed(2)}×  (${bytes} bytes, against ${against})`);

/** The first review ends in its first round, with one finding. The second is clean, and so has two rounds. */
async function benchAfterFix(): Promise<void> {
  const pi = await built(LARGE_CHANGE);
  const place = { file: 'src/a.js', line_start: 501, line_end: 501 };
  const words = { title: 'Off by one', body: 'It must be 501.', evidence: '= 500', recommendation: '', pattern: '' };
  const answers: Record<string, object> = {
    'adlc-prosecutor-correctness': { findings: [{ severity: 'high', ...place, ...words }] },
    'adlc-prosecutor-verifier': { real: true, reason: 'traced', repro: 'value500' },
  };
  pi.model.child = ({ charter = '' }) => answers[charter] && submits(answers[charter]);
  await pi.use('adlc_prosecute');
  const first = pi.model.childRequests.length;
  pi.model.child = () => undefined;
  const fix = { path: place.file, content: LARGE_CHANGE.replace('= 500;', '= 501;') };
  const outcomes = await pi.turn(['write', fix], ['adlc_advance', {}], ['adlc_prosecute', {}]);
  await pi.stop();
  for (const { isError, text } of outcomes) if (isError) throw new Error(text);
  const bytes = newBytes(requestsOf(pi));
  printRatio('after a one-line fix: new bytes, against the first', sum(bytes.slice(first)), sum(bytes.slice(0, first)));
}

export async function benchReview(): Promise<void> {
  await compare(
    'clean review, against two rounds of model time',
    async () => (await cleanReview('1\n', MODEL_MS)).ms,
    () => time(() => sleep(2 * MODEL_MS)),
    3,
  );
  const { requests } = await cleanReview(LARGE_CHANGE, 0);
  printRatio(
    '40 KB review: new bytes, against one request',
    sum(newBytes(requests)),
    requests[0]?.length ?? Number.NaN,
  );
  await benchAfterFix();
}
