import { symlinkSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { answerProposal, propose } from '../../src/flow/decisions/proposal.ts';
import { next } from '../../src/flow/next.ts';
import { Engine } from '../engine.ts';

const RAIL = 'tests/new.sh';
const FILES = {
  'run.sh': 'for t in tests/*.sh; do sh "$t" || exit 1; done\n',
  'tests/old.sh': 'true\n',
  'lib/a.txt': 'old\n',
};
const WRONG = 'grep -q nwe lib/a.txt\n';
const MEND = { reason: 'A typo.', files: [{ path: RAIL, oldText: 'nwe', newText: 'new' }] };

async function building(rail = WRONG) {
  const ticket = { scope: ['lib/**'], rails: [RAIL] };
  const engine = await Engine.start(FILES, ticket, { settings: { test: 'sh run.sh' } });
  await engine.passes({ [RAIL]: rail });
  engine.dialogs.length = 0;
  return engine;
}

const asks = (engine, input) => propose(engine.host, input, engine.project.dir);
const asksWithNoUi = (engine, input) => propose({ ws: engine.ws }, input, engine.project.dir);
const answering = (engine, option) => ({
  ...engine.host,
  person: { ...engine.host.person, choose: async (_, options) => options.find((text) => text.includes(option)) },
});

describe('a proposal', () => {
  it('mends a rail with one answer, and is honoured at acceptance and in CI', async () => {
    const engine = await building();
    expect((await asks(engine, MEND)).ok).toBe(true);
    expect(engine.dialogs).toHaveLength(1);
    expect(engine.dialogs[0]).toMatch(/A typo\.[\s\S]*^-grep -q nwe.*\n\+grep -q new/m);
    expect(engine.dialogs[0]).not.toContain('no longer red');
    expect(engine.status.phase).toBe('P4');
    await engine.passes({ 'lib/a.txt': 'new\n' });
    expect(await engine.accepted()).toContain('A typo.');
    expect(engine.prompts.at(-1)).toContain('A typo.');
    await engine.passes();
    expect(engine.ci().code).toBe(0);
    engine.project.write({ [RAIL]: 'true\n' });
    expect(engine.ci().code).toBe(2);
  });

  it('allows no later edit', async () => {
    const engine = await building();
    await asks(engine, MEND);
    expect(await engine.holds({ [RAIL]: 'true\n' })).toContain(RAIL);
  });

  it('says when the amended rail passes with the old code', async () => {
    const engine = await building();
    engine.project.write({ 'lib/a.txt': 'new\n' });
    await asks(engine, { reason: 'Easier.', files: [{ path: RAIL, content: 'true\n' }] });
    expect(engine.dialogs[0]).toContain('no longer red');
  });

  it('keeps a file’s BOM and CRLF', async () => {
    const engine = await building();
    engine.project.write({ 'notes.txt': '\uFEFFone\r\ntwo\r\n' }).commit('Notes');
    await asks(engine, { reason: 'Docs.', files: [{ path: './notes.txt', oldText: 'one\ntwo', newText: 'one\n2' }] });
    expect(engine.project.read('notes.txt')).toBe('\uFEFFone\r\n2\r\n');
  });

  it.each([
    [{ content: 'two\n' }, 'two\n'],
    [{ oldText: 'one' }, '\n'],
    [{ delete: true }, undefined],
  ])('takes %j with every other field blank', async (change, content) => {
    const engine = await building();
    engine.project.write({ 'notes.txt': 'one\n' }).commit('Notes');
    const blank = { path: '', content: '', oldText: '', newText: '', delete: false };
    await asks(engine, {
      reason: 'Docs.',
      scope: [''],
      markers: [''],
      files: [{ ...blank, path: 'notes.txt', ...change }, blank],
    });
    expect(engine.project.read('notes.txt')).toBe(content);
  });

  it('returns the ticket to P4 when it changes code after that gate', async () => {
    const engine = await building('grep -q new lib/a.txt\n');
    await engine.passes({ 'lib/a.txt': 'new\n' });
    await asks(engine, { reason: 'Wider.', scope: ['docs/**'] });
    expect(engine.status.phase).toBe('P5');
    await asks(engine, { reason: 'More.', files: [{ path: 'lib/a.txt', content: 'newer\n' }] });
    expect(engine.status.phase).toBe('P4');
  });

  it('is refused with the reason, and no dialog, where it is unsound', async () => {
    const engine = await building();
    symlinkSync('.adlc/config.json', engine.project.path('link'));
    const file = (change) => ({ reason: 'Because.', files: [{ path: RAIL, ...change }] });
    for (const [input, reason] of [
      [{ scope: ['docs/**'] }, /reason/],
      [{ reason: 'Because.' }, /asks for nothing/],
      [file({ content: 'x', delete: true }), /exactly one of/],
      [file({ oldText: 'absent', newText: '' }), /missing/],
      [file({ oldText: ' ', newText: '' }), /ambiguous/],
      [file({ path: '.adlc/config.json', content: '' }), /trust root/],
      [file({ path: 'link', content: '' }), /trust root/],
      [file({ path: '.git/hooks/pre-commit', content: '' }), /trust root/],
      [file({ path: 'run.sh/a', content: '' }), /run.sh is a file/],
      [file({ path: '../out.txt', content: '' }), /outside/],
      [file({ path: 'a\nb', content: '' }), /control character/],
      [{ reason: 'Because.', scope: ['.pi/extensions/**'] }, /trust root/],
      [{ reason: 'Because.', markers: ['nonsense'] }, /not a marker/],
    ])
      await expect(asks(engine, input), JSON.stringify(input)).rejects.toThrow(reason);
    expect(engine.dialogs).toEqual([]);
  });

  it('shows the model’s reason as one line of text', async () => {
    const engine = await building();
    await asks(engine, { ...MEND, reason: 'Fine.\n\u001b[32m+forged' });
    expect(engine.dialogs[0]).not.toMatch(/^\+forged/m);
    expect(engine.dialogs[0]).not.toContain('\u001b');
  });

  it('is not put to the person again once refused', async () => {
    const engine = await building();
    const refused = await propose(answering(engine, 'comment'), MEND, engine.project.dir);
    expect(refused).toMatchObject({ ok: false, text: expect.stringContaining('The person says: Because.') });
    engine.dialogs.length = 0;
    expect((await asks(engine, { ...MEND, reason: 'Other words.' })).text).toContain('refused this same');
    expect(engine.dialogs).toEqual([]);
    expect(engine.project.read(RAIL)).toBe(WRONG);
  });

  it('waits where there is no UI, for its own verb', async () => {
    const engine = await building();
    await asksWithNoUi(engine, MEND);
    expect(engine.status).toMatchObject({ waiting: 'blocked', proposal: { reason: 'A typo.' } });
    expect(engine.project.cli('next --yes').code).toBe(2);
    expect(engine.project.read(RAIL)).toBe(WRONG);
    expect((await next(engine.host)).ok).toBe(true);
    expect(engine.project.read(RAIL)).toContain('new');
  });

  it('is not applied to a file that changed while it waited', async () => {
    const engine = await building();
    await asksWithNoUi(engine, { reason: 'Docs.', files: [{ path: 'notes.txt', content: 'theirs\n' }] });
    engine.project.write({ 'notes.txt': 'mine\n' });
    expect((await answerProposal(engine.host)).text).toContain('changed while the proposal waited');
    expect(engine.project.read('notes.txt')).toBe('mine\n');
    expect(engine.status.waiting).toBe(null);
  });

  it.each([
    ['Yes', 'grep -q new lib/a.txt\n'],
    ['No', WRONG],
  ])('that was cut short between two files is settled whole by the next %s', async (answer, rail) => {
    const engine = await building();
    await asksWithNoUi(engine, { ...MEND, files: [...MEND.files, { path: 'docs/b.txt', content: 'b\n' }] });
    // A file where the folder should be stops the second write.
    const choose = async () => engine.project.write({ docs: '' }) && 'Yes';
    await expect(answerProposal({ ...engine.host, person: { choose } })).rejects.toThrow();
    expect(engine.project.read(RAIL)).not.toBe(WRONG);
    expect(engine.status.waiting).toBe('blocked');
    engine.project.git('clean', '-qf', 'docs');
    expect((await answerProposal(answering(engine, answer))).ok).toBe(true);
    expect(engine.project.read(RAIL)).toBe(rail);
    expect(engine.project.read('docs/b.txt')).toBe(answer === 'Yes' ? 'b\n' : undefined);
  });
});
