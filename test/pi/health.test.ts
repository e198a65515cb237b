import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { hostname } from 'node:os';
import { describe, expect, it, vi } from 'vitest';
import { CLEAN_ENV, PROGRAM, scratchFolder } from '../../scripts/harness/project.ts';
import { readGrant } from '../../src/guard/health/signed.ts';
import { isMaintenanceDue } from '../../src/review/maintenance.ts';
import {
  adopted,
  BASE,
  bringTo,
  fails,
  finding,
  OLD_RAIL,
  Pi,
  Project,
  passes,
  ran,
  reviewers,
  submits,
  UPHELD,
  workspace,
} from '../support.ts';

const DENIES = '.adlc/handoffs/denies';
const KEYED = { ADLC_MANIFEST_KEY: 'handoff-test-key' };
const edit = (pi) => pi.write('lib/next.js', '// more\n');
const idOf = async (pi) => (await pi.state()).sessionId;
const notice = (pi, pattern) => vi.waitFor(() => expect(pi.notices.join('\n')).toMatch(pattern), 20_000);

/** A pi that says no to every offer to resume. */
const declining = (project, options) => Pi.start(project, options, Array(20).fill(false));

async function denied(project = adopted(), options = {}) {
  const pi = await declining(project, options);
  await pi.write('lib/begun.js', '// begun\n');
  pi.model.percent = 61;
  expect(fails(await edit(pi))).toContain('/adlc-handoff');
  pi.model.percent = 2;
  return { project, pi };
}

async function compact(pi) {
  pi.model.percent = 98;
  await pi.turn('A long reply.');
  await pi.idle();
  pi.model.percent = 2;
}

it('leaves a repository with no ticket store alone', async () => {
  const project = Project.create(BASE);
  const pi = await Pi.start(project);
  pi.model.percent = 70;
  passes(await edit(pi));
  await pi.stop();
  expect([pi.notices, project.git('status', '--porcelain', '--ignored'), readdirSync(project.path('.git'))]).toEqual([
    [],
    '?? lib/next.js',
    expect.not.arrayContaining(['adlc-pi']),
  ]);
});

it('warns once, at bands that can be set', async () => {
  const pi = await Pi.start(adopted({ settings: { bands: { warn: 20, handoff: 30 } } }));
  pi.model.percent = 25;
  passes(await pi.sh('true'));
  passes(await pi.sh('true'));
  expect(pi.notices).toEqual([expect.stringMatching(/Edits stop at 30% and the context is 25% full/)]);
  pi.model.percent = 30;
  fails(await pi.sh('true'));
});

it('stops at the band in tokens, and hands off on the model and thinking level that were picked', async () => {
  const pi = await declining(adopted({ settings: { bands: { tokens: 30_000 } } }));
  pi.model.percent = 26;
  passes(await pi.sh('true'));
  expect(pi.notices).toEqual([expect.stringContaining('Edits stop at 30000 tokens')]);
  pi.model.percent = 31;
  fails(await pi.sh('true'));
  pi.model.percent = 2;
  const { model, sessionId } = await pi.state();
  await pi.request({ type: 'set_model', provider: model.provider, modelId: 'thinker' });
  await pi.request({ type: 'set_thinking_level', level: 'low' });
  await pi.slash('/adlc-handoff');
  const fresh = await pi.state();
  expect([fresh.sessionId === sessionId, fresh.model.id, fresh.thinkingLevel, pi.model.last.model]).toEqual([
    false,
    'thinker',
    'low',
    'thinker',
  ]);
  const blanks = { reason: 'More.', scope: '', markers: '', files: '' };
  expect(fails(await pi.use('adlc_propose', blanks))).toContain('asks for nothing');
});

it.each([
  ['jumps', [2, 2.5, 2.6, 60]],
  ['creeps', [47, 47.5, 48, 48.5, 49, 49.5, 50, 59, 59.5, 60]],
])('stops the very call at which the fill %s over the band in mid-run', async (_, fills) => {
  const pi = await declining(adopted());
  const left = [...fills];
  pi.model.onScriptEnd = () => {
    if (left.length === 0) return [];
    pi.model.percent = left.shift();
    return [['bash', { command: 'true' }]];
  };
  expect((await pi.turn()).map(({ isError }) => isError)).toEqual(fills.map((fill) => fill >= 60));
  expect(pi.notices.some((text) => text.includes('is 50% full'))).toBe(fills.includes(50));
});

