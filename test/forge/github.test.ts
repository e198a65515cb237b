// GitHub itself is not reached. A mock on loopback holds each request and reply to GitHub's OpenAPI description.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { Ajv } from 'ajv';
import { afterEach, describe, expect, it } from 'vitest';
import { ForgeBusy } from '../../src/flow/forge/forge.ts';
import { apiOf, GitHub } from '../../src/flow/forge/github.ts';
import { lacks } from '../tools.ts';

const servers = [];
afterEach(() => {
  for (const server of servers.splice(0)) server.close().closeAllConnections();
});

/** `reply` gives `{ status, headers, body }`. */
async function serve(reply) {
  const server = createServer(async (request, response) => {
    const url = new URL(request.url, `http://${request.headers.host}`);
    const { status = 200, headers, body } = reply(request, url, JSON.parse((await text(request)) || 'null'));
    const isText = typeof body === 'string';
    response.writeHead(status, { 'content-type': isText ? 'text/plain' : 'application/json', ...headers });
    response.end(isText ? body : JSON.stringify(body));
  });
  servers.push(server.listen(0, '127.0.0.1'));
  await once(server, 'listening');
  return `http://127.0.0.1:${server.address().port}`;
}

async function gitHubThat(reply) {
  const url = await serve(reply);
  return new GitHub({ kind: 'github', url, owner: 'o', repo: 'r' }, url, { name: 'GH_TOKEN', value: 'sample' });
}

it.each([
  ['https://github.com', 'https://api.github.com'],
  ['https://team.ghe.com', 'https://api.team.ghe.com'],
  ['https://git.example.com', 'https://git.example.com/api/v3'],
])('the API of %s is at %s', (url, api) => expect(apiOf({ url })).toBe(api));

