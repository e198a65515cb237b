import { execFileSync, spawnSync } from 'node:child_process';
import stringWidth from 'string-width';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { CLEAN_ENV, PROGRAM, scratchFolder } from '../../scripts/harness/project.ts';
import { packagePath } from '../../src/repo/package.ts';
import { pressed, START } from '../../ui/viewer/app.ts';
import { liveFrame, stillFrame } from '../../ui/viewer/frame.ts';
import { plain } from '../../ui/viewer/line.ts';
import { followView, readView, TABS } from '../../ui/viewer/view.ts';
import { adopted, BASE, builtWithoutPi, lacks, Project, RAIL, RAIL_TEXT, ran, routed, workspace } from '../support.ts';

/** Times and clocks differ from run to run; their widths do not. */
const steady = (lines) =>
  lines
    .map(plain)
    .join('\n')
    .replace(/\d\d:\d\d/g, '00:00')
    .replace(/\b\d(\ds|s )|\b\ds$/gm, (time) => '0s '.slice(0, time.length))
    .replace(/ +$/gm, '');

describe('a ticket that was sent back', () => {
  const project = builtWithoutPi({
    ticket: { title: '叫ぶ 🎉 \u001b]0;owned\u0007\u001b[31mloudly\nand long enough to be cut on a narrow screen' },
  });
  ran(project, 'rollback P4 --yes');
  const view = readView(workspace(project));

  it.each([60, 80, 160])('at %i columns', (columns) => {
    expect(steady(liveFrame(view, START, columns, 26, view.stages[4].since).lines)).toMatchSnapshot();
  });

  it('fills any screen exactly, on every tab, with no control character', () => {
    for (const [columns, rows] of [
      [30, 8],
      [45, 12],
      [61, 24],
      [129, 30],
      [200, 60],
    ]) {
      for (const cursor of [
        ...TABS.map((tab) => ({ ...START, tab })),
        { ...START, overlay: 'help' },
        { ...START, tab: 'Tickets', overlay: 'detail' },
      ]) {
        const texts = liveFrame(view, cursor, columns, rows, 0).lines.map((line) =>
          line.map(({ text }) => text).join(''),
        );
        expect(texts.map((text) => stringWidth(text))).toEqual(Array(rows).fill(columns));
        expect(texts.join('')).not.toMatch(/\p{Cc}|owned/u);
      }
    }
  });

  it('keys move within bounds', () => {
    const press = (...keys) =>
      keys.reduce(
        (cursor, key) =>
          typeof key === 'string' ? pressed(cursor, key, {}, view, 2) : pressed(cursor, '', key, view, 2),
        START,
      );
    expect([press('k').row, press('G').row, press({ leftArrow: true }).tab, press('3').tab]).toEqual([
      0,
      view.tabs.Timeline.length - 1,
      'Report',
      'Findings',
    ]);
    expect([press('j', { return: true }, 'G'), press('?', { escape: true }).overlay]).toEqual([
      { tab: 'Timeline', row: 1, overlay: 'detail', scroll: 2 },
      undefined,
    ]);
  });

  it('prints one plain frame in a pipe', () => {
    expect(ran(project, 'status', 0, { FORCE_COLOR: '1' })).toMatch(
      /^ ADLC {2}叫ぶ 🎉 loudly[^\p{Cc}]*(\n[^\p{Cc}]*)+$/u,
    );
  });
});

it.each([
  ['not set up', () => Project.create(BASE), /Not set up here[\s\S]*\/adlc-init/],
  [
    'empty',
    () => adopted({ files: { '.adlc/current-ticket.json': undefined } }),
    /No ticket is active[\s\S]*\/adlc-ticket new/,
  ],
  [
    'broken',
    () => adopted({ files: { '.adlc/current-ticket.json': { id: 'T2' } } }),
    /Broken[\s\S]*T2 is not in[\s\S]*\/adlc-ticket off/,
  ],
  [
    'denied',
    () => adopted({ files: { '.adlc/.deny-store': { sessions: ['s'] } } }),
    /handoff-denied[\s\S]*\/adlc-handoff/,
  ],
])('%s says what to do', (_, make, advice) => {
  expect(steady(stillFrame(readView(workspace(make())), 80))).toMatch(advice);
});

it('the view is read again only when something has changed', () => {
  const project = routed('bounded');
  const look = followView(workspace(project));
  const first = look();
  expect(look()).toBe(first);
  ran(project, 'next', 2);
  expect(look().activity.verdict.ok).toBe(false);
});

it('status --json loads the first two folders, and nothing of the rest of the engine or the viewer', () => {
  // The hook that is registered last is asked first, and the program's own does not pass its files on.
  const hook =
    'data:text/javascript,import{registerHooks}from"node:module";import"%s";registerHooks({resolve:(s,c,next)=>(console.error(s),next(s,c))})'.replace(
      '%s',
      `file://${packagePath('bin/load.js')}`,
    );
  const { stderr } = spawnSync(process.execPath, ['--import', hook, PROGRAM, 'status', '--json'], {
    cwd: adopted().dir,
    env: CLEAN_ENV,
    encoding: 'utf8',
  });
  expect(stderr).not.toMatch(/\/(tests|review|guard|proof|flow|viewer)\/|^(ink|react|unbash)$/m);
  expect(stderr).toContain('ticket/index.ts');
});

it.skipIf(lacks('tmux'))(
  'in a real terminal it follows a change, takes keys, resizes, honours NO_COLOR and quits',
  async () => {
    const project = routed('bounded');
    const socket = `${scratchFolder()}/tmux`;
    const tmux = (...args) =>
      execFileSync('tmux', ['-u', '-S', socket, ...args], {
        cwd: project.dir,
        env: { ...CLEAN_ENV, NO_COLOR: '1' },
        encoding: 'utf8',
      });
    const shows = (pattern) => vi.waitFor(() => expect(tmux('capture-pane', '-pe')).toMatch(pattern), 30_000);
    tmux(
      'new-session',
      '-d',
      '-x',
      '80',
      '-y',
      '30',
      `${process.execPath} ${PROGRAM} status; echo "ended $?"; sleep 120`,
    );
    onTestFinished(() => void tmux('kill-server'));
    await shows(/● P3/);
    ran(project.write({ [RAIL]: RAIL_TEXT }), 'next --yes');
    await shows(/✓ P3.*● P4/);
    expect(tmux('capture-pane', '-pe')).not.toContain('\u001b[');
    tmux('send-keys', '3');
    await shows(/\[Findings 1\][\s\S]*waived/);
    tmux('resize-window', '-x', '160', '-y', '30');
    await shows(/╮╭─ Timeline/);
    tmux('send-keys', 'q');
    await shows(/ended 0/);
  },
);