describe('the deny', () => {
  it('takes every tool but the readers, and holds across clone, new and restart', async () => {
    const { project, pi } = await denied(adopted({ files: { '.adlc/current-ticket.json': undefined } }));
    const outcomes = await pi.turn(
      ['bash', { command: 'true' }],
      ['adlc_advance', {}],
      ['read', { path: 'NOTES.txt' }],
    );
    expect([outcomes.map(({ isError }) => isError), pi.pill, project.status().health]).toEqual([
      [true, true, false],
      'ADLC handoff-denied',
      'handoff-denied',
    ]);
    for (const type of ['clone', 'new_session']) fails(await edit((await pi.request({ type })) && pi));
    await pi.stop('SIGKILL');
    fails(await edit(await declining(project)));
  });

  it('holds across a reload, which also keeps the key from the shell', async () => {
    const other = new Project(scratchFolder()).write({
      'r.ts': "export default (pi) => pi.registerCommand('again', { handler: (_, ctx) => ctx.reload() });",
    });
    const { project, pi } = await denied(adopted(), { env: KEYED, args: ['-e', other.path('r.ts')] });
    await pi.slash('/again', false);
    fails(await edit(pi));
    await pi.slash('/adlc-handoff');
    expect(passes(await pi.sh('env'))).not.toContain('handoff-test-key');
    expect(ran(project, 'gate-manifest verify --json', 0, KEYED).signed).toBe(true);
  });

  it.each([
    ['its record was removed', (project) => project.write({ [DENIES]: undefined })],
    [
      'its whole store was removed',
      (project) => project.write({ '.adlc/handoffs': undefined, '.adlc/.deny-store': undefined }),
    ],
    [
      'its record was garbled',
      (project, id) => project.write({ [`${DENIES}/${id}.json`]: '{', '.adlc/.deny-store': 'nonsense' }),
    ],
  ])('holds when %s, and /adlc-handoff is still the way out', async (_, damage) => {
    const { project, pi: first } = await denied();
    damage(project, await idOf(first));
    await first.stop();
    const pi = await declining(project);
    expect(fails(await edit(pi))).toMatch(/D3:invalid_record[\s\S]*\/adlc-handoff/);
    await pi.slash('/adlc-handoff');
    passes(await edit(pi));
  });

  it('holds, past a restart too, when its record cannot be written', async () => {
    const { project, pi: first } = await denied(adopted().write({ '.adlc/handoffs': 'a file in the way' }));
    expect(fails(await edit(first))).toContain('D1:process_sticky');
    await first.stop();
    const pi = await declining(project);
    fails(await edit(pi));
    await pi.slash('/adlc-handoff');
    passes(await edit(pi));
  });
});

describe('/adlc-handoff', () => {
  it('gives a fresh session the brief and the conclusions, but no transcript; the old session stays closed', async () => {
    const { project, pi } = await denied();
    await pi.turn('idle chatter');
    const { sessionFile } = await pi.state();
    pi.model.child = () => submits({ conclusions: ['Caching was ruled out.'] });
    await pi.slash('/adlc-handoff keep the API');
    expect(pi.model.last.text).toMatch(/Phase: P4[\s\S]*lib\/begun.js[\s\S]*keep the API[\s\S]*Caching was ruled out/);
    expect(pi.model.last.text).not.toContain('idle chatter');
    passes(await edit(pi));
    expect(project.status().health).toBe('ok');
    pi.answers = [false, false];
    await pi.request({ type: 'switch_session', sessionPath: sessionFile });
    await pi.request({ type: 'clone' });
    expect(fails(await edit(pi))).toContain('D2:denier_session');
  });

  it('works early, and after a crash in the middle the next session is offered the resume', async () => {
    const project = adopted();
    const crash = new Project(scratchFolder()).write({
      'c.ts': "export default (pi) => pi.on('session_before_switch', () => process.kill(process.pid, 'SIGKILL'));",
    });
    const first = await Pi.start(project, { args: ['-e', crash.path('c.ts')] });
    await edit(first);
    await expect(first.slash('/adlc-handoff a note to keep')).rejects.toThrow(/pi ended/);
    const pi = await Pi.start(project);
    await vi.waitFor(() => expect(pi.model.last?.text).toContain('a note to keep'), 20_000);
    expect(pi.dialogs[0].text).toMatch(/^Resume/);
    passes(await edit(pi));
  });
});

