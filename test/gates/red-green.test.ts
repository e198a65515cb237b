import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { scratchFolder } from '../../scripts/harness/project.ts';
import { viewTests } from '../../src/flow/advance.ts';
import { rollback } from '../../src/flow/next.ts';
import { Engine } from '../engine.ts';
import { BASE, OLD_RAIL, RAIL, RAIL_TEXT, SHOUT, testFile } from '../support.ts';

const OLD = 'test/count.test.js';
const counts = (title = 'counts') =>
  testFile("import { count } from '../lib/count.js';", `test('${title}', () => assert.equal(count('ab'), 2));`);
const TEST = 'node --test rails/*.test.js test/*.test.js';
const FILES = {
  ...BASE,
  'lib/count.js': 'export const count = (text) => text.length;\n',
  [OLD]: counts(),
  'test/other.test.js': testFile('', "test('stands', () => {});"),
};
const BROKEN_COUNT = { 'lib/count.js': 'export const count = () => 0;\n' };
const BUILD = { 'lib/shout.js': SHOUT };

const start = ({ files, ticket, settings, route } = {}) =>
  Engine.start(
    { ...FILES, ...files },
    { scope: ['lib/**', 'test/**'], rails: ['rails/**'], ...ticket },
    { route, settings: { test: TEST, ...settings } },
  );

async function frozen(options, rails = { [RAIL]: RAIL_TEXT }) {
  const engine = await start(options);
  await engine.passes(rails);
  return engine;
}

describe('red', () => {
  it('is not a rail that does not parse, skips itself or imports from a wrong path', async () => {
    const engine = await start();
    expect(await engine.holds({ [RAIL]: `${RAIL_TEXT})(` })).toMatch(/does not parse[\s\S]*SyntaxError/);
    expect(await engine.next()).toBe(false);
    expect(await engine.holds({ [RAIL]: testFile('', "test('later', { skip: true }, () => assert.fail());") })).toMatch(
      /A skipped test is not red: rails\/shout.test.js > later/,
    );
    expect(await engine.holds({ [RAIL]: RAIL_TEXT.replace('../lib', './lib') })).toMatch(/would not mend that/);
    expect(await engine.holds({ [RAIL]: `${testFile('')}throw new Error('boom');` })).toMatch(
      /fails to load[\s\S]*boom/,
    );
    expect(await engine.passes({ [RAIL]: RAIL_TEXT })).toContain(`the code does not exist yet: ${RAIL}`);
  });

  it('is judged by the runner alone where an earlier step stops the command', async () => {
    const engine = await start({ settings: { test: `test ! -f ${RAIL} && ${TEST}` } });
    expect(await engine.holds({ [RAIL]: testFile('', "test('fine', () => {});") })).toMatch(
      /No new or changed test fails/,
    );
    expect(await engine.passes({ [RAIL]: testFile('', "test('loud', () => assert.fail());") })).toContain(
      `Red: ${RAIL} > loud`,
    );
  });

  it('is judged on the code from before the ticket, also after a rollback', async () => {
    const engine = await frozen();
    engine.project.write(BUILD);
    await rollback(engine.host, { phase: 'P3' });
    await engine.passes({ [RAIL]: RAIL_TEXT.replace('shouts', 'is loud') });
    expect([engine.project.read('lib/shout.js'), await engine.passes()]).toEqual([
      SHOUT,
      expect.stringContaining('4 tests'),
    ]);
  });

  it('may come from a fixture that an old test reads, which then freezes', async () => {
    const reads = testFile(
      "import { readFileSync } from 'node:fs';\nimport { count } from '../lib/count.js';",
      "for (const word of readFileSync('test/words.txt', 'utf8').split(' ')) test(word, () => assert.equal(count(word), 2));",
    );
    const engine = await frozen({ files: { [OLD]: reads, 'test/words.txt': 'ab' } }, { 'test/words.txt': 'ab a😀' });
    expect(await engine.holds({ 'test/words.txt': 'ab' })).toMatch(/test\/words.txt differs from its frozen content/);
    await engine.passes({
      'test/words.txt': 'ab a😀',
      'lib/count.js': 'export const count = (text) => [...text].length;\n',
    });
    expect(engine.ci().code).toBe(0);
    engine.project.write({ 'test/words.txt': 'ab' });
    expect(engine.ci().code).toBe(2);
  });
});

