// `adlc-pi work`: tickets side by side, the driver's memory, and listing a large backlog.
import { readBytes } from '../../src/repo/files.ts';
import { ACTIVE_FORMAT, STORE_MARKER } from '../../src/ticket/store.ts';
import { shardName } from '../../src/ticket/ticket.ts';
import { Backlog, ticketFor } from '../harness/backlog.ts';
import { Project } from '../harness/project.ts';
import { compare, time } from './timing.ts';

const REPLY_MS = 1000;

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
      if (code !== 0 || stdout.trimEnd().split('\n').length !== count) throw new Error(text.slice(0, 1000));
    });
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
  if (process.platform === 'linux')
    console.log(`${'work: the driver’s memory'.padEnd(52)}${(peakKilobytes / 1024).toFixed(0)} MB at the peak`);
  await compare('work --list on 5,000 tickets, against 500', listing(5000), listing(500), 5);
}