describe('the handoff verbs', () => {
  it('a grant is used once, a read does not spend it, and it expires', async () => {
    const { project, pi } = await denied();
    const id = await idOf(pi);
    ran(project, `handoff bypass --session ${id}`);
    fails(await edit(pi));
    ran(project, `handoff bypass --session ${id} --write`);
    const ws = workspace(project, CLEAN_ENV);
    expect([readGrant(ws, id), readGrant(ws, id, Date.now() + 11 * 60_000)]).toEqual([{ sessionId: id }, undefined]);
    const outcomes = await pi.turn(
      ['read', { path: 'NOTES.txt' }],
      ['bash', { command: 'ls | head' }],
      ['bash', { command: 'touch lib/one.js' }],
      ['bash', { command: 'touch lib/two.js' }],
    );
    expect(outcomes.map(({ isError }) => isError)).toEqual([false, false, false, true]);
  });

  it('a resume that cannot be verified stays closed, and says why', async () => {
    const { project, pi } = await denied();
    const old = await idOf(pi);
    await pi.request({ type: 'new_session' });
    const resume = `handoff resume --session ${await idOf(pi)} --deny-session ${old} --write`;
    expect(ran(project, resume, 1)).toMatch(/handoff write/);
    ran(project, `handoff resume --session ${old} --deny-session ${old}`, 2);
    ran(project, `handoff repair --session ${old} --ticket T1 --content-hash h --write`);
    expect(ran(project, `${resume} --json`, 0, KEYED)).toMatchObject({
      record: { status: 'consumed' },
      evidence: { outcome: 'authorized' },
    });
    expect(fails(await edit(pi))).toContain('resume_auth_unverifiable:no_manifest_key');
    await pi.slash('/adlc-handoff');
    passes(await edit(pi));
  });

  it('unlock removes only a dead holder’s lock, named in full', () => {
    const project = adopted();
    const unlock = (pid, nonce, code) => {
      project.write({
        '.adlc/handoffs/s.lock': { schema: 1, session_id: 's', pid, started_at: 't', host: hostname(), nonce: 'n' },
      });
      ran(
        project,
        `handoff unlock --session s --pid ${pid} --started-at t --host ${hostname()} --nonce ${nonce} --write`,
        code,
      );
      return project.read('.adlc/handoffs/s.lock') === undefined;
    };
    const dead = spawnSync('true').pid;
    expect([unlock(process.pid, 'n', 2), unlock(dead, 'other', 2), unlock(dead, 'n', 0)]).toEqual([false, false, true]);
  });

  it('they and their files are closed to the model, with no ticket too', async () => {
    const project = adopted({ files: { '.adlc/current-ticket.json': undefined } });
    const pi = await Pi.start(project);
    expect(fails(await pi.sh(`node ${PROGRAM} handoff bypass --session x --write`))).toMatch(/Only the person/);
    fails(await pi.sh('echo .adlc/.deny-store | xargs touch'));
    expect(project.read('.adlc/.deny-store')).toBeUndefined();
  });
});

