// For a person who is away: telling them that a ticket waits, and keeping their laptop awake meanwhile.

import { spawn } from 'node:child_process';
import {
  AdlcError,
  blankRecord,
  describeEnding,
  messageOf,
  oneLine,
  readWorkRecord,
  runCommand,
  settingsOrDefaults,
  succeeded,
  type Workspace,
  workFile,
} from '../../repo/index.ts';
import { INTERRUPTED } from './night.ts';
import { workRow } from './overview.ts';
import type { Job } from './plan.ts';
import { logTo } from './worker.ts';

const NOTIFY_SECONDS = 30;

/** The words go in the environment, so that a title or a model's reason is never read as part of the command. */
async function tell(ws: Workspace, command: string, { ticket, waitsFor }: Job): Promise<void> {
  const row = workRow(ws, readWorkRecord(ws, ticket.id) ?? blankRecord(ticket.id, ticket.title));
  // Whoever pressed Ctrl-C is there.
  const hasStopped = row.cause !== null && row.cause !== INTERRUPTED;
  const isNews = row.waitsFor ? row.waitsFor !== waitsFor && row.waitsFor !== 'slices' : hasStopped;
  if (!isNews) return;
  const env = {
    ADLC_ID: oneLine(row.id),
    ADLC_WAITS_FOR: row.waitsFor ?? '',
    ADLC_MESSAGE: `Ticket ${oneLine(row.id)} (${oneLine(row.title, 80)}): ${row.place}. ${row.cause ?? ''}`.trim(),
  };
  const result = await runCommand(command, { cwd: ws.root, timeoutSeconds: NOTIFY_SECONDS, env });
  if (!succeeded(result)) throw new AdlcError(`${describeEnding(result)}\n${result.output}`);
}

/** Runs `work.notify` if a ticket's run has ended at a new question, or with a fault. A failure goes to its log. */
export async function notify(ws: Workspace, job: Job): Promise<void> {
  const command = settingsOrDefaults(ws).work.notify;
  const log = logTo(workFile(ws, job.ticket.id, 'log'));
  if (command) await tell(ws, command, job).catch((error) => log('work.notify failed', messageOf(error)));
}

const INHIBITORS: Partial<Record<NodeJS.Platform, readonly string[]>> = {
  darwin: ['caffeinate', '-i', '-s'],
  linux: ['systemd-inhibit', '--what=idle:sleep', '--who=adlc-pi', '--why=Tickets are being built'],
};

/** Returns the function that lets the machine sleep again. `failed` is told if it cannot be kept awake. */
export function stayAwake(failed: (why: string) => void): () => void {
  const [program, ...args] = INHIBITORS[process.platform] ?? [];
  if (!program) {
    failed('there is no way to on this system');
    return () => {};
  }
  // The hold lasts as long as `cat`, whose input closes when this process ends, even by a kill.
  const child = spawn(program, [...args, 'cat'], { stdio: ['pipe', 'ignore', 'ignore'], detached: true });
  child.on('error', () => failed(`${program} is not installed`));
  child.on('exit', (code) => code && failed(`${program} exited ${code}`));
  child.stdin.on('error', () => {});
  child.unref();
  return () => void child.stdin.end();
}
