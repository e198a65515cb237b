import { expect, it } from 'vitest';
import { sha256 } from '../../src/base/hash.ts';
import { backstop } from '../../src/ci/backstop.ts';
import { append } from '../../src/ledger/append.ts';
import { advance } from '../../src/lifecycle/advance.ts';
import { READING_TOOLS } from '../../src/review/reading-tools.ts';
import { commitWork } from '../../src/work/worktree.ts';
import { Engine } from '../engine.ts';
import { BASE, finding, RAIL, RAIL_TEXT, ran, SHOUT, TICKET, TOKEN } from '../support.ts';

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
  const engine = await Engine.start(BASE, { ...TICKET, body: `Use ${secret}.` }, { env });
  const { project, ws } = engine;
  await engine.passes({ [RAIL]: RAIL_TEXT });
  append(ws, [{ gate: 'note', ticket: 'T1', data: `It printed ${secret}` }]);
  project.commit('Rails');
  await engine.passes({ [CODE]: SHOUT });
  engine.answers['adlc-prosecutor-tests'] = { findings: [finding({ title: `It logs ${secret}` })] };
  engine.answers['adlc-prosecutor-verifier'] = { real: false, reason: `${secret} is not logged`, repro: '' };
  await engine.accepted();
  await engine.passes();
  project.commit('Done').git('branch', '-f', 'main');
  expect(filesWith(project, secret).length).toBeGreaterThanOrEqual(3);

  project.write({ 'out/values': `${secret}\r\n` });
  ran(project, 'redact --values out/values', 2, env);
  if (key) ran(project, 'redact --values out/values --yes', 1);
  expect(ran(project, 'redact --values out/values --yes', 0, env)).toMatch(/history.*Revoke/);
  expect(filesWith(project.commit('Redact'), secret)).toEqual([]);
  for (const check of ['gate-manifest verify', 'report --ticket T1', 'run p5 --ticket T1', 'run p6 --ticket T1'])
    ran(project, check, 0, env);
  const remarks = await backstop(ws, 'main', []);
  expect(remarks).toEqual([expect.objectContaining({ level: 'warning', text: expect.stringMatching(/redacted/) })]);
  if (key) return;

  // Under the cover of that redaction, each of these is chained again, so that only CI can tell.
  const path = project.git('grep', '-l', 'gate.distilled', '--', '.adlc/manifest.d');
  const lines = project.read(path).trimEnd().split('\n');
  for (const edited of [
    lines.filter((line) => !line.includes('"gate.green"')),
    lines.map((line) => line.replace('"gate.green"', '"[redacted secret: given]"')),
    lines.map((line) => line.replace(/"revision":"[^"]+"/, `"revision":"${sha256('other')}"`)),
  ]) {
    let prev = null;
    const chained = edited.map((line, index) => {
      const next = JSON.stringify({ ...JSON.parse(line), seq: index + 1, prev });
      prev = sha256(next);
      return `${next}\n`;
    });
    project.write({ [path]: chained.join('') }).git('commit', '-qa', '--amend', '--no-edit');
    expect(await backstop(ws, 'main', [])).toContainEqual(expect.objectContaining({ level: 'error', file: path }));
  }
});
