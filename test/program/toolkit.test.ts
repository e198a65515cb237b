import { execFileSync } from 'node:child_process';
import { describe, expect, it } from 'vitest';
import { packagePath } from '../../src/repo/package.ts';
import { bankedLessons } from '../../src/review/findings-file.ts';
import { append } from '../../src/ticket/append.ts';
import { sourceOfThisCopy, workflowFor } from '../../ui/setup/workflows.ts';
import { adopted, BASE, lacks, Project, ran, SPEC, TICKET, workspace } from '../support.ts';

describe('init', () => {
  it('keeps what is there, tracks the evidence, and is safe to repeat', () => {
    const project = Project.create({ ...BASE, '.gitignore': '\uFEFF.adlc/\r\nout' }).write({
      '.adlc/config.json': { mine: 1 },
    });
    ran(project, 'init');
    expect(project.read('.gitignore')).toMatch(/^\uFEFF\.adlc\/\*\r\nout\r\n(.*\r\n)+$/);
    expect(JSON.parse(project.read('.adlc/config.json'))).toEqual({ mine: 1, pi: { test: 'npm test' } });
    const paths = [
      'tickets/a',
      'manifest.d/a',
      'findings.jsonl',
      'lessons/a',
      'evidence/a',
      'manifest.d/.lineage',
      'current-ticket.json',
      'handoffs/a',
    ];
    expect(project.git('check-ignore', ...paths.map((path) => `.adlc/${path}`)).split('\n')).toEqual(
      ['findings.jsonl', ...paths.slice(-3)].map((path) => `.adlc/${path}`),
    );
    expect(ran(project, 'init --json')).toMatchObject({ created: [], updated: [] });
  });

  it('writes the six Copilot agents and their skill', () => {
    const project = Project.create(BASE);
    const { created } = ran(project, 'init --copilot --json');
    expect(created.filter((path) => path.startsWith('.github/agents/'))).toHaveLength(6);
    expect(project.read('.github/agents/adlc-prosecutor-diff.agent.md')).toMatch(
      /^---\nname: adlc-prosecutor-diff\ndescription: "Holds.*"\ntools: \["read", "search"\]\n---\n/,
    );
    expect(project.read('.github/skills/adlc-prosecute/SKILL.md')).toContain('npx adversarial-review --providers a,b');
  });

  it('pins the workflow to where this copy came from, without credentials, and takes no other text', () => {
    const copy = Project.create({ a: '' });
    const sourceWith = (url) => copy.git('config', 'remote.origin.url', url) || sourceOfThisCopy(copy.dir);
    const pinned = `git+https://example.invalid/team/tool.git#${copy.git('rev-parse', 'HEAD')}`;
    expect(
      ['https://me:secret@example.invalid/team/tool.git', 'git@example.invalid:team/tool.git', '/some/folder'].map(
        sourceWith,
      ),
    ).toEqual([pinned, pinned, undefined]);
    for (const source of ['adlc-pi', 'https://example.invalid/${{ secrets.X }}', 'https://example.invalid/a"\nrun: x'])
      expect(() => workflowFor(source)).toThrow(/not a source/);
  });

  it.skipIf(lacks('actionlint'))('the workflow, and this project’s own, pass actionlint', () => {
    const project = Project.create(BASE);
    ran(project, 'init --source git+https://example.invalid/team/tool.git#abc');
    ran(project, 'init --ci-work --source ./tool.tgz');
    expect(
      execFileSync(
        'actionlint',
        [
          '.github/workflows/adlc-rails-guard.yml',
          '.github/workflows/adlc-work.yml',
          packagePath('.github/workflows/smoke.yml'),
          packagePath('.github/workflows/ci.yml'),
        ],
        { cwd: project.dir, encoding: 'utf8' },
      ),
    ).toBe('');
  });
});

describe('shaping', () => {
  it('a judged gate prints its question outside pi, and its recorded verdict serves run', () => {
    const project = adopted({ files: { 'spec.md': SPEC } });
    expect(ran(project, 'coldstart T1', 1)).toMatch(/--prompt-only/);
    const [, ticketHash] = /"ticketHash": "(\w+)"/.exec(ran(project, 'coldstart T1 --prompt-only'));
    ran(
      project.write({ '.adlc/v.json': { gaps: [], ticketHash } }),
      'coldstart T1 --prompt-only --record-verdict .adlc/v.json',
    );
    ran(project, 'run p0 --ticket T1');
    ran(project, 'spec-lint spec.md --record --ticket T1');
    ran(project, 'premortem spec.md --ticket T1 --prompt-only --record-verdict .adlc/v.json');
    const [{ files }] = ran(project, 'gate-manifest show --json').entries.slice(-1);
    const data = {
      verdict: 'approved',
      approver: 'someone',
      spec_hash: files['spec.md'],
      rounds: 1,
      questions: 1,
      sources: ['x'],
      unresolved: 0,
    };
    ran(project, [
      'gate-manifest',
      'record',
      'spec-approval',
      '--ticket',
      'T1',
      '--files',
      'spec.md',
      '--data',
      JSON.stringify(data),
    ]);
    ran(project, 'run p1 --ticket T1');
    ran(project.write({ 'spec.md': `${SPEC}More.` }), 'run p1 --ticket T1', 2);
  });

  it('merge-forecast finds the pair that would collide, and model-router the ticket with too few rails', () => {
    const tickets = [
      TICKET,
      { id: 'T2', title: 'b', scope: ['lib/deep/**'] },
      { id: 'T3', title: 'c', scope: ['docs/**'], category: 'spec' },
    ];
    const project = adopted({ files: { '.adlc/tickets.json': { tickets } } });
    expect(ran(project, 'merge-forecast --json', 2)).toMatchObject({
      certifiedWidth: 2,
      risky: [{ a: 'T1', b: 'T2' }],
    });
    expect(
      ran(project, 'model-router --json', 2).assignments.map(({ tier, belowFloor }) => [tier, belowFloor]),
    ).toEqual([
      ['cheap', false],
      ['frontier', true],
      ['frontier', false],
    ]);
  });

  it('preflight fails with its test command, and leaves nothing', () => {
    const project = adopted();
    ran(project, 'preflight --worktrees');
    expect(ran(project, 'preflight --test-cmd false', 2)).toMatch(/✗ test-cmd/);
    expect(project.git('status', '--porcelain')).toBe('');
  });
});

