// A night of `adlc-pi work` on four tickets, and the morning after it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { styleText } from 'node:util';
import { Backlog } from '../harness/backlog.ts';
import { PROGRAM } from '../harness/project.ts';

const PROPOSAL = { reason: 'The README should name the new function.', scope: ['README.md'] };

export async function demoWork(isInteractive: boolean): Promise<void> {
  const tickets = { parse: { edges: [{ to: 'render' }] }, render: {}, search: { route: 'substantial' }, slug: {} };
  const backlog = await new Backlog(tickets).listen();
  const { project, model } = backlog;
  model.delayMs = 300;
  backlog.instead = ({ id, gate, worktree }) =>
    id === 'slug' && gate === 'build' && worktree.status(id).amendments.length === 0
      ? ['adlc_propose', PROPOSAL]
      : undefined;
  const env = { ...backlog.env, TERM: process.env.TERM, NO_COLOR: process.env.NO_COLOR };
  const say = (text: string): void => console.log(`\n${styleText('bold', text)}`);
  const type = async (command: string): Promise<void> => {
    console.log(`\n${styleText('cyan', `$ adlc-pi ${command}`)}`);
    await once(
      spawn(process.execPath, [PROGRAM, ...command.split(' ')], { cwd: project.dir, env, stdio: 'inherit' }),
      'close',
    );
  };

  say('In the evening');
  await type('work --list');
  await type(isInteractive ? 'work' : 'work --yes');
  say('In the morning');
  const steps = [
    'status --once',
    'accept --ticket parse --merge --yes',
    'accept --ticket render --merge --yes',
    'approve-spec --ticket search --yes',
    'proposal --ticket slug --yes',
  ];
  for (const step of isInteractive ? ['status'] : steps) await type(step);
  say('The next evening');
  await type(isInteractive ? 'work' : 'work --yes');
  console.log(
    `\n${styleText('cyan', '$ git log --all --graph --oneline')}\n${project.git('log', '--all', '--graph', '--oneline', '--decorate')}`,
  );
  model.stop();
}
