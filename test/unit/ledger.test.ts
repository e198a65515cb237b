import { spawnSync } from 'node:child_process';
import { createHmac } from 'node:crypto';
import { appendFileSync } from 'node:fs';
import { hostname } from 'node:os';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { append } from '../../src/ledger/append.ts';
import { Chain } from '../../src/ledger/chain.ts';
import { entriesOf, pathOfChain, readLedger } from '../../src/ledger/ledger.ts';
import { verifyLedger } from '../../src/ledger/verify.ts';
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

it('gives each branch its own segment, so that they merge cleanly', () => {
  const project = Project.create({ a: '' });
  const record = (branch, ...how) => {
    project.git('checkout', '-q', ...how, branch);
    append(workspace(project), notes(branch));
    project.commit(branch);
  };
  record('main');
  record('Topic/One', '-b');
  record('main');
  project.git('merge', '--no-edit', 'Topic/One');
  const { segments } = readLedger(workspace(project));
  expect(segments.map((chain) => [pathOfChain(chain.name).slice(0, -33), chain.entries.length])).toEqual([
    ['.adlc/manifest.d/main', 2],
    ['.adlc/manifest.d/topic-one', 1],
  ]);
  expect(verifyLedger(workspace(project)).valid).toBe(true);
});
