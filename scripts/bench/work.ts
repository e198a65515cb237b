// `adlc-pi work`: tickets side by side, the driver's memory, what waiting costs, and listing a large backlog.
import { chmodSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { readBytes } from '../../src/repo/files.ts';
import { ACTIVE_FORMAT, STORE_MARKER } from '../../src/ticket/store.ts';
import { shardName } from '../../src/ticket/ticket.ts';
import { Backlog, ticketFor } from '../harness/backlog.ts';
import { Project, scratchFolder } from '../harness/project.ts';
import { compare, time } from './timing.ts';

const REPLY_MS = 1000;
const PAUSE_SECONDS = 10;

const idsOf = (count: number): string[] => Array.from({ length: count }, (_, n) => `f${n}`);

/** Each ticket comes before the next, but for every tenth. */
function listing(count: number): () => Promise<number> {
  const shards = idsOf(count).map((id, n) => [
    `.adlc/tickets/${shardName(id)}`,
    { ...ticketFor(id), edges: n % 10 === 9 ? [] : [{ to: `f${n + 1}` }] },
  ]);
  const project = Project.create({
    ...Object.fromEntries(shards),
    [`.adlc/tickets/${STORE_MARKER}`]: { format: ACTIVE_FORMAT, version: 1 },
  });
  return () =>
    time(() => {
      const { code, stdout, text } = project.cli('work --list');
      if (code !== 0 || stdout.match(/^f\d+ /gm)?.length !== count) throw new Error(text.slice(0, 1000));
    });
}

/** The percent of a core that a process uses over some seconds. Linux counts its time in hundredths of a second. */
async function cpuOver(pid: number | undefined, seconds: number): Promise<string> {
  const ticks = (): number => {
    const fields =
      String(readBytes(`/proc/${pid}/stat`))
        .split(') ')[1]
        ?.split(' ') ?? [];
    return Number(fields[11]) + Number(fields[12]);
  };
  const before = ticks();
  await sleep(seconds * 1000);
  return `${((ticks() - before) / seconds).toFixed(2)}% of a core`;
}

/** Eight workers meet a rate limit that lasts. */
async function waiting(): Promise<string> {
  const backlog = await new Backlog(Object.fromEntries(idsOf(8).map((id) => [id, {}]))).listen();
  const { project, model } = backlog;
  let requests = 0;
  backlog.instead = () => {
    requests++;
    return { httpError: 429, headers: { 'retry-after': String(PAUSE_SECONDS) } };
  };
  const { child, ended } = backlog.start(['work', '--yes', '--jobs', '8']);
  const isPaused = (id: string): boolean => project.read(`.git/adlc-pi/work/${id}.log`)?.includes('paused:') === true;
  while (!idsOf(8).every(isPaused) && child.exitCode === null) await sleep(500);
  const before = requests;
  const used = await cpuOver(child.pid, 6 * PAUSE_SECONDS);
  const sent = requests - before;
  child.kill('SIGINT');
  await ended;
  model.stop();
  return `${used}; ${sent} requests in 6 pauses`;
}

/** Eight tickets wait for an answer. The benchmark keeps no machine awake. */
export async function benchWatch(): Promise<void> {
  if (process.platform !== 'linux') return;
  const bin = new Project(scratchFolder()).write({ 'systemd-inhibit': '#!/bin/sh\nexec cat\n' });
  chmodSync(bin.path('systemd-inhibit'), 0o755);
  const settings = { work: { notify: `printf . >> ${bin.path('told')}` } };
  const backlog = await new Backlog(Object.fromEntries(idsOf(8).map((id) => [id, {}])), settings).listen();
  backlog.instead = () => 'TICKET-BLOCKED: it needs an answer.';
  const { child, ended } = backlog.start(['work', '--yes', '--watch'], { PATH: `${bin.dir}:${backlog.env.PATH}` });
  while (bin.read('told')?.length !== 8 && child.exitCode === null) await sleep(500);
  await sleep(5000);
  console.log(`${'work --watch while 8 tickets wait'.padEnd(52)}${await cpuOver(child.pid, 60)}`);
  child.kill('SIGINT');
  await ended;
  backlog.model.stop();
}

export async function benchWork(): Promise<void> {
  let peakKilobytes = 0;
  const building = (count: number) => async (): Promise<number> => {
    const backlog = await new Backlog(Object.fromEntries(idsOf(count).map((id) => [id, {}]))).listen();
    backlog.model.delayMs = REPLY_MS;
    return time(async () => {
      const { child, ended } = backlog.start(['work', '--yes', '--jobs', '8']);
      const watch = setInterval(() => {
        const peak = /VmHWM:\s*(\d+)/.exec(readBytes(`/proc/${child.pid}/status`)?.toString() ?? '')?.[1];
        peakKilobytes = Math.max(peakKilobytes, Number(peak ?? 0));
      }, 200);
      const { code, text } = await ended;
      clearInterval(watch);
      backlog.model.stop();
      if (code !== 0) throw new Error(text);
    });
  };
  await compare('work: 8 tickets at once against 1, at 1 s a reply', building(8), building(1), 1);
  if (process.platform === 'linux') {
    console.log(`${'work: the driver’s memory'.padEnd(52)}${(peakKilobytes / 1024).toFixed(0)} MB at the peak`);
    console.log(`${'work: the driver while 8 workers wait'.padEnd(52)}${await waiting()}`);
  }
  await compare('work --list on 5,000 tickets, against 500', listing(5000), listing(500), 5);
}
