// What the fence adds to a worker's shell call.
import { Claim, openWorktree } from '../../src/flow/work/worktree.ts';
import { openWorkspace } from '../../src/repo/workspace.ts';
import { Backlog, ticketFor } from '../harness/backlog.ts';
import { Pi, stopEveryPi } from '../harness/pi.ts';
import { CLEAN_ENV, Project, scratchFolder } from '../harness/project.ts';
import type { Reply } from '../harness/scripted-model.ts';
import { compare, time } from './timing.ts';

const CALLS_A_ROUND = 10;
/** Each of these takes a mount, as in the home folder of someone who works in several languages. */
const IN_HOME = '.npm .cargo/bin go/pkg .m2 .gradle .yarn/berry .ssh .aws .config/gh'.split(' ');

async function shellCalls(sandbox: boolean): Promise<() => Promise<number>> {
  const home = new Project(scratchFolder()).write(Object.fromEntries(IN_HOME.map((name) => [`${name}/a`, ''])));
  const env = { ...CLEAN_ENV, HOME: home.dir };
  const { project } = new Backlog({ a: {} }, { work: { sandbox } });
  const { root } = await openWorktree(new Claim(openWorkspace(project.dir, env), ticketFor('a')), 'HEAD');
  const pi = await Pi.start(new Project(root), { env });
  if ((await pi.sh('test -w "$HOME"')).isError !== sandbox) throw new Error('The fence is not as it was set.');
  const calls = Array.from({ length: CALLS_A_ROUND }, (): Reply => ['bash', { command: 'true' }]);
  return async () => (await time(() => pi.turn(...calls))) / CALLS_A_ROUND;
}

export async function benchFence(): Promise<void> {
  await compare('a shell call inside the fence, against outside', await shellCalls(true), await shellCalls(false));
  await stopEveryPi();
}
