// Listing labelled issues, on a real Gitea.
import { spawnSync } from 'node:child_process';
import { Backlog } from '../harness/backlog.ts';
import { GiteaServer, LABEL } from '../harness/gitea.ts';
import { compare, time } from './timing.ts';

async function listing(server: GiteaServer, count: number): Promise<() => Promise<number>> {
  const { project } = new Backlog({}, { forge: { kind: 'gitea' } });
  const { call, labelId, env } = await server.host(project);
  for (let n = 0; n < count; n++) await call('owner', 'POST', '/issues', { title: `Issue ${n}`, labels: [labelId] });
  return () =>
    time(() => {
      const { code, stdout, text } = project.cli(`work --label ${LABEL} --pr --list`, env);
      if (code !== 0 || stdout.match(/^issue-\d+ /gm)?.length !== count) throw new Error(text.slice(0, 1000));
    });
}

export async function benchForge(): Promise<void> {
  if (spawnSync('gitea', ['--version']).status !== 0) return console.log('The forge is left out: it needs gitea.');
  const server = await GiteaServer.start();
  await compare(
    'work --list on 1,000 labelled issues, against 100',
    await listing(server, 1000),
    await listing(server, 100),
    1,
  );
  server.stop();
}
