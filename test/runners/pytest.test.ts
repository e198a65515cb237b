import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { Project } from '../../scripts/harness/project.ts';
import { runAlone } from '../../src/tests/run-tests.ts';
import { testName } from '../../src/tests/runners/pytest.ts';
import { lacks, PYTEST } from '../tools.ts';
import { causes, named, optionsFor, run, runIn, statuses } from './sample.ts';

const test = (name, body = 'pass') => `def test_${name}():\n    ${body}\n`;

it('keeps the parameters of a name as they are', () => {
  fc.assert(
    fc.property(fc.string(), (text) => {
      expect(testName(`a[1]/test_a.py::A::test_b[${text}]`)).toBe(`A > test_b[${text}]`);
    }),
  );
});

describe.skipIf(lacks('pytest'))('pytest', () => {
  it('gives each result, and who asked for a skip', async () => {
    const result = await run(
      {
        'calc.py': 'import unittest\ndef later():\n    raise unittest.SkipTest("later")\n',
        'my tésts/test_a.py': `import calc, pytest, unittest
${test('passes')}${test('fails', 'assert 1 + 1 == 3')}${test('later', 'calc.later()')}${test('left_out')}
@pytest.mark.xfail
${test('known', 'assert False')}
@pytest.fixture
def leaky():
    yield
    raise OSError("leak")
def test_teardown(leaky): pass
class TestGroup:
    @pytest.mark.parametrize("n", ["a::b"])
    def test_each(self, n): pass
class Old(unittest.TestCase):
    def test_old(self): calc.later()
`,
        'test_b.py': `import pytest\npytest.importorskip("nowhere")\n${test('never')}`,
      },
      `${PYTEST} --color=yes -k "not left_out"`,
    );
    expect(statuses(result)).toEqual({
      'my tésts/test_a.py > test_passes': 'passed',
      'my tésts/test_a.py > test_fails': 'failed',
      'my tésts/test_a.py > test_later': 'skipped',
      'my tésts/test_a.py > test_known': 'skipped',
      'my tésts/test_a.py > test_teardown': 'failed',
      'my tésts/test_a.py > TestGroup > test_each[a::b]': 'passed',
      'my tésts/test_a.py > Old > test_old': 'skipped',
      'test_b.py > (whole file)': 'skipped',
    });
    expect(named(result, 'test_fails').message).toBe('assert (1 + 1) == 3\ntest_a.py:5');
    expect(named(result, 'test_later')).toMatchObject({ message: 'later', skippedBy: 'calc.py' });
    expect(named(result, 'test_known').skippedBy).toBe('my tésts/test_a.py');
    expect(named(result, 'Old > test_old').skippedBy).toBe('calc.py');
    expect(named(result, '(whole file)').skippedBy).toBe('test_b.py');
    expect(result).toMatchObject({ runners: ['pytest'], code: 1, faults: [] });
  });

  it.each(['', 'PYTHONPATH=. '])('tells why a file did not load, and runs the rest (%s)', async (prefix) => {
    const result = await run(
      {
        'test_syntax.py': ')(\n',
        'test_missing.py': 'from os import mul\n',
        'test_other.py': '1 / 0\n',
        'test_good.py': test('good'),
      },
      prefix + PYTEST,
    );
    expect(causes(result)).toEqual({
      'test_syntax.py': ['syntax', 'test_syntax.py'],
      'test_missing.py': ['missing', 'test_missing.py'],
      'test_other.py': ['other', 'test_other.py'],
    });
    expect(statuses(result)).toEqual({ 'test_good.py > test_good': 'passed' });
  });

  it.each(['tests', 'deep/er'])('blames a broken conftest.py in %s for the files below it', async (folder) => {
    const files = { [`${folder}/conftest.py`]: 'import nowhere\n', [`${folder}/test_a.py`]: test('a') };
    expect(causes(await run(files, PYTEST))).toEqual({ [`${folder}/conftest.py`]: ['missing', `${folder}/test_a.py`] });
  });

  it.each([
    ['os._exit(0)', '', 'unfinished', ['cut short']],
    ['pytest.exit("done", returncode=0)', '', 'unfinished', ['cut short']],
    ['os.abort()', '', 'failed', []],
    ['assert False', ' -x', 'failed', []],
  ])('leaves the tests after %s%s unfinished', async (body, flags, status, faults) => {
    const files = { 'test_a.py': `import os, pytest\n${test('a')}${test('b', body)}${test('c')}` };
    const result = await run(files, PYTEST + flags);
    expect(Object.values(statuses(result))).toEqual(['passed', status, 'unfinished']);
    expect(result.faults.map(({ kind }) => kind)).toEqual(faults);
  });

  it('reads each start of a command that sets PYTHONPATH itself', async () => {
    const result = await run(
      {
        'api/src/calc.py': '',
        'api/tests/test_a.py': 'import calc\nclass TestA:\n    def test_a(self): pass\n',
        'api/tests/test_b.py': test('b'),
      },
      `cd api && export PYTHONPATH=src && ${PYTEST} tests/test_a.py && ${PYTEST} tests/test_b.py`,
    );
    expect(statuses(result)).toEqual({
      'api/tests/test_a.py > TestA > test_a': 'passed',
      'api/tests/test_b.py > test_b': 'passed',
    });
  });

  it.skipIf(lacks('make'))("leaves a Makefile's default for PYTHONPATH in force", async () => {
    const Makefile = `export PYTHONPATH ?= src\ntest:\n\t${PYTEST}\n`;
    const result = await run({ Makefile, 'src/calc.py': '', 'test_a.py': test('a', 'import calc') }, 'make test');
    expect(statuses(result)).toEqual({ 'test_a.py > test_a': 'passed' });
  });

  it("neither counts nor changes a test's own pytest, and keeps the project's report", async () => {
    const project = Project.create({
      'pytest.ini': '[pytest]\naddopts = -p pytester --junitxml=own.xml\n',
      'test_a.py': `import os
def test_nested(pytester):
    assert "PYTHONPATH" not in os.environ
    pytester.makepyfile(test_bad=")(", test_good="def test_inner(): pass")
    for start in (pytester.runpytest_inprocess, pytester.runpytest_subprocess):
        start().assert_outcomes(errors=1)
`,
    });
    expect(statuses(await runIn(project, PYTEST))).toEqual({ 'test_a.py > test_nested': 'passed' });
    expect(project.read('own.xml')).toContain('test_nested');
  });

  it('with plugins off, still tells who asked for a skip, and that the session was stopped', async () => {
    const files = {
      'calc.py': 'import pytest\nlater = lambda: pytest.skip()\nstop = lambda: pytest.exit("stop", 0)\n',
      'test_a.py': `import calc\n${test('a', 'calc.later()')}${test('b', 'calc.stop()')}`,
    };
    const result = await run(files, `PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 ${PYTEST}`);
    expect([named(result, 'test_a').skippedBy, result.faults[0].kind]).toEqual(['calc.py', 'cut short']);
  });

  it('starts again alone, in another folder', async () => {
    const files = { 'api/test_a.py': `import os\n${test('a', 'assert os.environ["MODE"] == "x"')}` };
    const { launches } = await run(files, `${PYTEST} --version && cd api && MODE=x ${PYTEST} -p no:junitxml`);
    expect(launches).toMatchObject([{ env: { MODE: 'x' } }]);
    expect(JSON.stringify(launches)).not.toMatch(/PYTHONPATH|PYTEST_ADDOPTS/);
    const again = await runAlone(launches[0], [], optionsFor(Project.create(files)));
    expect(statuses(again)).toEqual({ 'api/test_a.py > test_a': 'passed' });
  });
});
