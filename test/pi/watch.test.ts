// `adlc-pi work --watch`, with real pi processes.
import { chmodSync } from 'node:fs';
import { expect, it, onTestFinished, vi } from 'vitest';
import { Backlog, ticketFor } from '../../scripts/harness/backlog.ts';
import { scratchFolder } from '../../scripts/harness/project.ts';
import { applyChange } from '../../src/ticket/store-changes.ts';
import { Project, ran, workspace } from '../support.ts';

const INHIBITOR = '#!/bin/sh\necho awake > "$0.log"; cat; echo asleep >> "$0.log"\n';

it('takes up an answer and a new ticket while another runs, tells the person once, and keeps the machine awake', async () => {
  const bin = new Project(scratchFolder()).write({ 'systemd-inhibit': INHIBITOR, caffeinate: INHIBITOR });
  for (const name of ['systemd-inhibit', 'caffeinate']) chmodSync(bin.path(name), 0o755);
  const notify = `printf '%s|%s|%s\\n' "$ADLC_ID" "$ADLC_WAITS_FOR" "$ADLC_MESSAGE" >> ${bin.path('told')}`;
  const title = '$(touch ran) "`touch ran`';
  const backlog = await new Backlog({ slow: {} }, { review: { dryRounds: 1 }, work: { notify } }).listen();
  const { project } = backlog;
  const [slow, turns] = [Promise.withResolvers(), []];
  backlog.instead = ({ id, request }) => {
    turns.push(id);
    if (id === 'slow') return slow.promise;
    return request.text.includes('Do better.') ? 'TICKET-BLOCKED: I cannot.' : undefined;
  };
  const { child, ended } = backlog.start(['work', '--watch', '--yes', '--json'], {
    PATH: `${bin.dir}:${backlog.env.PATH}`,
  });
  onTestFinished(() => {
    child.kill('SIGKILL');
    backlog.model.stop();
  });
  const until = (check) => vi.waitFor(check, 100_000);
  const told = () => bin.read('told')?.trimEnd().split('\n') ?? [];
  await until(() => expect(turns).toContain('slow'));

  applyChange(workspace(project), { operation: 'create', ticket: { ...ticketFor('late'), title } });
  project.commit('One more');
  await until(() => expect(told()).toEqual([`late|acceptance|Ticket late (${title}): P6 awaits acceptance.`]));

  // A ticket that has stopped is not started again by the changes that follow.
  slow.resolve('I will not.');
  await until(() => expect(told()[1]).toMatch(/^slow\|\|.*stopped\. The model ended its run 3 times/));
  turns.length = 0;
  project.commit('Something else');
  ran(project, ['accept', '--ticket', 'late', '--reject', 'Do better.']);
  await until(() => expect(told()[2]).toMatch(/^late\|resume\|.*Blocked: I cannot\./));

  child.kill('SIGINT');
  const { tickets } = JSON.parse((await ended).stdout);
  expect([tickets.map(({ id }) => id), turns.includes('slow'), told().length, project.read('ran')]).toEqual([
    ['slow', 'late'],
    false,
    3,
    undefined,
  ]);
  await until(() => expect(bin.read('systemd-inhibit.log') ?? bin.read('caffeinate.log')).toBe('awake\nasleep\n'));
});
