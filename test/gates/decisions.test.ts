import { chmodSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { accept } from '../../src/flow/decisions/acceptance.ts';
import { approveSpec } from '../../src/flow/decisions/approval.ts';
import { editTicket } from '../../src/flow/decisions/tickets.ts';
import { findTicket, loadStore } from '../../src/ticket/store.ts';
import { applyChange, completeId, mintId } from '../../src/ticket/store-changes.ts';
import { formOf, readForm } from '../../src/ticket/ticket-text.ts';
import { Engine } from '../engine.ts';

const FILES = { 'lib/a.txt': 'old\n', 'mine.txt': 'one\n', 'staged.txt': 'one\n' };
const start = (route) => Engine.start(FILES, { scope: ['lib/**'] }, { route, settings: { test: 'true' } });

describe('accept and commit', () => {
  it('commits the ticket’s files and record, and leaves the person’s index and changes', async () => {
    const engine = await start('trivial');
    const { project, host } = engine;
    project.write({ 'mine.txt': 'two\n', 'staged.txt': 'two\n', 'lib/a.txt': 'new\n' }).git('add', 'staged.txt');
    // The person waives their own strays.
    expect(await engine.next()).toBe(true);
    await engine.passes();
    expect((await accept(host, { commits: true })).text).toMatch(/Committed as .*\n.*: mine.txt, staged.txt/);
    const committed = project.git('show', '--name-only', '--format=').trim().split('\n');
    expect(committed.filter((path) => !path.startsWith('.adlc/'))).toEqual(['lib/a.txt']);
    expect(project.git('status', '--porcelain').trim()).toBe('M mine.txt\nM  staged.txt');
    expect(project.cli('rails-guard-ci --base main').code).toBe(0);
  });

  it('quotes a hook that refuses, and the acceptance stands', async () => {
    const engine = await start('trivial');
    await engine.passes({ 'lib/a.txt': 'new\n' });
    await engine.passes();
    const { project, host } = engine;
    project.write({ '.git/hooks/pre-commit': '#!/bin/sh\necho not on Fridays\nexit 1\n' });
    chmodSync(project.path('.git/hooks/pre-commit'), 0o755);
    const head = project.git('rev-parse', 'HEAD');
    expect((await accept(host, { commits: true })).text).toContain('not on Fridays');
    expect(project.git('rev-parse', 'HEAD')).toBe(head);
    expect(project.git('diff', '--cached', '--name-only')).toBe('');
    expect(engine.status.phase).toBe('done');
  });
});

it('spells out what a terminal would hide in the diff that is accepted', async () => {
  const engine = await start('trivial');
  await engine.passes({ 'lib/a.txt': '// note\rcode\n' });
  expect(await engine.accepted()).toContain('+// note<U+000D>code');
});

it('passes a request for changes to the model, and shows the diff at the second look', async () => {
  const engine = await start('substantial');
  const spec = (word) => ({
    '.adlc/specs/T1.md': `# A\n\n## Decisions\n\n- It is ${word}.\n\n## Acceptance criteria\n\n- It holds: \`npm test\`\n`,
  });
  await engine.passes(spec('blue'));
  const person = { ...engine.host.person, choose: async (_, options) => options[1], write: async () => 'Red.' };
  expect((await approveSpec({ ...engine.host, person })).text).toContain('Red.');
  expect(engine.status).toMatchObject({ phase: 'P1', waiting: null });
  await engine.passes(spec('red'));
  expect(await engine.next()).toBe(true);
  expect(engine.dialogs.at(-1)).toMatch(/^-- It is blue\.\n\+- It is red\.[\s\S]*Decisions taken:\n {2}- It is red\./m);
});

describe('ids', () => {
  it('begin with words of the title, in at most 24 characters', () => {
    expect(mintId('Café prices: round to whole cents')).toMatch(/^cafe-prices-round-\w{4}$/);
    expect(mintId('Reword the README’s first line')).toMatch(/^reword-readme-first-\w{4}$/);
    fc.assert(fc.property(fc.string({ unit: 'grapheme' }), (title) => /^[a-z0-9][a-z0-9-]{4,23}$/.test(mintId(title))));
  });

  it('are completed from a unique prefix', async () => {
    const { ws } = await start('trivial');
    for (const id of ['T10', 'round-1', 'route-2']) applyChange(ws, { operation: 'create', ticket: { id, title: id } });
    expect(['T1', 'roun', 'x'].map((typed) => completeId(ws, typed))).toEqual(['T1', 'round-1', 'x']);
    expect(() => completeId(ws, 'rou')).toThrow(/round-1, route-2/);
  });
});

describe('the ticket form', () => {
  it('gives back the ticket that it showed, with CRLF too', () => {
    const words = fc.stringMatching(/^[\w*/.: -]{1,12}$/);
    const tickets = fc.record({ id: fc.constant('T1'), title: words, body: fc.string(), scope: fc.array(words) });
    fc.assert(
      fc.property(tickets, fc.constantFrom('\n', '\r\n'), (ticket, end) => {
        expect(readForm(ticket, formOf(ticket).replaceAll('\n', end))).toEqual(ticket);
      }),
    );
  });

  it('saves an edit, and offers a mistyped form again with the cause', async () => {
    const { host, ws, dialogs } = await start('trivial');
    const edits = [(form) => form.replace('Rails:', '- docs/**\nRials:'), (form) => form.replace('Rials', 'Rails')];
    expect((await editTicket(host, async (form) => edits.shift()(form))).ok).toBe(true);
    expect(dialogs.join('\n')).toContain('"Rials" is not a field');
    expect(findTicket(loadStore(ws), 'T1').scope).toEqual(['lib/**', 'docs/**']);
  });
});
