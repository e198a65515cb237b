import { describe, expect, it } from 'vitest';
import { rollback } from '../../src/flow/next.ts';
import { Engine } from '../engine.ts';
import { BASE, fails, lacks, Pi, passes, RAIL, RAIL_TEXT, ran, routed } from '../support.ts';

it('P3 may write support files and markers, which then freeze; an old test that is no rail stays closed', async () => {
  const project = routed('bounded', { files: { 'test/old.test.js': '' } });
  const pi = await Pi.start(project);
  fails(await pi.write('test/old.test.js', '// emptied\n'));
  fails(await pi.write(RAIL, `${RAIL_TEXT}test.only('one', () => {});\n`));
  passes(await pi.write('test/fixtures/loud.txt', 'HI!'));
  passes(await pi.write(RAIL, `// @ts-expect-error\n${RAIL_TEXT}`));
  expect(passes(await pi.use('adlc_gate', { gate: 'tests' }))).toMatch(/are red.* No step was taken/);
  passes(await pi.use('adlc_advance'));
  expect(fails(await pi.sh('truncate -s 0 $(ls test/fixtures/loud*)'))).toMatch(/rail/);
  expect(project.read('test/fixtures/loud.txt')).toBe('HI!');
  passes(await pi.write('CHANGELOG.md', '- Shout\n'));
  fails(await pi.write('package-lock.json', '{}'));
});

it('the model may remove a stray of its own, and not the person’s', async () => {
  const project = routed('trivial');
  const pi = await Pi.start(project);
  expect(passes(await pi.sh('touch $(echo scratch.txt)'))).toContain('scratch.txt');
  project.write({ 'mine.txt': 'a note' });
  expect(fails(await pi.use('adlc_advance'))).toMatch(/mine.txt .* it stays[\s\S]*scratch.txt .* The model undoes/);
  fails(await pi.sh('rm mine.txt'));
  passes(await pi.sh('rm scratch.txt'));
});

describe.skipIf(lacks('cargo'))('tests inside a Rust source file', () => {
  const LIB = 'src/lib.rs';
  const HALF = 'pub fn half(n: u32) -> u32 {\n    n / 2\n}\n';
  const twice = (body = 'n * 2') => `\npub fn twice(n: u32) -> u32 {\n    ${body}\n}\n`;
  const test = (name, call, value) =>
    `\n    #[test]\n    fn ${name}() {\n        assert_eq!(${call}, ${value});\n    }\n`;
  const [HALVES, DOUBLES] = [test('halves', 'half(4)', 2), test('doubles', 'twice(4)', 8)];
  const tests = (...items) => `\n#[cfg(test)]\nmod tests {\n    use super::*;\n${items.join('')}}\n`;
  const start = () =>
    Engine.start(
      {
        '.gitignore': `${BASE['.gitignore']}target/\n`,
        'Cargo.toml': '[package]\nname = "sums"\nversion = "0.1.0"\nedition = "2021"\n\n[lib]\ndoctest = false\n',
        [LIB]: HALF + tests(HALVES),
      },
      { scope: ['src/**'] },
      { settings: { freshBuild: false } },
    );

  it('are all that P3 may change, and freeze by their text in the guard', async () => {
    const { project } = await start();
    const pi = await Pi.start(project);
    expect(fails(await pi.write(LIB, HALF + twice() + tests(HALVES, DOUBLES)))).toMatch(/outside its test items/);
    passes(await pi.write(LIB, HALF + tests(HALVES, DOUBLES)));
    passes(await pi.use('adlc_advance'));
    expect(fails(await pi.sh(`sed -i 's/, 8)/, 0)/' ${LIB}`))).toMatch(/tests::doubles changed/);
    fails(await pi.sh(`rm ${LIB}`));
    passes(await pi.write(LIB, `${HALF}pub fn twice(n: u32) -> u32 {\n${tests(HALVES, DOUBLES)}`));
    passes(
      await pi.write(
        LIB,
        HALF + twice() + tests(DOUBLES.replaceAll('    ', '\t'), HALVES, test('zero', 'twice(0)', 0)),
      ),
    );
    expect(passes(await pi.use('adlc_advance'))).toContain('3 tests passed');
  });

  it('in a new file wait for the build to declare it, and must then run', async () => {
    const engine = await start();
    await engine.passes({ 'src/twice.rs': tests(DOUBLES) });
    expect(await engine.holds({ 'src/twice.rs': twice() + tests(DOUBLES) })).toContain('src/twice.rs > tests::doubles');
    await engine.passes({ [LIB]: `pub mod twice;\n${HALF}${tests(HALVES)}` });
  });

  it('are red against the old code after a rollback, and are checked by the gate and in CI', async () => {
    const engine = await start();
    const { project } = engine;
    await engine.passes({ [LIB]: HALF + tests(HALVES, DOUBLES) });
    project.write({ [LIB]: HALF + twice() + tests(HALVES, DOUBLES) });
    await rollback(engine.host, { phase: 'P3' });
    await engine.passes();
    const cheat = HALF + twice('n + 1') + tests(HALVES, DOUBLES.replace('8', '5'));
    expect(await engine.holds({ [LIB]: cheat })).toMatch(
      /frozen tests in src\/lib.rs were changed or removed: tests::doubles/,
    );
    expect(engine.ci().text).toMatch(/::error file=src\/lib.rs::tests::doubles/);
    ran(project, 'recover --frozen');
    expect(await engine.holds()).toMatch(/✗ src\/lib.rs > tests::doubles[\s\S]*left: 5/);
    await engine.passes({ [LIB]: HALF + twice() + tests(HALVES, DOUBLES) });
    expect([await engine.accepted(), engine.ci().code]).toEqual([expect.stringContaining('+    fn doubles()'), 0]);
  });
});