describe('green', () => {
  it.each([
    ['exits with 0', 'export const shout = () => process.exit(0);\n', /never finished|cut short/],
    ['exits with 0 as it loads', 'process.exit(0);\nexport const shout = 0;\n', /shout.test.js/],
    ['is wrong', "export const shout = () => 'quiet';\n", /✗ rails\/shout.test.js > shouts[\s\S]*'quiet'/],
  ])('is not a build that %s, even for the person', async (_, code, why) => {
    const engine = await frozen();
    expect(await engine.holds({ 'lib/shout.js': code })).toMatch(why);
    expect(await engine.next()).toBe(false);
  });

  it('is not a command that has stopped running its runner, or a rail', async () => {
    const engine = await frozen({ files: { 'test/all.sh': TEST }, settings: { test: 'sh test/all.sh' } });
    expect(await engine.holds({ 'test/all.sh': 'true' })).toMatch(/gave results earlier in this ticket, and none now/);
    expect(await engine.holds({ 'test/all.sh': `node --test ${OLD_RAIL} test/*.js` })).toContain(
      `No test ran in ${RAIL}`,
    );
    expect(await engine.next()).toBe(false);
  });

  it('lists a rail that skipped itself at the freeze, and its marker, and CI accepts both', async () => {
    const rail = `${RAIL_TEXT}test.skip('on another platform', () => {});\n`;
    const engine = await start();
    expect(await engine.holds({ [RAIL]: rail.replace('.skip', '.only') })).toContain('".only("');
    await engine.passes({ [RAIL]: rail });
    await engine.passes(BUILD);
    expect(await engine.accepted()).toMatch(/skip themselves here: .*on another platform[\s\S]*Markers in the rails/);
    expect(engine.ci().code).toBe(0);
    engine.project.write({ [OLD]: `${counts()}test.skip('on another platform', () => {});\n` });
    expect(engine.ci().code).toBe(2);
  });

  it('names a test that a rail declares and the run left out, where the rail did not load at the freeze', async () => {
    const rail = `${RAIL_TEXT}test('shouts nothing', () => assert.equal(shout(''), '!'));\n`;
    const settings = { test: TEST.replace('--test', '--test --test-skip-pattern="$(cat lib/skip)"') };
    const engine = await frozen({ files: { 'lib/skip': 'none' }, settings }, { [RAIL]: rail });
    expect(await engine.holds({ ...BUILD, 'lib/skip': 'nothing' })).toMatch(/left out.*shout.test.js > shouts nothing/);
  });

  it('cannot be waived for a test that failed before the ticket and that P3 rewrote', async () => {
    const wants = (word) => BASE[OLD_RAIL].replace("'hello'", `'${word}'`);
    const engine = await frozen({ files: { [OLD_RAIL]: wants('hi') } }, { [OLD_RAIL]: wants('hey') });
    expect([await engine.holds(BUILD), await engine.next()]).toEqual([expect.stringContaining('1 test failed'), false]);
  });

  it('falls back to the exit code, and says so', async () => {
    const engine = await frozen({ settings: { test: `test ! -f ${RAIL} || test -f lib/shout.*` } });
    expect(await engine.passes(BUILD)).toContain('exit code only');
    expect(await engine.accepted()).toContain('exit code only');
  });

  it('is not a report that the command did not write', async () => {
    const engine = await start({ route: 'trivial', settings: { test: 'true', report: 'out/junit.xml' } });
    expect(await engine.holds(BUILD)).toMatch(/out\/junit.xml is missing/);
    expect(await engine.holds({ 'out/junit.xml': '<testsuite><testcase name="a"/></testsuite>' })).toMatch(/is stale/);
  });
});

describe('the census', () => {
  it.each(['bounded', 'trivial'])(
    'on the %s route names a test that is gone, which one answer waives',
    async (route) => {
      const engine = route === 'trivial' ? await start({ route }) : await frozen();
      expect(await engine.holds({ ...BUILD, ...BROKEN_COUNT, [OLD]: undefined })).toContain(`${OLD} > counts (gone)`);
      expect([await engine.next(), engine.status.phase]).toEqual([true, 'P5']);
    },
  );

  it('does not miss a test that only moved, and shows the changed file to reviewers and the person', async () => {
    const engine = await frozen();
    await engine.passes({ ...BUILD, [OLD]: undefined, 'test/moved.test.js': counts() });
    const shown = `Files of old tests that the build changed: ${OLD}`;
    expect([await engine.accepted(), engine.prompts.at(-1)]).toEqual([1, 2].map(() => expect.stringContaining(shown)));
  });

  it('lets P3 rename a test in a rail, and tells the audit and the person', async () => {
    const renamed = { [RAIL]: RAIL_TEXT, [OLD_RAIL]: BASE[OLD_RAIL].replace('greets', 'says hello') };
    const engine = await frozen({}, renamed);
    expect(engine.prompts.at(-1)).toMatch(/rename or remove[\s\S]*greet.test.js > greets/);
    await engine.passes(BUILD);
    expect(await engine.accepted()).toContain(`renamed or removed: ${OLD_RAIL} > greets`);
  });

  it('waives old failures once, and never a test that the build broke', async () => {
    const failing = (...titles) => testFile('', ...titles.map((title) => `test('${title}', () => assert.fail());`));
    const engine = await frozen({ files: { 'test/other.test.js': failing('old', 'older') } });
    expect(await engine.holds({ ...BUILD, ...BROKEN_COUNT })).toMatch(/1 test failed[\s\S]*counts/);
    expect(await engine.next()).toBe(false);
    expect(await engine.holds({ 'lib/count.js': FILES['lib/count.js'] })).toMatch(/failed before .*old, .*older/);
    expect(await engine.next()).toBe(true);
    await engine.holds({ 'test/other.test.js': failing('old') });
    await engine.passes();
  });

  it('runs a failed old test once more, and reports it as flaky', async () => {
    const trap = join(scratchFolder(), 'trap');
    const flaky = testFile(
      "import { existsSync, rmSync } from 'node:fs';",
      `test('flaky', () => { if (existsSync('${trap}')) assert.fail(String(rmSync('${trap}'))); });`,
    );
    const engine = await frozen({ files: { 'test/other.test.js': flaky } });
    writeFileSync(trap, '');
    expect(await engine.passes(BUILD)).toMatch(/Flaky.*other.test.js > flaky/);
  });

  it('is taken again in a clone that lacks it', async () => {
    const engine = await frozen();
    engine.project.write({ '.git/adlc-pi/runs': undefined });
    expect(await engine.holds({ ...BUILD, [OLD]: undefined })).toContain('counts (gone)');
  });
});

