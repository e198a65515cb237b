import { describe, expect, it } from 'vitest';
import { scratchFolder } from '../../scripts/harness/project.ts';
import { shardName } from '../../src/ticket/ticket.ts';
import {
  adopted,
  BASE,
  bringTo,
  builtWithoutPi,
  OLD_RAIL,
  Project,
  RAIL,
  RAIL_TEXT,
  ran,
  routed,
  SHOUT,
  TICKET,
} from '../support.ts';

const check = (project, code, env) => ran(project.commit('Change'), 'rails-guard-ci --base main', code, env);
const onBranch = (options) => {
  const project = adopted(options);
  project.git('checkout', '-qb', 'work');
  return project;
};
const store = (ticket) => ({ '.adlc/tickets.json': { tickets: ticket ? [{ ...TICKET, ...ticket }] : [] } });

describe('against a ticket of the base', () => {
  it.each([
    [{ 'lib/a.js': '', 'rails/added.test.js': '' }, 0, /passed, 0 violations/],
    [{ [OLD_RAIL]: '' }, 2, /^::error file=rails\/greet.test.js::.* was changed/],
    [{ [OLD_RAIL]: undefined, 'lib/greet.test.js': BASE[OLD_RAIL] }, 2, /deleted or renamed/],
    [store({ scope: ['**'] }), 2, /adds \*\* to the scope/],
    [store({ completed: true }), 2, /no acceptance on the record/],
    [store(), 2, /T1 of the base branch was removed/],
    [
      { ...store({ body: 'allow-suppression: # noqa' }), 'lib/a.py': 'x # noqa' },
      2,
      /allows the marker[\s\S]*file=lib\/a.py,line=1::/,
    ],
    [{ '.adlc/config.json': {} }, 2, /trust root .adlc\/config.json/],
    [
      { 'lib/a,\n::stop-commands::x.js': '// @ts-ignore' },
      2,
      /^::error file=lib\/a%2C%0A%3A%3Astop-commands%3A%3Ax.js,line=1::[^\n]*\nrails-guard-ci/,
    ],
  ])('%j exits %i', (files, code, message) => {
    expect(check(onBranch().write(files), code)).toMatch(message);
  });

  it('a declared marker passes', () => {
    check(onBranch({ ticket: { allowedSuppressions: ['# noqa'] } }).write({ 'lib/a.py': 'x # noqa' }), 0);
  });

  it('a trust root changes with the label and another person’s approval', () => {
    const project = onBranch().write({ '.adlc/config.json': {} });
    const event = new Project(scratchFolder())
      .write({ event: { pull_request: { user: { login: 'author' }, labels: [{ name: 'trust-root-change' }] } } })
      .path('event');
    for (const [login, code] of [
      ['author', 2],
      ['owner', 0],
    ])
      check(project, code, {
        GITHUB_EVENT_PATH: event,
        ADLC_PR_REVIEWS: JSON.stringify([{ user: { login }, state: 'APPROVED' }]),
      });
  });

  it('the person’s recorded amendment of a base rail is shown for review; an adoption is no amendment', () => {
    const amended = { [OLD_RAIL]: `${BASE[OLD_RAIL]}// amended\n` };
    const project = onBranch().write(amended);
    ran(project, 'next');
    check(project, 2);
    ran(project, 'rollback P3 --yes');
    ran(project.write({ [RAIL]: RAIL_TEXT, [OLD_RAIL]: `${BASE[OLD_RAIL]}// in P3\n` }), 'next --yes');
    expect(check(project, 0)).toMatch(/^::warning file=rails\/greet.test.js::.*amendment/);
  });

  it('rails-guard sees untracked rails, staged edits and markers', () => {
    const project = onBranch();
    expect(ran(project, 'rails-guard --record --json')).toMatchObject({ passed: true, railGlobs: ['rails/**'] });
    project.write({ [OLD_RAIL]: '' }).git('add', OLD_RAIL);
    project.write({ [OLD_RAIL]: BASE[OLD_RAIL], 'rails/new.js': '', 'lib/a.js': '\nit.only(1)' });
    expect(ran(project, 'rails-guard --json', 2).violations).toEqual([
      { file: 'rails/new.js', type: 'rail-edit', globs: ['rails/**'] },
      { file: OLD_RAIL, type: 'rail-edit', globs: ['rails/**'] },
      { file: 'lib/a.js', type: 'suppression', marker: '.only(', lineNo: 2, line: 'it.only(1)' },
    ]);
  });
});

describe('for a ticket born on the branch', () => {
  it('ticket, rails, code and completion pass in one pull request, in an LF clone of a CRLF checkout too', async () => {
    const project = routed('bounded');
    project.git('config', 'core.autocrlf', 'true');
    ran(project.write({ [RAIL]: RAIL_TEXT.replaceAll('\n', '\r\n') }), 'next --yes');
    ran(project.write({ 'lib/shout.js': SHOUT.replaceAll('\n', '\r\n') }), 'next');
    await bringTo('done', project);
    const clone = new Project(scratchFolder());
    clone.git('clone', '-q', project.commit('All').dir, '.');
    expect(clone.read(RAIL)).toBe(RAIL_TEXT);
    ran(clone, 'rails-guard-ci');
    for (const phase of ['p3', 'p4', 'p5', 'p6', 'p7']) ran(clone, `run ${phase} --ticket T1`);
  });

  it.each([
    ['an edited rail', () => ({ [RAIL]: '' }), /after its freeze/],
    ['a deleted rail', () => ({ [RAIL]: undefined }), /deleted or renamed/],
    ['a rail added later', () => ({ 'rails/setup.js': '' }), /rails\/setup.js is a rail of T1/],
    [
      'a loosened ticket',
      () => ({ [`.adlc/tickets/${shardName('T1')}`]: { ...TICKET, rails: [] } }),
      /removes the rail/,
    ],
    ['a ledger cut short', (path, text) => ({ [path]: `${text.split('\n', 2).join('\n')}\n` }), /rewritten or removed/],
    ['a removed ledger', (path) => ({ [path]: undefined, [RAIL]: '' }), /rewritten or removed/],
  ])('catches %s', (_, change, message) => {
    const project = builtWithoutPi().commit('Built');
    const segment = project.git('ls-files', '.adlc/manifest.d/*.jsonl');
    expect(check(project.write(change(segment, project.read(segment))), 2)).toMatch(message);
  });
});
