// What the checks around one command cost where there is no watcher, as on macOS.
import { EffectCheck } from '../../src/guard/effect-check.ts';
import { openWorkspace } from '../../src/repo/workspace.ts';
import { loadTicketState } from '../../src/ticket/state.ts';
import type { Project } from '../harness/project.ts';
import { compare, time } from './timing.ts';

export async function benchSweep(project: Project, label: string): Promise<void> {
  const ws = openWorkspace(project.dir, {});
  const state = loadTicketState(ws);
  const effects = new EffectCheck(ws, console.log, false);
  let made = 0;
  const call = async (): Promise<void> => {
    const path = `src/new-${made++}.js`;
    await effects.open('call', state, { command: 'make' });
    project.write({ [path]: '0\n' });
    if (!(await effects.close('call', undefined))?.changed.includes(path)) throw new Error(`${path} was not seen.`);
  };
  const status = (): Promise<number> => time(() => project.git('status', '--porcelain'));
  await compare(`${label}: no watcher, against git status`, () => time(call), status);
  await effects.dispose();
}
