// What a ticket waits for, the questions that this puts to the person, and what their answers leave on the record.
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { scratchFolder } from '../../scripts/harness/project.ts';
import { accept } from '../../src/flow/decisions/acceptance.ts';
import { answerProposal, propose } from '../../src/flow/decisions/proposal.ts';
import { draftTicket } from '../../src/flow/decisions/triage.ts';
import { block, pendingQuestion, takeAnswer } from '../../src/flow/next.ts';
import { waitOf } from '../../src/flow/work/overview.ts';
import { openWorkspace } from '../../src/repo/workspace.ts';
import { changeOf } from '../../src/ticket/candidate.ts';
import { requireTicket } from '../../src/ticket/state.ts';
import { statusOf } from '../../src/ticket/status.ts';
import { Engine } from '../engine.ts';
import { BASE, OLD_RAIL, RAIL, RAIL_TEXT, SHOUT, testFile } from '../support.ts';

const TERMS = { scope: ['lib/**'], rails: ['rails/**'] };
const start = () => Engine.start(BASE, TERMS, { settings: { test: 'node --test rails/*.test.js' } });
const active = ({ ws }) => requireTicket(ws, 'T1');
const events = (engine) => active(engine).steps.map(({ event }) => event.type);
const proposes = ({ ws, project }, input) => propose({ ws }, { reason: 'Because.', ...input }, project.dir);
const picking = ({ host }, part) => ({
  ...host,
  person: { ...host.person, choose: async (_, options) => options.find((option) => option.includes(part)) },
});

async function building() {
  const engine = await start();
  await engine.passes({ [RAIL]: RAIL_TEXT });
  return engine;
}

async function reviewed() {
  const engine = await building();
  await engine.passes({ 'lib/shout.js': SHOUT });
  await engine.passes();
  return engine;
}

it('a block outlasts a refused proposal, and ends with one that is allowed', async () => {
  const engine = await building();
  await block(engine.host, 'Stuck.');
  await proposes(engine, { scope: ['docs/**'] });
  await answerProposal(engine.host, { rejection: 'No.' });
  expect(engine.status).toMatchObject({ phase: 'P4', waitsFor: 'resume', waiting: 'blocked', cause: 'Stuck.' });
  await proposes(engine, { scope: ['bin/**'] });
  await answerProposal(engine.host);
  expect(engine.dialogs.at(-1)).toContain('Also resumes the ticket');
  expect(engine.status).toMatchObject({ phase: 'P4', waitsFor: null, waiting: null });
});

it('a wait for a waiver is recorded once, and another clone sees it and answers it', async () => {
  const engine = await start();
  await engine.holds({ [RAIL]: testFile('', "test('passes already', () => {});") });
  await engine.holds();
  expect(events(engine).filter((type) => type === 'gate.held')).toHaveLength(1);

  const clone = join(scratchFolder(), 'clone');
  engine.project.commit('Held').git('clone', '-q', '.', clone);
  const ws = openWorkspace(clone, {});
  const { waitsFor, holds } = statusOf(ws, 'T1');
  expect([waitsFor, holds.map(({ kind }) => kind)]).toEqual(['waiver', engine.status.holds.map(({ kind }) => kind)]);
  expect(waitOf(ws, requireTicket(ws, 'T1'), true)?.for).toBe('waiver');
  const question = await pendingQuestion({ ws }, requireTicket(ws, 'T1'));
  expect((await takeAnswer({ ...engine.host, ws }, question, { id: 'yes' })).ok).toBe(true);
  expect(statusOf(ws, 'T1')).toMatchObject({ phase: 'P4', waitsFor: null, waivers: { length: holds.length } });

  await engine.holds({ [RAIL]: 'this does not parse (' });
  expect([engine.status.waitsFor, events(engine).at(-1)]).toEqual([null, 'gate.failed']);
});

it('a ticket that the store marks complete keeps its phase, in the status and in the report', async () => {
  const { project } = await building();
  expect(project.cli('ticket complete T1 --write --authorize').code).toBe(0);
  const read = (verb) => JSON.parse(project.cli(`${verb} --ticket T1 --json`).stdout);
  expect(read('status')).toMatchObject({ phase: 'P4', enforcement: 'inert' });
  expect(read('report').phase).toBe('P4');
});

