import { expect, it } from 'vitest';
import { adopted, bringTo, finding, Pi, reviewers, routed, UPHELD } from '../support.ts';

const phasesTold = ({ text }) => [...text.matchAll(/ADLC phase of T1: (P\d)/g)].map(([, phase]) => phase);

it('the head of the request stays the same through the phases and a finding, and the spec is told once', async () => {
  const project = routed('substantial');
  const pi = await Pi.start(project);
  const heads = new Set();
  const look = async () => {
    await pi.turn('ok');
    heads.add(JSON.stringify([pi.model.last.tools, pi.model.last.system]));
    return phasesTold(pi.model.last).at(-1);
  };
  for (const phase of ['P1', 'P3', 'P5']) {
    await bringTo(phase, project, pi);
    expect(await look()).toBe(phase);
  }
  pi.model.child = reviewers({ diff: [finding()], verifier: UPHELD });
  await pi.use('adlc_prosecute');
  expect([await look(), heads.size]).toEqual(['P4', 1]);
  expect(pi.model.last.text.match(/The spec of the ticket/g)).toHaveLength(1);
});

it('a resumed session is told only what has changed', async () => {
  const project = routed('trivial');
  const resumed = async () => {
    const pi = await Pi.start(project, { args: ['--session', project.path('out/session.jsonl')] });
    await pi.turn('ok');
    await pi.stop();
    return phasesTold(pi.model.last);
  };
  expect([await resumed(), await resumed()]).toEqual([['P4'], ['P4']]);
  project.write({ 'lib/a.js': '' }).cli('next');
  expect(await resumed()).toEqual(['P4', 'P5']);
});

it('the first request after a compaction in the middle of a run has the phase', async () => {
  const pi = await Pi.start(adopted());
  await pi.turn('An earlier reply.');
  const requests = [];
  pi.model.onScriptEnd = () => {
    requests.push(pi.model.last);
    pi.model.percent = requests.length === 1 ? 98 : 2;
    return requests.length < 3 ? [['read', { path: 'NOTES.txt' }]] : [];
  };
  await pi.turn();
  expect(requests[1].text).toContain('A summary, for compaction.');
  expect(requests.map((request) => phasesTold(request).at(-1))).toEqual(['P4', 'P4', 'P4']);
});
