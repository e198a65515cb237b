import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { Project } from '../../scripts/harness/project.ts';
import { runAlone } from '../../src/tests/run-tests.ts';
import { testFunctions } from '../../src/tests/runners/go.ts';
import { lacks } from '../tools.ts';
import { causes, named, optionsFor, run, statuses } from './sample.ts';

const MODULE = { 'go.mod': 'module example.com/m\n\ngo 1.19\n' };
const test = (name, body = '') => `func Test${name}(t *testing.T) { ${body} }\n`;
const file = (text, ...imports) =>
  `package p\n${['testing', ...imports].map((name) => `import "${name}"\n`).join('')}${text}`;

it('finds no test in a comment or a string', () => {
  fc.assert(
    fc.property(fc.stringMatching(/^[a-z"'/ \n]*$/), (text) => {
      const source = `/* ${text}\n${test('A')}*/\nvar s = \`${text}\n${test('B')}\`\n${test('C')}${test('ing')}`;
      expect(testFunctions(source)).toEqual([{ name: 'TestC', mustRun: true }]);
    }),
  );
});

describe.skipIf(lacks('go'))('go test', () => {
  it('gives each result its file, and prints what go would', async () => {
    const result = await run(
      {
        ...MODULE,
        'p/p.go': file('func later(t *testing.T) { t.Skip("later") }\n'),
        'p/a_test.go': file(test('A', 't.Log("quiet"); t.Run("sub one", func(t *testing.T) { t.Error("not 6") })')),
        'p/b_test.go': file(
          `${test('B', 'later(t)')}${test('C', 't.Log("hidden")')}func Example() {\nfmt.Println(1)\n// Output: 1\n}\nfunc Example_unrun() {}\n`,
          'fmt',
        ),
        'p/tagged_test.go': `//go:build slow\n\n${file(test('Tagged'))}`,
        'none/none.go': 'package none\n',
      },
      'go list ./none && go test ./...',
    );
    expect(statuses(result)).toEqual({
      'p/a_test.go > TestA': 'failed',
      'p/a_test.go > TestA > sub_one': 'failed',
      'p/b_test.go > TestB': 'skipped',
      'p/b_test.go > TestC': 'passed',
      'p/b_test.go > Example': 'passed',
    });
    expect(named(result, 'TestA > sub_one').message).toBe('a_test.go:3: not 6');
    expect(named(result, 'TestB').skippedBy).toBe('p/p.go');
    expect(result).toMatchObject({ runners: ['go'], code: 1, faults: [] });
    expect(result.output).toMatch(/^example.com\/m\/none\n.*not 6/s);
    expect(result.output).not.toMatch(/"Action"|hidden/);
  });

  it('tells why a package did not build, and runs the rest', async () => {
    const result = await run(
      {
        ...MODULE,
        'missing/a_test.go': file(test('A', 'Mul()')),
        'missing/b_test.go': file(test('B')),
        'missing/helper_test.go': 'package p\n',
        'syntax/a_test.go': file(`${test('A')})(}`),
        'vet/a_test.go': file(test('A', 't.Errorf("%d", "x")')),
        'imports/a_test.go': file(test('A', 'fresh.Do()'), 'example.com/m/fresh'),
        'good/a_test.go': file(test('A')),
      },
      'go test ./...',
    );
    expect(causes(result)).toEqual({
      'missing/a_test.go': ['missing', 'missing/a_test.go', 'missing/b_test.go'],
      'syntax/a_test.go': ['syntax', 'syntax/a_test.go'],
      'vet/a_test.go': ['other', 'vet/a_test.go'],
      'imports/a_test.go': ['missing', 'imports/a_test.go'],
    });
    expect(statuses(result)).toEqual({ 'good/a_test.go > TestA': 'passed' });
  });

  it('leaves unfinished what an exit, a crash or a TestMain kept from running', async () => {
    const around = (body, ...imports) => file(test('A', body) + test('B'), ...imports);
    const result = await run(
      {
        ...MODULE,
        'main/a_test.go': file(`${test('A')}func TestMain(m *testing.M) {}\n`),
        'exit/a_test.go': around('syscall.Exit(0)', 'syscall'),
        'crash/a_test.go': around('go func() { panic("boom") }(); select {}'),
      },
      'go test ./...',
    );
    expect(statuses(result)).toEqual({
      'main/a_test.go > TestA': 'unfinished',
      'exit/a_test.go > TestA': 'unfinished',
      'exit/a_test.go > TestB': 'unfinished',
      'crash/a_test.go > TestA': 'failed',
      'crash/a_test.go > TestB': 'unfinished',
    });
    expect(result.tests.find(({ status }) => status === 'failed').message).toContain('panic: boom');
    expect(result.faults.map(({ report }) => report.split('/').at(-1)).sort()).toEqual(['exit', 'main']);
  });

  it("reads several modules, keeps a command's own -json, and starts again alone", async () => {
    const files = {
      'one/go.mod': MODULE['go.mod'],
      'one/a_test.go': file(test('A') + test('LeftOut')),
      'two/go.mod': MODULE['go.mod'],
      'two/a_test.go': `//go:build slow\n\n${file(test('A'))}`,
    };
    const result = await run(
      files,
      '(cd one && go test -json -run TestA | grep Action) && cd two && go test -tags slow',
    );
    expect(result.code).toBe(0);
    expect(statuses(result)).toEqual({ 'one/a_test.go > TestA': 'passed', 'two/a_test.go > TestA': 'passed' });
    expect(result.launches[1].argv).toEqual(['go', 'test', '-tags', 'slow']);
    const again = await runAlone(result.launches[1], [], optionsFor(Project.create(files)));
    expect(statuses(again)).toEqual({ 'two/a_test.go > TestA': 'passed' });
  });

  it("does not count a test's own go test", async () => {
    const body = 'if exec.Command("go", "test", "./testdata").Run() == nil { t.Fail() }';
    const files = { 'a_test.go': file(test('A', body), 'os/exec'), 'testdata/a_test.go': file(test('B', 't.Fail()')) };
    expect(statuses(await run({ ...MODULE, ...files }, 'go test'))).toEqual({ 'a_test.go > TestA': 'passed' });
  });
});
