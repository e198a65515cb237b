// What a clean review costs: in time, and in bytes that a provider's cache cannot serve.
import { setTimeout as sleep } from 'node:timers/promises';
import { Pi } from '../harness/pi.ts';
import { Project } from '../harness/project.ts';
import { compare, time } from './timing.ts';

const MODEL_MS = 1000;
const LARGE_CHANGE = Array.from({ length: 1000 }, (_, n) => `${`export const value${n} = ${n};`.padEnd(39)}\n`).join(
  '',
);

async function cleanReview(content: string, modelMs: number): Promise<{ ms: number; requests: string[] }> {
  const pi = await Pi.start(
    Project.create({
      '.adlc/tickets.json': { tickets: [{ id: 'T1', title: 'Bench', scope: ['src/**'] }] },
      '.adlc/current-ticket.json': { id: 'T1' },
      '.adlc/config.json': { pi: { test: 'true' } },
    }),
  );
  await pi.turn(['write', { path: 'src/a.js', content }], ['adlc_advance', {}]);
  pi.model.child = () => sleep(modelMs, undefined);
  const ms = await time(async () => {
    const { isError, text } = await pi.use('adlc_prosecute');
    if (isError) throw new Error(text);
  });
  await pi.stop();
  return { ms, requests: pi.model.childRequests.map(({ body }) => body) };
}

function commonStart(a: Buffer, b: Buffer): number {
  const differs = a.findIndex((byte, index) => byte !== b[index]);
  return differs < 0 ? a.length : differs;
}

export async function benchReview(): Promise<void> {
  await compare(
    'clean review, against two rounds of model time',
    async () => (await cleanReview('1\n', MODEL_MS)).ms,
    () => time(() => sleep(2 * MODEL_MS)),
    3,
  );
  const requests = (await cleanReview(LARGE_CHANGE, 0)).requests.map((body) => Buffer.from(body));
  const fresh = requests
    .map((body, index) => body.length - Math.max(0, ...requests.slice(0, index).map((old) => commonStart(body, old))))
    .reduce((sum, bytes) => sum + bytes);
  const one = requests[0]?.length ?? Number.NaN;
  const detail = `${fresh} bytes in ${requests.length} requests, against ${one}`;
  console.log(`${'40 KB review: new bytes, against one request'.padEnd(52)}${(fresh / one).toFixed(2)}×  (${detail})`);
}