it('a ticket runs the suite three times, whatever is viewed or waived', async () => {
  const log = join(scratchFolder(), 'runs');
  const engine = await start({ settings: { test: `echo "$CI" >> ${log} && ${TEST}` } });
  engine.project.write({ [RAIL]: RAIL_TEXT });
  expect([(await viewTests(engine.host)).text, engine.status.phase]).toEqual([
    expect.stringContaining('are red'),
    'P3',
  ]);
  await engine.passes();
  engine.project.write({ ...BUILD, 'NOTES.txt': 'mine' });
  expect((await viewTests(engine.host)).text).toMatch(/are green[\s\S]*4 tests passed/);
  expect(await engine.holds()).toMatch(/NOTES.txt changed.* No call of the model’s did that, so it stays/);
  await engine.next();
  await engine.accepted();
  expect(readFileSync(log, 'utf8')).toBe('1\n1\n1\n');
});

it('the formatter runs on what P3 wrote, and on nothing else', async () => {
  const engine = await frozen({
    settings: { format: "sed -i 's/assert\\.equal/assert.strictEqual/; s/hello/bye/' lib/greet.js" },
  });
  expect([engine.project.read(RAIL), engine.project.read('lib/greet.js')]).toEqual([
    RAIL_TEXT.replace('assert.equal', 'assert.strictEqual'),
    BASE['lib/greet.js'],
  ]);
  await engine.passes(BUILD);
});

it('a lock file follows its manifest, the changelog follows any change, and a snapshot waits for the person', async () => {
  const files = { 'lib/a/package.json': { type: 'module' }, 'other/Cargo.toml': '' };
  const engine = await frozen({ files });
  const text = await engine.holds({
    ...BUILD,
    'pnpm-lock.yaml': 'lock',
    'CHANGELOG.md': '- Shout\n',
    'other/Cargo.lock': 'lock',
    'test/__snapshots__/count.test.js.snap': 'exports[`counts 1`] = `0`;\n',
  });
  expect(text).toContain('+exports[`counts 1`] = `0`;');
  await engine.next();
  expect(engine.status.waivers.map(({ key }) => key.replace(/:\w{64}/, ''))).toEqual([
    'snapshots',
    'stray:other/Cargo.lock',
  ]);
});

it('a waiver’s dialog shows all that is waived, and its record holds no advice for the model', async () => {
  const numbers = Array.from({ length: 30 }, (_, n) => n);
  const many = testFile('', ...numbers.map((n) => `test('case ${n}', () => {});`));
  const engine = await frozen({ files: { 'test/many.test.js': many } });
  const strays = Object.fromEntries(numbers.slice(0, 20).map((n) => [`stray-${n}.txt`, 'x\n']));
  const snapshot = `${'a long line of a snapshot\n'.repeat(400)}its last line\n`;
  const told = await engine.holds({
    ...BUILD,
    ...strays,
    'test/many.test.js': undefined,
    'test/__snapshots__/count.test.js.snap': snapshot,
  });
  expect(told).toContain('and 10 more. Bring back any');
  expect(told).not.toContain('its last line');
  expect(await engine.next()).toBe(true);
  const dialog = engine.dialogs.at(-1);
  for (const part of ['case 29 (gone)', 'its last line', ...Object.keys(strays)]) expect(dialog).toContain(part);
  expect(dialog + engine.status.waivers.map(({ text }) => text)).not.toContain('Bring back');
});