describe('P7', () => {
  it('lesson-foundry routes each cluster, and asks again when new findings outgrow a lesson', () => {
    const project = adopted();
    const found = (desc, category = 'correctness') =>
      ran(project, ['prosecute', '--record-finding', '--file', 'a.js', '--desc', desc, '--category', category]);
    for (const _ of [1, 2])
      for (const args of [
        ['Debug `console.log(` left behind'],
        ['Names shadow globals', 'style'],
        ['Retries never end'],
      ])
        found(...args);
    expect(ran(project, 'lesson-foundry --gate --json', 2).clusters.map(({ route }) => route)).toEqual([
      'spec-gap',
      'skill',
      'spec-gap',
    ]);
    ran(project, 'lesson-foundry --write --gate');
    found('Retries never end here');
    ran(project, 'lesson-foundry --gate');
    found('Retries never end there');
    expect(ran(project, 'lesson-foundry --gate --json', 2).gate.unbanked).toEqual(['retries-never-end']);
  });

  it('a lint lesson that 0.2.0 stored still covers its findings, and is shown to the model', () => {
    const project = adopted();
    const message = 'Debug `console.log(` left behind';
    for (const file of ['a.js', 'b.js'])
      ran(project, ['prosecute', '--record-finding', '--file', file, '--desc', message]);
    const [{ id, members, name }] = ran(project, 'lesson-foundry --gate --json', 2).clusters;
    const stored = { id, members, name, pattern: 'console\\.log\\(', paths: ['**'], message };
    project.write({ [`.adlc/lessons/${name}.lint.json`]: JSON.stringify(stored) });
    ran(project, 'lesson-foundry --gate');
    expect(bankedLessons(workspace(project))).toContain(message);
  });

  it('rejection-mining banks what the person keeps rejecting', () => {
    const project = adopted();
    append(
      workspace(project),
      ['Error messages are vague', 'Wrong colour', 'The error messages are too vague'].map((comment) => ({
        type: 'pi-step',
        gate: 'pi-step',
        ticket: 'T0',
        event: { type: 'person.rejected', comment },
      })),
    );
    const { lenses } = ran(project, 'rejection-mining --write --json');
    expect(lenses).toMatchObject([{ path: expect.stringContaining('.adlc/lenses/error-messages-are-vague.') }]);
    expect(project.read(lenses[0].path)).toContain('- The error messages are too vague');
  });

  it('skill-rot names what is gone, and only that', () => {
    const project = adopted({
      files: {
        'skills/a/SKILL.md':
          'See `lib/greet.js`, `lib/gone.js` and `npm run lost`.\n```sh\ngit status\nno-such-program x\n```\n',
      },
    });
    expect(ran(project, 'skill-rot --json', 2).stale.map(({ problem }) => problem)).toEqual([
      'lib/gone.js does not exist',
      'package.json has no script "lost"',
      'no-such-program is not installed',
    ]);
  });
});

it('flail-detector reads a log, and build-gate denies until an override is recorded', () => {
  const project = adopted({ ticket: { risk: 'high' } }).write({
    'a.log': `${'Editing docs/a.md\n'.repeat(3)}Error at /a:1\nError at /b:22\n`,
  });
  expect(
    ran(project, 'flail-detector a.log --scope lib/** --max-bytes 5 --json', 2).signals.map(({ type }) => type),
  ).toEqual(['repeated-error', 'edit-churn', 'scope-violation', 'size']);
  ran(project, 'build-gate T1 --depth 39');
  ran(project, 'build-gate T1 --depth 40', 2);
  expect(ran(project, 'build-gate T1 --depth 40 --json', 0, { ADLC_BUILD_GATE_BYPASS: '1' }).overridden).toBe(true);
});

it('help lists the verbs of daily use, and --all the rest', () => {
  const project = adopted();
  const listed = (command) =>
    [...ran(project, command).matchAll(/^ {2}(\S+) +(?!undefined)\S/gm)].map(([, name]) => name);
  expect(listed('help')).toEqual(expect.arrayContaining(['status', 'next', 'accept', 'work']));
  expect(listed('help').length).toBeLessThanOrEqual(12);
  expect(listed('help --all')).toEqual(expect.arrayContaining([...listed('help'), 'parallax', 'gate-manifest']));
  expect(ran(project, 'help run')).toMatch(/^adlc-pi run <phase> \[--ticket <id>\]/);
});

it('a flag whose value was left out does not take the next flag for it', () => {
  expect(ran(adopted(), 'ticket archive T1 --reason --write', 1)).toMatch(/--reason/);
});

it('a mistyped verb, flag or number is an error that names it', () => {
  const project = adopted();
  expect(ran(project, 'stauts', 1)).toMatch(/Did you mean "status"/);
  expect(ran(project, 'run p4 --tiket T1', 1)).toMatch(/Did you mean "--ticket"/);
  expect(ran(project, 'build-gate T1 --depth many', 1)).toMatch(/--depth must be a number/);
  expect(ran(project, 'explain rm a', 1)).toMatch(/one argument too many/);
});
