import { describe, expect, it } from 'vitest';
import { Project } from '../../scripts/harness/project.ts';
import { lacks } from '../tools.ts';
import { causes, named, run, runIn, statuses } from './sample.ts';

const manifest = (name) => `[package]\nname = "${name}"\nversion = "0.1.0"\nedition = "2021"\n`;
const test = (name, body = '', attribute = '') => `#[test]\n${attribute}fn ${name}() { ${body} }\n`;
const inline = (tests) => `#[cfg(test)]\nmod tests {\n${tests}}\n`;
const CRATE = { 'Cargo.toml': manifest('calc'), 'src/lib.rs': inline(test('adds')) };

describe.skipIf(lacks('cargo'))('cargo test', () => {
  it('gives each result of a workspace its file, however the output is asked for', async () => {
    const project = Project.create({
      'Cargo.toml': '[workspace]\nmembers = ["a", "b"]\nresolver = "2"\n',
      'a/Cargo.toml': manifest('my-a'),
      'a/src/lib.rs': `mod flat;\nmod deep;\n#[path = "odd.rs"]\nmod moved;\n/// \`\`\`\n/// my_a::add();\n/// \`\`\`\npub fn add() {}\n`,
      'a/src/flat.rs': inline(test('fails', 'assert_eq!(5, 6);')),
      'a/src/deep/mod.rs': inline(test('panics', 'panic!()', '#[should_panic]\n')),
      'a/src/odd.rs': test('slow', '', '#[ignore = "too slow"]\n'),
      'b/Cargo.toml': manifest('b'),
      'b/src/lib.rs': '',
      'b/tests/whole.rs': test('works', 'print!("no line end");'),
    });
    for (const flags of [
      '',
      '-q --color always',
      '-v -- --nocapture --test-threads=1',
      '-- --nocapture --color always',
    ]) {
      const result = await runIn(project, `cargo test ${flags}`);
      expect(statuses(result), `${flags}\n${result.output}`).toEqual({
        'a/src/flat.rs > flat::tests::fails': 'failed',
        'a/src/deep/mod.rs > deep::tests::panics': 'passed',
        'a/src/odd.rs > moved::slow': 'skipped',
        'a/src/lib.rs > doctest > add': 'passed',
        'b/tests/whole.rs > works': 'passed',
      });
      expect(named(result, 'flat::tests::fails').message).toMatch(/left: `?5/);
      expect(named(result, 'moved::slow')).toMatchObject({ message: 'too slow', skippedBy: 'a/src/odd.rs' });
      expect(result).toMatchObject({ runners: ['cargo'], code: 101, faults: [] });
      expect(result.output).not.toContain('"reason"');
    }
  });

  it.each([
    ['missing', test('multiplies', 'calc::mul(2, 3);')],
    ['syntax', `${test('multiplies')})(}`],
    ['other', test('multiplies', 'let a = String::new(); drop(a); drop(a);')],
  ])('tells a build that failed for the cause "%s"', async (cause, text) => {
    const result = await run({ ...CRATE, 'tests/mul.rs': text }, 'cargo test');
    expect(causes(result)).toEqual({ 'tests/mul.rs': [cause, 'src/lib.rs', 'tests/mul.rs'] });
    expect(result.tests).toEqual([]);
    expect(result.output).toContain('tests/mul.rs:');
  });

  it.each([
    ['std::process::exit(0)', 'unfinished', ['cut short']],
    ['std::process::abort()', 'failed', []],
  ])('leaves the tests after %s unfinished', async (body, status, faults) => {
    const files = { ...CRATE, 'tests/a.rs': test('a') + test('b', body) + test('c') + test('left_out') };
    const result = await run(files, 'cargo test -- --test-threads=1 --skip left_out');
    expect(statuses(result)).toEqual({
      'src/lib.rs > tests::adds': 'passed',
      'tests/a.rs > a': 'passed',
      'tests/a.rs > b': status,
      'tests/a.rs > c': 'unfinished',
    });
    expect(result.faults.map(({ kind }) => kind)).toEqual(faults);
  });

  it('fails a test that overflows its stack among others, and passes other verbs on', async () => {
    const overflow = `#[allow(unconditional_recursion)]\nfn deep() -> u8 { deep() + 1 }\n${test('b', 'deep();')}`;
    const main = `fn main() { println!("{:?}", std::env::args().skip(1).collect::<Vec<_>>()) }\n`;
    const files = { ...CRATE, 'src/main.rs': main + test('a', 'loop {}') + overflow };
    const result = await run(files, 'cargo -q run test && cargo test -- --test-threads=2');
    expect(result.output).toContain('["test"]');
    expect(statuses(result)).toMatchObject({ 'src/main.rs > a': 'unfinished', 'src/main.rs > b': 'failed' });
    expect(named(result, 'b').message).toContain('overflowed its stack');
    expect(result.faults).toEqual([]);
  });

  it("does not count a test's own cargo test, nor a build", async () => {
    const body = 'std::process::Command::new("cargo").args(["test", "--lib"]).current_dir("inner").status().unwrap();';
    const result = await run(
      {
        ...CRATE,
        'src/lib.rs': test('outer', body),
        'inner/Cargo.toml': `${manifest('inner')}[workspace]\n`,
        'inner/src/lib.rs': test('inner', 'panic!()'),
      },
      'cargo test --no-run && cargo test --lib',
    );
    expect(statuses(result)).toEqual({ 'src/lib.rs > outer': 'passed' });
    expect(result.launches.map(({ argv }) => argv)).toEqual([['cargo', 'test', '--lib']]);
  });
});
