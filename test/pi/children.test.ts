import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { adopted, finding, Pi, passes, REFUTED, reviewers, SHOUT } from '../support.ts';

async function inP5({ review = {}, content = SHOUT, ...options } = {}) {
  const pi = await Pi.start(adopted({ settings: { review: { dryRounds: 1, ...review } } }), options);
  await pi.turn(['write', { path: 'lib/shout.js', content }], ['adlc_advance', {}]);
  return pi;
}

it('a child waits as long as the provider asks, and repeats only the request that failed', async () => {
  const pi = await inP5({ retry: { enabled: true, baseDelayMs: 1 } });
  const replies = [['read', { path: 'NOTES.txt' }], { httpError: 429, headers: { 'retry-after': '1' } }];
  const seen = [];
  pi.model.child = ({ charter, body }) => {
    if (!charter.endsWith('diff')) return undefined;
    seen.push({ body, at: performance.now() });
    return replies.shift();
  };
  passes(await pi.use('adlc_prosecute'));
  expect([seen.length, seen[2].body]).toEqual([3, seen[1].body]);
  expect(seen[2].body).toContain('1 notes');
  expect(seen[2].at - seen[1].at).toBeGreaterThan(900);
});

it('no more children run at once than the setting allows', async () => {
  const pi = await inP5({ review: { concurrency: 2 } });
  let [now, most] = [0, 0];
  pi.model.child = async () => {
    most = Math.max(most, ++now);
    await sleep(200);
    now--;
  };
  passes(await pi.use('adlc_prosecute'));
  expect(most).toBe(2);
});

it('the lenses share a system prompt with the change in it, and a long one is sent by one lens first', async () => {
  const pi = await inP5({ content: '// filler\n'.repeat(2000) });
  let askedMeanwhile = -1;
  pi.model.child = async () => {
    if (pi.model.childRequests.length > 1) return;
    await sleep(300);
    askedMeanwhile = pi.model.childRequests.length - 1;
  };
  passes(await pi.use('adlc_prosecute'));
  const heads = new Set(pi.model.childRequests.map(({ system }) => system));
  expect([askedMeanwhile, pi.model.childRequests.length, heads.size]).toEqual([0, 5, 1]);
  expect([...heads][0]).toContain('2000 +// filler');
});

it('a verifier and the second round begin with the same tools and system prompt as the first lens', async () => {
  const pi = await inP5({ review: { dryRounds: 2 } });
  pi.model.child = reviewers({ diff: [finding()], verifier: REFUTED });
  passes(await pi.use('adlc_prosecute'));
  const requests = pi.model.childRequests;
  const heads = new Set(requests.map(({ body }) => body.slice(0, body.indexOf('{"role":"user"'))));
  expect(requests.find(({ charter }) => charter.endsWith('verifier')).text).toContain('Null text throws');
  expect([...heads]).toEqual([expect.stringMatching(/"name":"submit".*toUpperCase/)]);
});
