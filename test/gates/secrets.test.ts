import { expect, it } from 'vitest';
import { advance } from '../../src/flow/advance.ts';
import { commitWork } from '../../src/flow/work/worktree.ts';
import { backstop } from '../../src/proof/ci/backstop.ts';
import { sha256 } from '../../src/repo/json.ts';
import { READING_TOOLS } from '../../src/review/reading-tools.ts';
import { append } from '../../src/ticket/append.ts';
import { pathOfChain, readLedger } from '../../src/ticket/ledger.ts';
import { Engine } from '../engine.ts';
import { BASE, finding, RAIL, RAIL_TEXT, ran, SHOUT, SPEC, TICKET, TOKEN } from '../support.ts';

const CODE = 'lib/shout.js';
const kinds = async ({ host }) => (await advance(host)).holds.map(({ kind, evidence }) => `${kind} ${evidence.path}`);
const filesWith = (project, text) =>
  project
    .git('ls-files', '-co', '--exclude-standard', '.adlc')
    .split('\n')
    .filter((path) => project.read(path)?.includes(text));

async function inP4(ticket = {}) {
  const engine = await Engine.start(BASE, { ...TICKET, ...ticket });
  await engine.passes({ [RAIL]: RAIL_TEXT });
  return engine;
}

it('a waived token reaches no reviewer and no record, though reviewers can tell that it is there', async () => {
  const engine = await inP4({ body: `It once used ${TOKEN}.` });
  engine.project.write({ [CODE]: `// ${TOKEN}\n${SHOUT}`, 'lib/.env': 'A=b\n', 'lib/.env.example': 'A=\n' });
  expect(await kinds(engine)).toEqual(['credentials lib/.env', `credentials ${CODE}`]);
  expect(await engine.next()).toBe(true);
  engine.answers['adlc-prosecutor-security'] = { findings: [finding({ title: `${TOKEN} leaks`, body: TOKEN })] };
  engine.answers['adlc-prosecutor-verifier'] = { real: true, reason: TOKEN, repro: TOKEN };
  await engine.holds();
  expect(engine.status.findings).toHaveLength(1);
  expect(engine.prompts.filter((prompt) => prompt.includes(TOKEN))).toEqual([]);
  expect(engine.prompts.at(-1)).toContain('// [redacted secret: github]');
  expect(filesWith(engine.project, TOKEN)).toEqual([]);

  const use = (name, args) => READING_TOOLS.find((tool) => tool.name === name).run(engine.ws, args);
  expect(await use('read', { path: CODE })).toMatch(/^1 \/\/ \[redacted secret: github\]\n2 export/);
  expect(await use('read', { path: 'lib/.env' })).not.toContain('A=b');
  expect(await use('grep', { pattern: 'ghp_|A=' })).toBe(
    `lib/.env.example:1:A=\n${CODE}:1:// [redacted secret: github]`,
  );
});

it('the rails gate asks too, and its audit is not sent the credentials', async () => {
  const engine = await Engine.start(BASE, TICKET);
  engine.project.write({ [RAIL]: RAIL_TEXT, 'rails/.env': 'A=unknown-shape\n' });
  expect(await kinds(engine)).toEqual(['credentials rails/.env']);
  expect(engine.prompts.join()).not.toContain('unknown-shape');
});

it('a worker’s commit leaves credentials out until they are waived', async () => {
  const engine = await inP4();
  const { project, ws } = engine;
  project.write({ [CODE]: SHOUT, 'lib/.env': 'A=b\n' }).git('branch', '-m', 'adlc/T1');
  await commitWork(ws, { id: 'T1', title: 'Shout' }, 'P4');
  expect(project.git('status', '--porcelain')).toBe('?? lib/.env');
  expect(await engine.next()).toBe(true);
  await commitWork(ws, { id: 'T1', title: 'Shout' }, 'P5');
  expect(project.git('status', '--porcelain')).toBe('');
});

it.each([
  ['unsigned', undefined],
  ['signed', 'the-signing-key'],
])('redact takes a secret out of a record that is %s and merged, and every check passes', async (_, key) => {
  const [secret, env] = [`no-known-shape-${key?.length}`, { ADLC_MANIFEST_KEY: key }];
  const engine = await Engine.start(BASE, { ...TICKET, body: `Use ${secret}.` }, { env, route: 'substantial' });
  const { project, ws } = engine;
  await engine.passes({ '.adlc/specs/T1.md': `${SPEC}\n## Notes\n\nSign in with ${secret}.\n` });
  await engine.next();
  await engine.passes();
  await engine.passes({ [RAIL]: RAIL_TEXT });
  append(ws, [{ gate: 'note', ticket: 'T1', data: `It printed ${secret}` }]);
  project.commit('Rails');
  await engine.passes({ [CODE]: SHOUT });
  engine.answers['adlc-prosecutor-tests'] = { findings: [finding({ title: `It logs ${secret}` })] };
  engine.answers['adlc-prosecutor-verifier'] = { real: false, reason: `${secret} is not logged`, repro: '' };
  await engine.accepted();
  await engine.passes();
  project.commit('Done').git('branch', '-f', 'main');
  expect(filesWith(project, secret).length).toBeGreaterThanOrEqual(4);

  project.write({ 'out/values': `${secret}\r\n` });
  ran(project, 'redact --values out/values', 1, env);
  if (key) ran(project, 'redact --values out/values --yes', 1);
  expect(ran(project, 'redact --values out/values --yes', 0, env)).toMatch(/history.*Revoke/);
  expect(filesWith(project.commit('Redact'), secret)).toEqual([]);
  ran(project, 'gate-manifest verify', 0, env);
  for (const check of ['report', 'run p1', 'run p5', 'run p6']) ran(project, `${check} --ticket T1`, 0, env);
  const remarks = await backstop(ws, 'main', []);
  expect(remarks).toEqual([expect.objectContaining({ level: 'warning', text: expect.stringMatching(/redacted/) })]);
  if (key) return;

  // Under the cover of that redaction, each edit is chained again, so that only CI can tell.
  const specPath = '.adlc/specs/T1.md';
  const [honest, spec] = [project.git('rev-parse', 'HEAD'), project.read(specPath)];
  const loosened = spec.replace('HI!', 'anything');
  for (const [edit, files] of [
    [(line) => (line.includes('"gate.green"') ? [] : line)],
    [(line) => line.replace('"gate.green"', '"[redacted secret: given]"')],
    [(line) => line.replaceAll(sha256(spec), sha256(loosened)), { [specPath]: loosened }],
  ]) {
    project.git('reset', '-q', '--hard', honest);
    const hashes = new Map();
    const rechained = (line, index) => {
      const { prev: _prev, anchor, ...entry } = JSON.parse(line);
      const moved = anchor && { ...anchor, lineHash: hashes.get(`${anchor.segment} ${anchor.seq}`) };
      return { ...entry, seq: index + 1, anchor: moved };
    };
    for (const { name } of readLedger(ws).segments) {
      const lines = project.read(pathOfChain(name)).trimEnd().split('\n').flatMap(edit);
      const texts = lines.map((line, index) => {
        const text = JSON.stringify({ ...rechained(line, index), prev: hashes.get(`${name} ${index}`) ?? null });
        hashes.set(`${name} ${index + 1}`, sha256(text));
        return `${text}\n`;
      });
      project.write({ [pathOfChain(name)]: texts.join(''), ...files });
    }
    project.git('commit', '-qa', '--amend', '--no-edit');
    expect(readLedger(ws).breaks).toEqual([]);
    expect((await backstop(ws, 'main', [])).map(({ text }) => text).join()).toMatch(/rewritten or removed/);
  }
});