describe('a question', () => {
  it('survives JSON, takes only its own answers, and is answered once', async () => {
    const engine = await reviewed();
    const question = JSON.parse(JSON.stringify(await pendingQuestion(engine.host, active(engine))));
    expect(question).toMatchObject({ ticket: 'T1', waitsFor: 'acceptance' });
    await expect(takeAnswer(engine.host, question, { id: 'maybe' })).rejects.toThrow('is not an answer');
    await expect(takeAnswer(engine.host, question, { id: 'no' })).rejects.toThrow('needs a comment');
    expect((await takeAnswer(engine.host, question, { id: 'no', comment: 'Louder.' })).ok).toBe(true);
    expect((await takeAnswer(engine.host, question, { id: 'accept' })).ok).toBe(false);
    expect(events(engine).at(-1)).toBe('person.rejected');
  });

  it('on a result opens on a summary, with a page for each file', async () => {
    const engine = await reviewed();
    const { body, pages } = await pendingQuestion(engine.host, active(engine));
    expect(body.split('\n').length).toBeLessThan(12);
    expect(body).toMatch(/2 files changed, \+\d+ -0:\n.*lib\/shout.js \+1 -0\n.*rails\/shout.test.js/);
    expect(pages.map((page) => /^\+\+\+ b\/(.*)/m.exec(page)?.[1])).toEqual(['lib/shout.js', RAIL, undefined]);
  });

  it('that nobody can be asked exits 1, and its answer records who gave it and how', async () => {
    const { project } = await reviewed();
    expect(project.cli('next').code).toBe(1);
    expect(project.cli('next --yes').code).toBe(0);
    const who = project.git('var', 'GIT_AUTHOR_IDENT').replace(/>.*/s, '>');
    expect(JSON.parse(project.cli('report --ticket T1 --json').stdout).answers).toMatchObject([
      { answer: 'triaged', via: 'dialog', who },
      { answer: 'accepted', via: '--yes', who },
    ]);
  });
});

describe('under an open comment', () => {
  const RENAME = { files: [{ path: RAIL, content: RAIL_TEXT.replace(/test\('/, "test('really ") }] };

  it('a rail that stays red changes with nobody asked, and reviewers and the acceptance are shown it', async () => {
    const engine = await reviewed();
    await accept(engine.host, { rejection: 'Name the test better.' });
    expect((await proposes(engine, RENAME)).ok).toBe(true);
    expect(active(engine).steps.at(-1)).toMatchObject({
      event: { type: 'rails.amended', amendment: { underComment: 'Name the test better.' } },
    });
    expect(active(engine).steps.at(-1).by).toBeUndefined();
    await engine.passes();
    const dialog = await engine.accepted();
    expect(engine.prompts.at(-1)).toMatch(/that no person has seen[\s\S]*\+test\('really/);
    expect(dialog.split('\n').slice(0, 8).join('\n')).toMatch(/nobody asked[\s\S]*\+test\('really/);
    await engine.passes();
    expect(engine.ci().code).toBe(0);
  });

  it('anything else still waits for the person', async () => {
    const engine = await reviewed();
    const waits = async (input) => {
      await proposes(engine, input);
      expect(engine.status.waitsFor, JSON.stringify(input)).toBe('proposal');
    };
    await waits(RENAME);
    await answerProposal(engine.host, { rejection: '' });
    await accept(engine.host, { rejection: 'Name the test better.' });
    const renamed = { path: RAIL, content: RAIL_TEXT.replace(/test\('/, "test('truly ") };
    await waits({ files: [{ path: RAIL, content: testFile('', "test('hollow', () => {});") }] });
    await waits({ files: [renamed], scope: ['docs/**'] });
    await waits({ files: [renamed, { path: 'lib/other.js', content: '' }] });
    await waits({ files: [renamed, { path: OLD_RAIL, content: RAIL_TEXT }] });
    await waits({ files: [{ ...renamed, content: `${renamed.content}test.skip('later', () => {});\n` }] });
  });
});

describe('the dialog that starts a ticket', () => {
  const DRAFT = { title: 'Another', body: '', route: 'trivial', ...TERMS };
  const changed = async ({ ws }) => (await changeOf(ws, requireTicket(ws))).paths;

  it.each([
    ['Start as trivial:', ['lib/tried.js']],
    ['as my own', []],
  ])('lists uncommitted changes, and with "%s" the ticket has %j', async (answer, paths) => {
    const engine = await start();
    engine.project.write({ 'lib/tried.js': SHOUT, 'notes.txt': 'mine' });
    const host = picking(engine, answer);
    const choose = (text, options) => engine.dialogs.push(text) && host.person.choose(text, options);
    expect((await draftTicket({ ...host, person: { ...host.person, choose } }, DRAFT)).ok).toBe(true);
    expect(engine.dialogs.at(-1)).toContain('lib/tried.js');
    expect(engine.dialogs.at(-1)).not.toContain('notes.txt');
    expect(await changed(engine)).toEqual(paths);
  });

  it('takes a comment for the model, and creates nothing', async () => {
    const engine = await start();
    expect((await draftTicket(picking(engine, 'comment'), DRAFT)).text).toContain('The person says: Because.');
    expect(active(engine).store.tickets).toHaveLength(1);
  });
});