describe('a failure', () => {
  const failure = async (reply) => (await gitHubThat(() => reply)).issue(1).catch((error) => error);
  const date = 'Thu, 01 Jan 2026 00:00:00 GMT';
  const reset = String(Date.parse(date) / 1000 + 900);

  it.each([
    ['with Retry-After', { status: 403, headers: { 'retry-after': '300' } }, 5],
    [
      'that used up the hour',
      { status: 403, headers: { date, 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': reset } },
      15,
    ],
    ['of a secondary limit', { status: 403, body: { message: 'You have exceeded a secondary rate limit.' } }, 1],
    ['of the server', { status: 502 }, undefined],
  ])('%s is a wait', async (_, reply, minutes) => {
    const error = await failure({ body: {}, ...reply });
    expect(error).toBeInstanceOf(ForgeBusy);
    expect(error.until && Math.ceil((error.until - Date.now()) / 60_000)).toBe(minutes);
  });

  it.each([
    [{ status: 401 }, /refused the token of GH_TOKEN/],
    [{ status: 403, headers: { 'x-accepted-github-permissions': 'issues=read' } }, /it needs issues=read/],
    [{ status: 404 }, /did not find \/repos\/o\/r\/issues\/1/],
  ])('%j names its cause', async (reply, cause) => {
    const error = await failure({ body: { message: 'No' }, ...reply });
    expect([error instanceof ForgeBusy, error.message]).toEqual([false, expect.stringMatching(cause)]);
  });
});

describe.skipIf(lacks('github-openapi'))('against its description, the adapter', () => {
  let description: object, ajv: Ajv;
  const resolve = (node) =>
    node?.$ref
      ? resolve(
          node.$ref
            .split('/')
            .slice(1)
            .reduce((outer, key) => outer[key], description),
        )
      : node;
  const exampleIn = (node) => (resolve(node).value.$ref ? exampleIn(node.value) : resolve(node).value);
  const faultsOf = (schema, value) => {
    const validate = ajv.compile(JSON.parse(JSON.stringify(schema).replaceAll('"#/', '"github#/')));
    return validate(value) ? [] : [ajv.errorsText(validate.errors)];
  };

  /** Replies with the description's own example. `changes` has, by operation, a function that edits it. */
  async function described(changes = {}) {
    // Ajv refuses `nullable` beside anything but a type.
    description ??= JSON.parse(readFileSync(process.env.ADLC_GITHUB_OPENAPI, 'utf8'), (_, node) => {
      if (node?.nullable !== true || node.type) return node;
      const { nullable: __, ...schema } = node;
      return { anyOf: [schema, { type: 'null' }] };
    });
    ajv ??= new Ajv({ strict: false, validateFormats: false, validateSchema: false, inlineRefs: false }).addSchema(
      { components: { schemas: description.components.schemas } },
      'github',
    );
    const faults = [];
    const forge = await gitHubThat(({ method, headers }, url, body) => {
      if (url.pathname === '/graphql') return changes.graphql(body);
      const template = Object.keys(description.paths)
        .filter((path) => new RegExp(`^${path.replace(/\{.*?\}/g, '[^/]+')}$`).test(url.pathname))
        .sort((a, b) => a.split('{').length - b.split('{').length)[0];
      const operation = description.paths[template]?.[method.toLowerCase()];
      if (!operation) return faults.push(`${method} ${url.pathname} is unknown`) && { status: 404, body: {} };
      if (headers.authorization !== 'token sample') faults.push('no token');
      for (const [name, value] of url.searchParams) {
        const { schema } = operation.parameters.map(resolve).find((each) => each.name === name) ?? { schema: false };
        faults.push(...faultsOf(schema, schema.type === 'integer' ? Number(value) : value));
      }
      if (body) {
        const { schema } = operation.requestBody.content['application/json'];
        faults.push(...faultsOf({ ...schema, additionalProperties: false }, body));
      }
      const [status, response] = Object.entries(operation.responses)[0];
      const { schema, examples } = resolve(response).content?.['application/json'] ?? {};
      const example = examples && structuredClone(exampleIn(Object.values(examples)[0]));
      const reply = { status: Number(status), body: example, ...changes[operation.operationId]?.(example, url) };
      // Some of GitHub's examples break its own schema. An edit must add no fault.
      if (schema && faultsOf(schema, example).length === 0) faults.push(...faultsOf(schema, reply.body));
      return reply;
    });
    return { forge, faults };
  }

  it('follows the links to every page of issues, and leaves out pull requests', async () => {
    const { forge, faults } = await described({
      'issues/list-for-repo'([{ pull_request, ...issue }], url) {
        const page = Number(url.searchParams.get('page') ?? 1);
        url.searchParams.set('page', String(page + 1));
        const body = [
          { ...issue, number: page },
          { ...issue, number: 10 + page, pull_request },
        ];
        return { body, headers: page < 3 ? { link: `<${url}>; rel="next"` } : {} };
      },
    });
    expect((await forge.labelled('bug')).map(({ number }) => number)).toEqual([1, 2, 3]);
    expect([await forge.hasChangedSince(0), await forge.hasLabel('a b/c'), faults]).toEqual([true, true, []]);
  });

  it('reads rights, comments and pull requests, and writes them', async () => {
    const { forge, faults } = await described({
      'repos/get': () => ({ headers: { 'x-oauth-scopes': 'repo, workflow' } }),
      'repos/get-collaborator-permission-level': (example, url) => ({
        body: { ...example, permission: url.pathname.split('/').at(-2) },
      }),
    });
    expect(await forge.access()).toEqual({ mayPush: false, scopes: ['repo', 'workflow'] });
    const rights = await Promise.all(['admin', 'write', 'read', 'none'].map((name) => forge.mayWrite(name)));
    expect(rights).toEqual([true, true, false, false]);
    await forge.comment(1, 'Hello');
    await forge.updatePull(1, { title: 'A', body: 'B', base: 'main' });
    expect(await forge.comments(1)).toMatchObject([{ author: 'octocat', isByApp: false }]);
    const pull = { number: 1347, branch: 'new-topic', base: 'master', isFromFork: false };
    expect(await forge.openPull('new-topic', { title: 'A', body: 'B', base: 'master' })).toMatchObject(pull);
    expect(await forge.pullFrom('new-topic')).toMatchObject(pull);
    expect(await forge.pull(1347)).toMatchObject({ state: 'merged', mergedBy: 'octocat' });
    expect(faults).toEqual([]);
  });

  it('reads a review with its own line comments', async () => {
    const { forge, faults } = await described({
      'pulls/list-reviews': ([review]) => ({ body: [{ ...review, id: 7, state: 'CHANGES_REQUESTED' }] }),
      'pulls/list-review-comments': ([row]) => ({ body: [row, { ...row, pull_request_review_id: 7, line: 9 }] }),
    });
    const [review] = await forge.reviews(1);
    expect([review.verdict, await forge.lineComments(1, review), faults]).toMatchObject(['changes', [{ line: 9 }], []]);
  });

  it.each([
    ['a comment', null, [], false],
    ['an edit', '2011-04-15T00:00:00Z', [], true],
    ['a new title', null, [{ event: 'renamed', created_at: '2011-04-15T00:00:00Z' }], true],
    ['no answer', undefined, [], true],
  ])('after the label, takes %s for an edit or not', async (_, lastEditedAt, later, wanted) => {
    const labelled = { event: 'labeled', label: { name: 'adlc', color: null }, created_at: '2011-04-14T00:00:00Z' };
    const { forge, faults } = await described({
      'issues/list-events': ([event]) => ({ body: [labelled, ...later].map((each) => ({ ...event, ...each })) }),
      graphql: () => ({ body: { data: { repository: { issue: { lastEditedAt } } } } }),
    });
    const issue = await forge.issue(1);
    const { by, at } = await forge.labelling(issue, 'adlc');
    expect([by, await forge.mayBeEditedSince(issue, at), faults]).toEqual(['octocat', wanted, []]);
  });

  it('takes the newest result of each check, and fetches a log from another host without the token', async () => {
    const storage = await serve(({ headers }) => ({ body: headers.authorization ?? 'the log' }));
    const { forge, faults } = await described({
      'checks/list-for-ref': ({ check_runs: [run] }) => ({
        body: {
          total_count: 3,
          check_runs: [
            { ...run, id: 1, name: 'again', conclusion: 'failure' },
            { ...run, id: 2, name: 'again', conclusion: 'success' },
            { ...run, id: 3, name: 'tests', conclusion: 'failure', app: { ...run.app, slug: 'github-actions' } },
          ],
        },
      }),
      'repos/list-commit-statuses-for-ref': ([row]) => ({
        body: [{ ...row, context: 'lint', state: 'error' }, row, { ...row, state: 'failure' }],
      }),
      'actions/download-job-logs-for-workflow-run': () => ({ body: '', headers: { location: storage } }),
    });
    const checks = await forge.failedChecks('abc');
    expect([checks.map(({ name }) => name), await checks[0].log(), faults]).toEqual([['tests', 'lint'], 'the log', []]);
  });
});
