// From an issue to a merged pull request: a real Gitea, real pi and a scripted model.
import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { createServer, request as httpRequest } from 'node:http';
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { Backlog, ticketFor } from '../../scripts/harness/backlog.ts';
import { GiteaServer, LABEL, soon } from '../../scripts/harness/gitea.ts';
import { scratchFolder } from '../../scripts/harness/project.ts';
import { Remote } from '../../src/flow/forge/remote.ts';
import { Tracker } from '../../src/flow/forge/tracker.ts';
import { forgeAddress } from '../../src/flow/index.ts';
import { applyChange } from '../../src/ticket/store-changes.ts';
import { Pi, Project, ran, submits, workspace } from '../support.ts';
import { lacks } from '../tools.ts';

const SETTINGS = { forge: { kind: 'gitea' }, review: { dryRounds: 1 }, freshBuild: false };
const WORK = ['work', '--label', LABEL, '--pr', '--json'];

describe.skipIf(lacks('gitea'))('on a real Gitea', { timeout: 300_000 }, () => {
  let server: GiteaServer;
  beforeAll(async () => {
    server = await GiteaServer.start();
  });
  afterAll(() => server?.stop());

  async function team(files = {}) {
    const backlog = await new Backlog({}, SETTINGS, files).listen();
    onTestFinished(() => backlog.model.stop());
    const hosted = await server.host(backlog.project);
    const { call } = hosted;
    const clone = () => {
      const copy = new Project(scratchFolder());
      copy.git('clone', '--quiet', backlog.project.git('remote', 'get-url', 'origin'), '.');
      return copy.configure();
    };
    async function work(flag = '--yes', project = backlog.project) {
      const { stdout, text } = await backlog.start([...WORK, flag], hosted.env, project).ended;
      expect(stdout, text).toContain('"tickets"');
      return JSON.parse(stdout).tickets;
    }
    return {
      ...hosted,
      backlog,
      project: backlog.project,
      clone,
      work,
      issue: (title, body = '', labels = [hosted.labelId], by = 'owner') =>
        call(by, 'POST', '/issues', { title, body, labels }),
      say: (by, number, body) => call(by, 'POST', `/issues/${number}/comments`, { body }),
      comments: async (number) => (await call('owner', 'GET', `/issues/${number}/comments`)).map(({ body }) => body),
      pulls: async () => (await call('owner', 'GET', '/pulls?state=open')).sort((a, b) => a.number - b.number),
      merge: (number, how = 'squash') => soon(() => call('writer', 'POST', `/pulls/${number}/merge`, { Do: how })),
    };
  }

  it('an issue is asked about, delivered, reviewed, mended from another machine, and done by its merge', async () => {
    const { backlog, project, clone, work, issue, say, comments, pulls, merge, call, git } = await team({
      '.gitea/PULL_REQUEST_TEMPLATE.md': '---\nname: x\n---\n- [ ] Docs\n',
    });
    const [told, audits] = [[], []];
    backlog.model.child = ({ charter, text }) => void (charter === 'adlc-gate-rail-audit' && audits.push(text));
    backlog.instead = ({ id, gate, request, worktree }) => {
      told.push(request.text);
      if (gate === 'rails' && !request.text.includes('Take the second.')) return 'TICKET-BLOCKED: Which one, @reader?';
      const missing = ['Say-why', 'On-the-line', 'Lint-says'].find(
        (word) => request.text.includes(word) && !worktree.read(`lib/${id}.js`).includes(word),
      );
      return gate === 'build' && missing ? ['bash', { command: `echo '// ${missing}' >> lib/${id}.js` }] : undefined;
    };
    await issue('Add it, fixes #2', `\`\`\`\ncloses #2\n\`\`\`\n${'A long request. '.repeat(3800)}`);
    await issue('Another matter', '', []);
    const head = project.git('rev-parse', 'HEAD');
    expect(await work()).toMatchObject([{ id: 'issue-1', waiting: 'blocked' }]);
    await say('reader', 1, '/adlc From-a-stranger');
    expect(await work('--list')).toMatchObject([{ due: false }]);
    await say('writer', 1, '/adlc Take the second.');
    expect(await work()).toMatchObject([{ phase: 'P6', waiting: 'merge', cause: null }]);
    expect(await comments(1)).toEqual([
      expect.stringContaining('Which one, `@reader?`'),
      expect.anything(),
      expect.anything(),
    ]);
    expect(audits).toEqual([expect.stringContaining('Answer: Take the second.')]);
    const [pull] = await pulls();
    expect(pull.body).toMatch(/Closes #1\n.*awaits the merge.*\n---\n\n- \[ \] Docs$/s);
    expect([project.git('rev-parse', 'HEAD'), project.git('status', '--porcelain')]).toEqual([head, '']);

    const mate = clone();
    mate.git('switch', '--quiet', 'adlc/issue-1');
    expect(ran(mate, 'verify')).toContain('awaits the merge');
    git(mate.write({ 'NOTES.md': 'A teammate’s.\n' }).commit('Add notes'), 'push', '--quiet');
    await call('owner', 'PATCH', `/pulls/${pull.number}`, { body: `My own words.\n\n${pull.body}` });
    const onLine = [{ path: 'lib/issue-1.js', new_position: 1, body: 'On-the-line' }];
    await call('reader', 'POST', `/pulls/${pull.number}/reviews`, {
      event: 'REQUEST_CHANGES',
      body: 'From-a-stranger',
    });
    await call('writer', 'POST', `/pulls/${pull.number}/reviews`, {
      event: 'REQUEST_CHANGES',
      body: 'Say-why',
      comments: onLine,
    });
    await call('writer', 'POST', `/pulls/${pull.number}/reviews`, { event: 'REQUEST_CHANGES', body: 'Still so.' });
    const other = clone();
    other.git('switch', '--quiet', '--create', 'mine');
    other.write({ 'private.txt': '' }).commit('Not for the pull request');
    expect(await work('--yes', other)).toMatchObject([{ waiting: 'merge', cause: null }]);

    git(mate, 'pull', '--quiet');
    const failure = { state: 'failure', context: 'lint', description: 'Lint-says' };
    await call('owner', 'POST', `/statuses/${mate.git('rev-parse', 'HEAD')}`, failure);
    expect(await work()).toMatchObject([{ waiting: 'merge', cause: null }]);
    expect(await work('--list')).toMatchObject([{ due: false }]);
    git(mate, 'pull', '--quiet');
    expect(mate.git('log', '--format=%s', 'main..').split('\n').slice(0, 3)).toEqual([
      'Fix the failing checks',
      'Answer the review',
      'Add notes',
    ]);
    expect(mate.read('private.txt')).toBeUndefined();
    expect(mate.read('lib/issue-1.js')).toMatch(/Say-why.*On-the-line.*Lint-says/s);
    expect(await comments(pull.number)).toEqual([
      expect.stringContaining('the review by `writer`'),
      expect.stringContaining('answers the failing checks'),
    ]);
    expect((await pulls()).map(({ body }) => body.slice(0, 13))).toEqual(['My own words.']);
    expect(told.join()).not.toContain('From-a-stranger');

    await merge(pull.number, 'merge');
    await soon(async () => expect((await call('owner', 'GET', '/issues/1')).state).toBe('closed'));
    expect([await work(), (await call('owner', 'GET', '/issues/2')).state]).toEqual([[], 'open']);
    expect(project.git('for-each-ref', 'refs/heads/adlc', 'refs/adlc/claims')).toBe('');
    git(project, 'pull', '--quiet');
    const { phase, awaitsMerge, answers } = ran(project, 'report --ticket issue-1 --json');
    expect([phase, awaitsMerge, project.status('issue-1').phase]).toEqual(['done', false, 'done']);
    expect(
      answers.filter(({ via }) => via !== 'plan').map(({ answer, who }) => `${answer} ${who.split(' ')[0]}`),
    ).toEqual(['resumed writer', 'reopened writer', 'merged writer']);
  });

  it.each([false, true])(
    'a ticket that is built on another targets its branch, and reaches the trunk after a squash (merged too early: %s)',
    async (isEarly) => {
      const { backlog, work, issue, pulls, merge, call } = await team();
      backlog.instead = ({ id, shapes }) =>
        shapes ? ['adlc_ticket', { rails: ticketFor(id).rails, scope: ['lib/**'], route: 'bounded' }] : undefined;
      await issue('First');
      await work();
      await issue('Second');
      await work();
      const [first, second] = await pulls();
      expect([first.base.ref, second.base.ref]).toEqual(['main', 'adlc/issue-1']);
      await merge(first.number);
      // Gitea has moved it to the trunk by itself. GitHub does that only once the branch is deleted.
      await call('owner', 'PATCH', `/pulls/${second.number}`, { base: 'adlc/issue-1' });
      if (isEarly) await merge(second.number, 'merge');
      backlog.instead = () => 'TICKET-BLOCKED: no model is needed for this.';
      expect(await work()).toMatchObject([{ id: 'issue-3', waiting: 'merge', cause: null }]);
      await soon(async () => {
        const files = (await call('owner', 'GET', `/pulls/${(await pulls())[0].number}/files`)).map(
          ({ filename }) => filename,
        );
        expect(files.filter((path) => !path.startsWith('.adlc'))).toEqual(['lib/issue-3.js', 'test/issue-3.test.js']);
      });
      expect((await pulls()).map(({ base }) => base.ref)).toEqual(['main']);
    },
  );

  it('a refused push loses nothing, checks return three times, and closing stops the ticket', async () => {
    const { project, work, issue, pulls, call, comments, env } = await team();
    await issue('One');
    await call('owner', 'POST', '/branch_protections', { rule_name: 'adlc/*' });
    expect(await work()).toMatchObject([{ waiting: 'merge', cause: expect.stringContaining('protected branch') }]);
    expect(await comments(1)).toEqual([expect.stringContaining('protected branch')]);
    await call('owner', 'DELETE', `/branch_protections/${encodeURIComponent('adlc/*')}`);
    expect(await work()).toMatchObject([{ cause: null }]);
    const [{ number }] = await pulls();

    // The forge's clock has to pass the second of the last change first.
    await soon(async () => {
      const options = { label: LABEL, delivers: true, watches: true, warn: () => {} };
      const tracker = await Tracker.open(workspace(project, env), options);
      await tracker.fetch();
      await tracker.plan([]);
      const [requests, now] = [vi.spyOn(globalThis, 'fetch'), vi.spyOn(Date, 'now')];
      const poll = (at) => now.mockReturnValue(at * 1e13) && tracker.stamp();
      const stamps = [await poll(1), await poll(2), await poll(3), await poll(4)];
      const sent = requests.mock.calls.length;
      vi.restoreAllMocks();
      expect([stamps[3], sent]).toEqual([stamps[1], 6]);
    });

    const fails = async () => {
      await call('owner', 'POST', `/statuses/${project.git('rev-parse', 'adlc/issue-1')}`, {
        state: 'failure',
        context: 'ci',
      });
      return (await work())[0].cause;
    };
    const last = expect.stringContaining('ci still fails');
    expect([await fails(), await fails(), await fails(), await fails(), await fails()]).toEqual([
      null,
      null,
      null,
      last,
      last,
    ]);
    expect((await comments(number)).map((body) => /changed nothing|has stopped/.exec(body)[0])).toEqual([
      ...Array(3).fill('changed nothing'),
      'has stopped',
    ]);
    await call('writer', 'PATCH', `/pulls/${number}`, { state: 'closed' });
    expect([await work(), await pulls()]).toMatchObject([[{ cause: expect.stringContaining('was closed') }], []]);
  });

  it('a spec is sent back and approved by replies, and a reply that is no answer is told so', async () => {
    const { backlog, work, issue, say, comments } = await team();
    backlog.instead = ({ id, shapes }) =>
      shapes
        ? ['adlc_ticket', { scope: ticketFor(id).scope, rails: ticketFor(id).rails, route: 'substantial' }]
        : undefined;
    await issue('One');
    for (const reply of ['/adlc perhaps', '/adlc no Shorter.', '/adlc approve']) {
      expect(await work()).toMatchObject([{ waiting: 'approval' }]);
      await say('writer', 1, reply);
    }
    expect(await work()).toMatchObject([{ waiting: 'merge' }]);
    const asked = (await comments(1)).filter((body) => body.includes('Approve the spec'));
    expect(asked.map((body) => body.includes('could not be taken'))).toEqual([false, true, false]);
  });

  it('a soft finding that the model leaves to the person is refused with words, and then waived', async () => {
    const { backlog, work, issue, say, comments } = await team();
    const gaps = [{ what: 'It checks too little.', why_blocking: 'One case.' }];
    backlog.model.child = ({ charter }) => (charter === 'adlc-gate-rail-audit' ? submits({ gaps }) : undefined);
    backlog.instead = ({ id, worktree }) =>
      worktree.status(id).waitsFor === 'waiver' ? 'TICKET-BLOCKED: One is enough.' : undefined;
    await issue('One');
    for (const reply of ['/adlc no Think again.', '/adlc Yes, waive it.']) {
      await work();
      expect((await comments(1)).at(-1)).toMatch(/Waive 1 finding.*The model says: One is enough.*checks too little/s);
      await say('writer', 1, reply);
    }
    expect(await work()).toMatchObject([{ waiting: 'merge' }]);
  });

  it('slices go out in their parent’s pull request, with each run on a fresh machine, and a stop waits for its reply', async () => {
    const { backlog, work: workIn, clone, issue, say, pulls, merge } = await team();
    let project = clone();
    const work = (flag = '--yes') => {
      project = clone();
      return workIn(flag, project);
    };
    backlog.instead = ({ id, gate, shapes, request }) => {
      const { scope, rails } = ticketFor(id);
      if (shapes) return ['adlc_ticket', { scope, rails, route: 'substantial' }];
      if (gate === 'slices' && !request.text.includes('Carry it out.')) return 'I will not.';
      if (gate === 'plan' && !request.text.includes('is created'))
        return ['adlc_ticket', { title: 'Part', body: 'A part.', scope: ['lib/part*'], rails: ['test/part*'] }];
    };
    await issue('Whole');
    await work();
    await say('writer', 1, '/adlc approve');
    await work();
    expect(await work('--list')).toMatchObject([{ due: false, cause: expect.stringContaining('It has stopped') }]);
    await say('writer', 1, '/adlc Carry it out.');
    expect(await work()).toMatchObject([{ id: 'issue-1', waiting: 'merge', cause: null }]);
    const [pull, ...others] = await pulls();
    expect([pull.base.ref, pull.body.match(/^## .*/gm), others]).toEqual(['main', ['## Whole', '## Part'], []]);
    await merge(pull.number);
    expect([await workIn('--yes', project), project.git('for-each-ref', 'refs/heads/adlc')]).toEqual([[], '']);
  });

  it('killed after each thing that it writes there, it opens one pull request and says nothing twice', async () => {
    const { backlog, project, work, issue, say, pulls, comments, env } = await team();
    // Stands between the driver and the forge, and kills the driver before it has the reply.
    let driver: ChildProcess | undefined;
    const proxy = createServer((request, response) => {
      const { method, headers, url } = request;
      const writes = method !== 'GET' && url.startsWith('/api');
      const passOn = (reply) =>
        writes ? driver?.kill('SIGKILL') : reply.pipe(response.writeHead(reply.statusCode, reply.headers));
      request.pipe(httpRequest(server.url + url, { method, headers }, passOn));
    }).listen(0, '127.0.0.1');
    onTestFinished(() => void proxy.close());
    await once(proxy, 'listening');
    const url = project.git('remote', 'get-url', 'origin');
    project.git('remote', 'set-url', 'origin', url.replace(server.url, `http://127.0.0.1:${proxy.address().port}`));
    async function killsUntilDone() {
      const { child, ended } = backlog.start([...WORK, '--yes'], env);
      driver = child;
      return (await ended).code === null ? 1 + (await killsUntilDone()) : 0;
    }
    backlog.instead = ({ shapes, request }) =>
      shapes && !request.text.includes('Go on.') ? 'TICKET-BLOCKED: May I?' : undefined;
    await issue('One');
    expect(await killsUntilDone()).toBe(1);
    await say('writer', 1, '/adlc Go on.');
    expect(await killsUntilDone()).toBe(1);
    await say('writer', 2, '/adlc no Look again.');
    expect(await killsUntilDone()).toBe(2);
    expect([(await comments(1)).length, (await comments(2)).length]).toEqual([2, 2]);
    expect([await work('--list'), await pulls()]).toMatchObject([
      [{ due: false }],
      [{ body: expect.stringContaining('Closes #1') }],
    ]);
  });

  it('an outsider’s issue counts as it was labelled, and only one driver takes it', async () => {
    const { project, clone, work, issue, call, labelId, env } = await team();
    await issue('Theirs', 'As it was.', [], 'reader');
    await call('writer', 'POST', '/issues/1/labels', { labels: [labelId] });
    const remotes = [project, clone()]
      .map((each) => workspace(each, env))
      .map((ws) => new Remote(ws, forgeAddress(ws)));
    const claims = await Promise.allSettled(remotes.map((remote) => remote.claim('other', Date.now() + 60_000)));
    expect(claims.map(({ reason }) => reason?.message).sort()).toEqual(['Another driver is working on it.', undefined]);
    await remotes[claims.findIndex(({ reason }) => !reason)].claim('other', Date.now() - 1);
    await remotes[claims.findIndex(({ reason }) => reason)].claim('other', null);

    await new Promise((resolve) => setTimeout(resolve, 1100));
    await call('reader', 'PATCH', '/issues/1', { body: 'Something else.' });
    expect(await work('--list')).toMatchObject([
      { due: false, cause: expect.stringContaining('put the label on again') },
    ]);
    await soon(async () => {
      await call('writer', 'DELETE', `/issues/1/labels/${labelId}`);
      await call('writer', 'POST', '/issues/1/labels', { labels: [labelId] });
      expect(await work('--list')).toMatchObject([{ due: true }]);
    });
  });

  it('an issue that is closed while it is queued, or deleted, stops no other', async () => {
    const { backlog, work, issue, call, env } = await team();
    await issue('One');
    await issue('Two');
    backlog.instead = async () =>
      (await call('owner', 'PATCH', '/issues/2', { state: 'closed' })) && 'TICKET-BLOCKED: Why?';
    const { stdout } = await backlog.start([...WORK, '--yes', '--jobs', '1'], env).ended;
    expect(JSON.parse(stdout).tickets).toMatchObject([{ id: 'issue-1' }]);
    expect(backlog.project.git('for-each-ref', '--format=%(refname:short)', 'refs/heads/adlc')).toBe('adlc/issue-1');
    await call('owner', 'DELETE', '/issues/1');
    await issue('Three');
    expect(await work('--list')).toMatchObject([{ id: 'issue-3', due: true }]);
  });

  it('a committed ticket goes out with its plan, but not with the person’s other unpushed commits', async () => {
    const { project, work, pulls, git } = await team();
    project.write({ 'private.txt': '' }).commit('Not yet for others');
    applyChange(workspace(project), { operation: 'create', ticket: ticketFor('own') });
    project.commit('Plan the work');
    expect(await work()).toMatchObject([{ cause: expect.stringContaining('commits of yours that origin lacks') }]);
    expect(git(project, 'ls-remote', '--heads', 'origin', 'adlc/*')).toBe('');
    git(project, 'push', '--quiet', 'origin', 'main~1:main');
    expect([await work(), await pulls()]).toMatchObject([[{ cause: null }], [{ head: { ref: 'adlc/own' } }]]);
  });

  it('names a missing token, a refused one, an unknown label and a forge that is down', async () => {
    const { project, env } = await team();
    const said = (more, label = LABEL) => ran(project, `work --label ${label} --list`, 1, more);
    expect(said({})).toContain('Set GITEA_TOKEN');
    expect(said({ GITEA_TOKEN: '0'.repeat(40) })).toContain('refused the token');
    expect(said(env, 'typo')).toContain('has no label "typo"');
    project.git('remote', 'set-url', 'origin', 'http://127.0.0.1:1/owner/none.git');
    expect(said(env)).toMatch(/Trying again.*cannot be reached/s);
  });

  it('in the person’s own pi, a ticket is drafted from an issue, and `pr` sends it from the trunk on a branch', async () => {
    const { project, issue, env, pulls } = await team();
    await issue('From the tracker', 'Its own words.');
    const [pi, trunk] = [await Pi.start(project, { env }), project.git('rev-parse', 'main')];
    const replies = [
      ['bash', { command: 'echo "Token: [$GITEA_TOKEN]"' }],
      ['adlc_ticket', { title: 'Mine', body: 'Mine.', scope: ['lib/**'], rails: [], route: 'trivial' }],
      ['write', { path: 'lib/a.js', content: 'export default 1;\n' }],
      ['adlc_advance', { summary: 'Export one, fixes #9\n\nIt is one, @reader.' }],
      ['adlc_prosecute', {}],
    ];
    const told = [];
    pi.model.main = ({ text }) => told.push(text) && (replies.shift() ?? 'That is all.');
    await pi.slash('/adlc-ticket new #1', true, 'pull request');
    await soon(async () => expect(pi.pill).toContain('issue-1 P6 awaits the merge'));
    await soon(async () => expect(await pulls()).toHaveLength(1));
    await pi.idle();
    expect(told[1]).toContain('Token: []');
    expect(ran(project, 'pr', 0, env)).toMatch(/^Updated http.*\nMerging it accepts/);
    expect(await pulls()).toMatchObject([
      {
        title: 'Export one, fixes ＃9',
        head: { ref: 'adlc/issue-1' },
        body: expect.stringMatching(/Closes #1.*> It is one, ＠reader.*Its own words/s),
      },
    ]);
    expect(project.git('log', '-1', '--format=%s')).toBe('Export one, fixes ＃9');
    expect([project.git('rev-parse', 'main'), project.git('status', '--porcelain')]).toEqual([trunk, '']);
    expect(ran(project, 'ticket import #1 --json', 0, env).tickets).toMatchObject([{ id: 'issue-1', isNew: false }]);
  });
});
