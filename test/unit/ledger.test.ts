import { spawnSync } from 'node:child_process';
import { createHmac } from 'node:crypto';
import { appendFileSync } from 'node:fs';
import { hostname } from 'node:os';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { append } from '../../src/ticket/append.ts';
import { Chain } from '../../src/ticket/chain.ts';
import { entriesOf, pathOfChain, readLedger, verifyLedger } from '../../src/ticket/ledger.ts';
import { Project, ran, workspace } from '../support.ts';

const FLAT = '.adlc/manifest.jsonl';
const KEYED = { ADLC_MANIFEST_KEY: 'a key' };
const flat = () => Project.create({ [FLAT]: '' });
const notes = (...values) => values.map((data) => ({ gate: 'note', data }));

it('whatever is appended verifies, and any change to a signed byte is seen', () => {
  const project = flat();
  fc.assert(
    fc.property(fc.array(fc.jsonValue({ maxDepth: 3 }), { minLength: 1, maxLength: 5 }), fc.nat(), (values, at) => {
      append(workspace(project.write({ [FLAT]: '' }), KEYED), notes(...values));
      expect(verifyLedger(workspace(project, KEYED))).toMatchObject({
        valid: true,
        signed: true,
        count: values.length,
      });
      const text = project.read(FLAT);
      const digits = [...text.matchAll(/(?<="(?:ts|sig|prev)":"[^"]*)\d/g)];
      const { index } = digits[at % digits.length];
      project.write({ [FLAT]: `${text.slice(0, index)}${(Number(text[index]) + 1) % 10}${text.slice(index + 1)}` });
      expect(verifyLedger(workspace(project, KEYED)).valid).toBe(false);
    }),
    { numRuns: 60 },
  );
});

it('a chain read in any pieces equals one read whole', () => {
  const project = flat();
  append(workspace(project), notes('é', 2, { a: [3] }, '😀'));
  const bytes = Buffer.from(project.read(FLAT));
  fc.assert(
    fc.property(fc.array(fc.nat(bytes.length)), (cuts) => {
      const chain = new Chain('root', undefined);
      for (const end of [...cuts.sort((a, b) => a - b), bytes.length]) chain.feed(bytes.subarray(chain.length, end));
      expect([chain.break, chain.hashes]).toEqual([undefined, new Chain('root', undefined).feed(bytes).hashes]);
    }),
  );
});

it('a later read takes only what is new', () => {
  const project = flat();
  const reader = workspace(project);
  append(workspace(project), notes(1));
  const [first] = entriesOf(readLedger(reader));
  append(workspace(project), notes(2));
  expect(entriesOf(readLedger(reader))).toHaveLength(2);
  expect(entriesOf(readLedger(reader))[0]).toBe(first);
});

it('reads a version 1 signature, a BOM and CRLF, and goes on from there', () => {
  const signed = '{"seq":1,"gate":"old","ts":"2026-01-02T00:00:00.000Z","files":{},"prev":null}';
  const project = flat().write({
    [FLAT]: `\uFEFF${signed.slice(0, -1)},"sig":"${createHmac('sha256', 'a key').update(signed).digest('hex')}"}\r\n`,
  });
  append(workspace(project, KEYED), notes(1));
  expect(verifyLedger(workspace(project, KEYED))).toMatchObject({ valid: true, count: 2, signed: true });
});

it('refuses an unsigned entry after a signed one, and excuses those before on request', () => {
  const project = flat();
  ran(project, 'gate-manifest record note');
  ran(project, 'gate-manifest record note', 0, KEYED);
  expect(ran(project, 'gate-manifest record note', 1)).toMatch(/Set ADLC_MANIFEST_KEY/);
  ran(project, 'gate-manifest verify', 2, KEYED);
  ran(project, 'gate-manifest verify --allow-legacy-unsigned', 0, KEYED);
  ran(project, 'gate-manifest record pi-step', 1, KEYED);
});

it('drops a half-written last line, and reclaims its dead writer’s lock', () => {
  const project = flat();
  append(workspace(project), notes(1));
  appendFileSync(project.path(FLAT), '{"seq":2,"gate":"no');
  project.write({ [`${FLAT}.lock`]: { version: 1, pid: spawnSync('true').pid, hostname: hostname() } });
  append(workspace(project), notes(2));
  expect(entriesOf(readLedger(workspace(project))).map(({ data }) => data)).toEqual([1, 2]);
  expect(verifyLedger(workspace(project)).valid).toBe(true);
});

const segmentsOf = (project) =>
  readLedger(workspace(project)).segments.map(({ name, entries }) => [name.slice(0, -33), entries.length]);
const note = (project, ticket, env) => append(workspace(project, env), [{ gate: 'note', ticket }]);

it('gives each ticket its own segment, and starts another once that is committed', () => {
  const project = Project.create({ a: '', '.gitignore': '.lineage\n' });
  for (const ticket of ['T1', 'Two/2', 'T1', undefined]) note(project, ticket);
  note(project.commit('First'), 'T1');
  expect(segmentsOf(project).sort()).toEqual([
    ['notes', 1],
    ['t1', 1],
    ['t1', 2],
    ['two-2', 1],
  ]);
  expect(project.git('diff', '--name-only')).toBe('');
  // The toolkit follows the lineage file, and without it wants one segment for a branch.
  const { segments } = readLedger(workspace(project));
  expect(segments.filter(({ entries }) => entries[0].branch === 'main')).toHaveLength(1);
  expect(JSON.parse(project.read('.adlc/manifest.d/.lineage')).segment).toBe(segments.at(-1).name);
});

it('leaves a root file as it is once tickets write, unless git would ignore their segments', () => {
  const project = flat();
  note(project);
  const root = project.commit('Root').read(FLAT);
  for (const [branch, env] of [
    ['left', {}],
    ['right', KEYED],
  ]) {
    project.git('checkout', '-qb', branch, 'main');
    note(project, branch, env);
    project.commit(branch);
  }
  project.git('merge', '--no-edit', 'left');
  expect([project.read(FLAT), verifyLedger(workspace(project))]).toMatchObject([root, { valid: true, segments: 2 }]);
  expect(readLedger(workspace(project)).segments[0].entries[0].anchor).toMatchObject({ segment: 'root', seq: 1 });

  const ignoring = Project.create({ [FLAT]: '', '.gitignore': '.adlc/*\n!.adlc/manifest.jsonl\n' });
  note(ignoring, 'T1');
  expect(readLedger(workspace(ignoring)).root.entries).toHaveLength(1);
});

it.each([
  ['edited', (text) => text.replace('"ts":"20', '"ts":"19')],
  ['overwritten', () => 'garbage\n'],
])('a segment that was %s spoils its own ticket only', (_, spoil) => {
  const project = Project.create({ a: '' });
  for (const ticket of ['T1', 'T1', 'T2']) note(project, ticket);
  const path = pathOfChain(readLedger(workspace(project)).segments.find(({ name }) => name.startsWith('t1')).name);
  project.write({ [path]: spoil(project.read(path)) });
  expect(() => note(project, 'T1')).toThrow(path);
  note(project, 'T2');
  expect(['T1', 'T2', undefined].map((id) => verifyLedger(workspace(project), true, id).valid)).toEqual([
    false,
    true,
    false,
  ]);
});

it('takes no entry under a key that signed none of the others', () => {
  const project = Project.create({ a: '' });
  note(project, 'T1', KEYED);
  expect(() => note(project, 'T2', { ADLC_MANIFEST_KEY: 'another' })).toThrow(/No signature/);
});