describe('degraded', () => {
  it('stops a high-risk build through any tool until an override is on the record, and a deny outranks that', async () => {
    const project = adopted({ ticket: { risk: 'high' } });
    const pi = await Pi.start(project);
    passes(await edit(pi));
    await compact(pi);
    expect([fails(await pi.sh('true')), pi.pill, pi.model.last.text]).toEqual([
      expect.stringContaining('declared-risk-high'),
      expect.stringContaining('degraded'),
      expect.stringContaining('has lost context'),
    ]);
    await pi.slash('/adlc-override nearly there', false);
    fails(await edit(pi));
    await pi.slash('/adlc-override nearly there');
    expect(pi.model.last.text).toContain('Carry on with the current phase');
    passes(await edit(pi));
    expect([project.status().health, ran(project, 'gate-manifest show --json').entries.at(-1).data.reason]).toEqual([
      'overridden',
      'nearly there',
    ]);
    pi.model.percent = 61;
    fails(await edit(pi));
    expect(await pi.slash('/adlc-override please')).toMatch(/No override lifts a deny/);
  });

  it('begins at the hard band too, and ADLC_BUILD_GATE_BYPASS overrides it', async () => {
    const project = adopted({ ticket: { external: true } });
    const pi = await Pi.start(project, { env: { ADLC_BUILD_GATE_CONTEXT_PCT: '10', ADLC_BUILD_GATE_BYPASS: '1' } });
    passes(await edit(pi));
    pi.model.percent = 15;
    passes(await edit(pi));
    expect([pi.pill, ran(project, 'gate-manifest show')]).toEqual([
      expect.stringContaining('overridden'),
      expect.stringContaining('build-gate-bypass'),
    ]);
  });

  it('comes back when another session’s deny is resumed elsewhere', async () => {
    const project = adopted();
    const pi = await Pi.start(project);
    await edit(pi);
    await compact(pi);
    ran(project, 'handoff write --session other --ticket T1 --write');
    fails(await edit(pi));
    ran(project, 'handoff resume --session third --deny-session other --write');
    passes(await edit(pi));
    expect(pi.pill).toContain('degraded');
  });

  it('after compaction the phase, the findings and the refusals reach the model again', async () => {
    const project = adopted();
    const pi = await bringTo('P5', project);
    pi.model.child = reviewers({ diff: [finding()], verifier: UPHELD });
    await pi.turn(['adlc_prosecute', {}], ['write', { path: OLD_RAIL, content: '' }]);
    await pi.request({ type: 'compact' });
    await pi.turn('ok');
    expect(pi.model.last.text.split('A summary, for compaction.').at(-1)).toMatch(
      /greet.test.js is a frozen rail[\s\S]*T1: P4[\s\S]*Null text throws/,
    );
    expect(pi.pill).not.toContain('degraded');
  });
});

it('flail advisories steer once each, escalate, and never block', async () => {
  const pi = await Pi.start(adopted());
  const times = (make) => Array.from({ length: 4 }, (_, n) => make(n));
  await pi.turn(...times((n) => ['bash', { command: `echo "Error: cannot open /x/${n}"; exit 1` }]));
  const edits = await pi.turn(...times((n) => ['write', { path: 'lib/a.js', content: `${n}` }]));
  await pi.turn(...times((n) => ['write', { path: `docs/${n}`, content: '' }]));
  expect(edits.map(({ isError }) => isError)).toEqual([false, false, false, false]);
  expect(pi.notices).toEqual([
    expect.stringMatching(/repeated error/),
    expect.stringMatching(/edit churn.*second strike/),
    expect.stringMatching(/scope churn.*P2/),
  ]);
  expect(pi.model.last.text.match(/ADLC flail advisory/g)).toHaveLength(3);
});

it('shutdown in P6 leaves a draft packet, and the next start says where things stood', async () => {
  const project = adopted();
  await (await bringTo('P6', project)).stop();
  expect(JSON.parse(project.read('.adlc/evidence/T1/packet.draft.json')).changed).toEqual(['lib/shout.js']);
  await notice(await Pi.start(project), /was left on .* in P6[\s\S]*packet.draft.json[\s\S]*\/adlc-accept/);
});

it('maintenance that is due runs at the start, and reports once', async () => {
  const project = adopted({ files: { '.pi/skills/old/SKILL.md': 'Read `docs/gone.md`.\n' } });
  await notice(await Pi.start(project), /maintenance found[\s\S]*docs\/gone.md does not exist/);
  expect(isMaintenanceDue(workspace(project))).toBe(false);
});
