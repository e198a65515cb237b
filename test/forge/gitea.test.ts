import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { GiteaServer, type HostedProject, LABEL, soon } from '../../scripts/harness/gitea.ts';
import { connectForge } from '../../src/flow/forge/connect.ts';
import type { Forge } from '../../src/flow/forge/forge.ts';
import { diagnoseForge } from '../../ui/setup/forge-check.ts';
import { config, Project, workspace } from '../support.ts';
import { lacks } from '../tools.ts';

describe.skipIf(lacks('gitea'))('on a real Gitea, the adapter', () => {
  let server: GiteaServer, project: Project, hosted: HostedProject, forge: Forge;
  const connect = (token) => connectForge(workspace(project, { GITEA_TOKEN: token }));
  beforeAll(async () => {
    server = await GiteaServer.start();
    project = Project.create(config({ forge: { kind: 'gitea' } }));
    hosted = await server.host(project);
    forge = await connect(server.tokens.owner);
  });
  afterAll(() => server?.stop());

  it('tells who may write, also to a token that is not an admin’s', async () => {
    for (const asker of [forge, await connect(server.tokens.writer)]) {
      const names = ['owner', 'writer', 'reader', 'nobody', ''];
      expect(await Promise.all(names.map((name) => asker.mayWrite(name)))).toEqual([true, true, false, false, false]);
    }
    expect((await (await connect(server.tokens.reader)).access()).mayPush).toBe(false);
    await expect((await connect('0'.repeat(40))).access()).rejects.toThrow(/refused the token of GITEA_TOKEN/);
  });

  it('lets doctor say that the set-up has not been pushed', async () => {
    const local = Project.create({ a: '' });
    const { env } = await server.host(local);
    const found = await diagnoseForge(
      workspace(local.write(config({ forge: { kind: 'gitea' } })).commit('Set up'), env),
    );
    expect(found.map(({ name }) => name)).toContain('forge trunk');
  });

  it('lets doctor check the token’s rights and the label', async () => {
    const levels = async (token, label) =>
      (await diagnoseForge(workspace(project, { GITEA_TOKEN: token }), label)).map(({ level }) => level).join();
    const { owner, reader } = server.tokens;
    expect([await levels(owner), await levels(reader, 'other'), await levels('')]).toEqual([
      'ok,ok,ok',
      'ok,error,error',
      'ok,error',
    ]);
  });

  it('knows who labelled an issue, and that it may have been edited since', async () => {
    const { number } = await hosted.call('reader', 'POST', '/issues', { title: 'Shout', body: 'Loudly.' });
    await hosted.call('writer', 'POST', `/issues/${number}/labels`, { labels: [hosted.labelId] });
    const [issue] = await forge.labelled(LABEL);
    const labelling = await forge.labelling(issue, LABEL);
    expect([issue.author, issue.body, labelling.by]).toEqual(['reader', 'Loudly.', 'writer']);
    expect(await forge.mayBeEditedSince(issue, issue.updatedAt)).toBe(false);
    // Gitea's times are in whole seconds.
    await sleep(1100);
    expect(await forge.hasChangedSince(issue.updatedAt + 1000)).toBe(false);
    await hosted.call('reader', 'PATCH', `/issues/${number}`, { body: 'Quietly.' });
    expect(await forge.hasChangedSince(issue.updatedAt + 1000)).toBe(true);
    expect(await forge.mayBeEditedSince(await forge.issue(number), labelling.at)).toBe(true);
  });

  it('reads every page, and lists nothing for a label that does not exist', async () => {
    for (let n = 0; n < 51; n++)
      await hosted.call('owner', 'POST', '/issues', { title: 'x', labels: [hosted.labelId] });
    expect([(await forge.labelled(LABEL)).length, await forge.labelled('other')]).toEqual([52, []]);
    expect([await forge.hasLabel(LABEL), await forge.hasLabel('other')]).toEqual([true, false]);
  });

  it('follows a pull request through a review, a failing check and its merge', async () => {
    project.git('checkout', '-qb', 'adlc/T1');
    hosted.git(project.write({ 'a.txt': 'a\nb\n' }).commit('Add a'), 'push', '-q', 'origin', 'adlc/T1');
    const { number, head } = await soon(() => forge.openPull('adlc/T1', { title: 'A', body: 'First', base: 'main' }));
    await forge.updatePull(number, { body: 'Second' });
    await forge.comment(number, 'Hello');
    expect(await forge.pullFrom('adlc/T1')).toMatchObject({ number, title: 'A', body: 'Second', state: 'open' });
    expect(await forge.comments(number)).toMatchObject([{ author: 'owner', body: 'Hello' }]);

    const comments = [{ path: 'a.txt', new_position: 2, body: 'Not b.' }];
    await hosted.call('writer', 'POST', `/pulls/${number}/reviews`, { event: 'REQUEST_CHANGES', body: 'No', comments });
    const [review] = await forge.reviews(number);
    expect(review).toMatchObject({ author: 'writer', verdict: 'changes', body: 'No' });
    expect(await forge.lineComments(number, review)).toEqual([
      { author: 'writer', path: 'a.txt', line: 2, body: 'Not b.' },
    ]);

    const report = (context, state) => hosted.call('owner', 'POST', `/statuses/${head}`, { context, state });
    await report('lint', 'failure');
    await report('tests', 'failure');
    await report('tests', 'success');
    expect((await forge.failedChecks(head)).map(({ name }) => name)).toEqual(['lint']);

    const merge = { Do: 'squash', delete_branch_after_merge: true };
    await soon(() => hosted.call('writer', 'POST', `/pulls/${number}/merge`, merge));
    expect(await forge.pullFrom('adlc/T1')).toMatchObject({ number, state: 'merged' });
    expect([(await forge.pull(number)).mergedBy, await forge.pullFrom('adlc/T2')]).toEqual(['writer', undefined]);
  });
});
