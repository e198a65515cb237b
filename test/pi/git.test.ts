import { expect, it } from 'vitest';
import { PROGRAM, scratchFolder } from '../../scripts/harness/project.ts';
import {
  adopted,
  BASE,
  bringTo,
  fails,
  lacks,
  OLD_RAIL,
  Pi,
  Project,
  passes,
  phase,
  RAIL,
  RAIL_TEXT,
  routed,
  SHOUT,
} from '../support.ts';

const GREET = 'lib/greet.js';
const greeting = (note) => ({ [GREET]: `${BASE[GREET]}// ${note}\n` });

/** Another clone commits on a branch. Returns the address to pull that from. */
function teammate(project, branch, files) {
  const clone = new Project(scratchFolder());
  clone.git('clone', '-q', '--branch', branch, project.dir, '.');
  return `file://${clone.configure().write(files).commit('Theirs').dir} ${branch}`;
}

async function built(options) {
  const project = routed('bounded', options);
  const pi = await bringTo('P4', project);
  return { project: project.write({ 'lib/shout.js': SHOUT }), pi };
}

it('pulling the ticket’s own branch keeps its work in the review, and leaves out the teammate’s', async () => {
  const { project, pi } = await built();
  passes(await pi.sh(`git pull --ff-only ${teammate(project.commit('Build'), 'work', { 'NOTES.txt': 'their note' })}`));
  await bringTo('P6', project, pi);
  const { text } = pi.model.childRequests.at(-1);
  expect([text.includes(`+${SHOUT}`), text.includes('their note')]).toEqual([true, false]);
});

it('a new branch from a newer upstream brings no strays', async () => {
  const project = adopted();
  const pi = await Pi.start(project);
  passes(
    await pi.sh(
      `git fetch -q ${teammate(project, 'main', { 'NOTES.txt': 'newer' })} && git switch -c feature FETCH_HEAD`,
    ),
  );
  passes(await pi.use('adlc_advance'));
});

it('staging an edit during a conflict, or beside a pull, excuses nothing', async () => {
  const { project, pi } = await built();
  const theirRail = `${BASE[OLD_RAIL]}// theirs\n`;
  const source = teammate(project, 'main', { ...greeting('theirs'), [OLD_RAIL]: theirRail });
  project.write(greeting('ours')).commit('Build');
  expect(fails(await pi.sh(`git pull --no-rebase ${source}`))).toMatch(/^(?!GATE)[\s\S]*CONFLICT/);
  expect(fails(await pi.sh(`ls .adlc/config.json rails/* | xargs sed -i s/e/E/; git add -A`))).toMatch(/^GATE FAILED/);
  expect([project.read(RAIL), project.read(OLD_RAIL), project.read('.adlc/config.json')]).toEqual([
    RAIL_TEXT,
    theirRail,
    expect.stringContaining('"test"'),
  ]);
  project.git('add', '-A');
  passes(await pi.sh('git merge --abort'));
  expect(project.read(OLD_RAIL)).toBe(BASE[OLD_RAIL]);
  fails(
    await pi.sh(
      `git pull --no-rebase --no-edit -X ours ${source} && ls ${OLD_RAIL} | xargs truncate -s0 && git add -A`,
    ),
  );
  expect(project.read(OLD_RAIL)).not.toBe('');
});

it('what the model commits in another work tree is not upstream', async () => {
  const project = adopted();
  const pi = await Pi.start(project);
  const other = `${scratchFolder()}/w`;
  passes(
    await pi.sh(
      `git worktree add -q ${other} -b fix && cd ${other} && echo {} > .adlc/config.json && git commit -qam fix`,
    ),
  );
  fails(await pi.sh('git merge fix'));
  expect(project.read('.adlc/config.json')).toContain('"test"');
});

it.for([[false], [true]])(
  'a rebase that stops before the ticket’s own commit can be finished (sandbox %s)',
  async ([sandbox], { skip }) => {
    skip(sandbox && lacks('bwrap'));
    const { project, pi } = await built({ settings: { sandbox } });
    const source = teammate(project, 'main', greeting('theirs'));
    project.write(greeting('ours')).git('commit', '-qm', 'Early', GREET);
    project.commit('Build');
    passes(await pi.sh(`node ${PROGRAM} gate-manifest record note || true`));
    expect(fails(await pi.sh(`git pull --rebase --autostash ${source}`))).toMatch(/^(?!GATE)[\s\S]*CONFLICT/);
    passes(await pi.write(GREET, greeting('both')[GREET]));
    expect(fails(await pi.use('adlc_advance'))).toMatch(/rebase has stopped/);
    passes(await pi.sh(`git add ${GREET} && git rebase --continue`));
    passes(await pi.use('adlc_advance'));
    expect([phase(project), project.read(RAIL)]).toEqual(['P5', RAIL_TEXT]);
  },
);

it('the person’s marker goes into a stash and comes out again', async () => {
  const project = adopted().write({ [GREET]: '// @ts-ignore\n' });
  const pi = await Pi.start(project);
  for (const command of ['git stash', 'git stash pop']) passes(await pi.sh(command));
  expect(project.read(GREET)).toBe('// @ts-ignore\n');
});

it('the model cannot send the ticket away, nor change its record while it is away', async () => {
  const { project, pi } = await built();
  project.commit('Build');
  fails(await pi.sh('git add -A && git checkout -q main'));
  expect(project.status()).toMatchObject({ enforcement: 'active', phase: 'P4' });
  project.git('checkout', '-qf', 'work');
  project.git('checkout', '-q', 'main');
  passes(await pi.write('NOTES.txt', 'a side job'));
  expect(project.status().cause).toBe('T1 is on the branch work.');
  expect(pi.pill).toContain('away');
  fails(await pi.sh('ls .adlc/current-ticket.json | xargs rm'));
  fails(await pi.sh('git checkout -q work && ls .adlc/config.json | xargs truncate -s0'));
  expect([phase(project), project.read('.adlc/config.json')]).toEqual(['P4', expect.stringContaining('"test"')]);
  fails(await pi.write(RAIL, ''));
});

it('while a ticket is active, the model’s shell has no token of a forge', async () => {
  const pi = await Pi.start(adopted(), { env: { GITEA_TOKEN: 'sample', OTHER: 'kept' } });
  expect(passes(await pi.sh('echo "[$GITEA_TOKEN] [$OTHER]"'))).toContain('[] [kept]');
});
