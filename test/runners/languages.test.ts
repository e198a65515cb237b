// Each runner meets a pass, a failure, a skip and a file that does not load.
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { Project } from '../../scripts/harness/project.ts';
import { lacks, modulesOf } from '../tools.ts';
import { causes, named, run, runIn, statuses } from './sample.ts';

function expectResults(result, runner, prefix, [pass, failure, skip], more = {}) {
  expect(statuses(result), result.output).toEqual({
    [prefix + pass]: 'passed',
    [prefix + failure]: 'failed',
    [prefix + skip]: 'skipped',
    ...more,
  });
  expect(result.tests.find(({ name }) => name.endsWith(failure)).message).toContain('not 6');
  expect(result).toMatchObject({ runners: [runner], faults: [] });
  expect(result.code).not.toBe(0);
}

const TITLES = ['adds', 'fails', 'later'];
const METHODS = TITLES.map((title) => `test_${title}`);

function withModules(tool, files) {
  const project = Project.create(files);
  symlinkSync(modulesOf(tool), join(project.dir, 'node_modules'));
  return project;
}

describe('Python', () => {
  const tests = (head) => `${head}
class Sum(Case):
    def test_adds(self): pass
    def test_fails(self):
        for n in (5, 6):
            with self.subTest(n): self.assertEqual(n, 6, "not 6")
    def test_later(self): self.skipTest("later")
`;
  const FILES = {
    'tests/__init__.py': '',
    'tests/test_a.py': tests('from unittest import TestCase as Case'),
    'tests/test_b.py': 'import absent\n',
    'tests/test_c.py': ')(\n',
  };
  const UNLOADED = {
    'tests/test_b.py': ['missing', 'tests/test_b.py'],
    'tests/test_c.py': ['syntax', 'tests/test_c.py'],
  };

  it.skipIf(lacks('pytest'))('unittest', async () => {
    const result = await run(FILES, '/usr/bin/python3 -m unittest');
    expectResults(result, 'unittest', 'tests/test_a.py > Sum > ', METHODS);
    expect(causes(result)).toEqual(UNLOADED);
  });

  it.skipIf(lacks('pytest'))('unittest, where a test starts a runner or ends the process', async () => {
    const text = `import os, subprocess, sys, unittest
class A(unittest.TestCase):
    def test_1(self):
        unittest.TextTestRunner().run(unittest.FunctionTestCase(lambda: 1 / 0))
        subprocess.run([sys.executable, "-m", "unittest", "tests.test_a"])
    def test_2(self): os._exit(0)
unittest.main()`;
    const result = await run({ ...FILES, 'own.py': text }, '/usr/bin/python3 own.py');
    expect(statuses(result)).toEqual({ 'own.py > A > test_1': 'passed', 'own.py > A > test_2': 'failed' });
  });

  it.skipIf(lacks('django'))('Django', async () => {
    const files = {
      ...FILES,
      'tests/test_a.py': tests('from django.test import SimpleTestCase as Case'),
      'settings.py': 'SECRET_KEY = "x"\n',
    };
    const result = await run(files, '/usr/bin/python3 -m django test --settings settings');
    expectResults(result, 'unittest', 'tests/test_a.py > Sum > ', METHODS);
    expect(causes(result)).toEqual(UNLOADED);
  });
});

it.skipIf(lacks('rspec'))('RSpec', async () => {
  const spec = `RSpec.describe 'sum' do
    it('adds') {}
    it('fails') { expect(5).to eq(6), 'not 6 "é"' }
    xit('later') {}
    it { expect(Object.new).to be_truthy }
  end`;
  const project = Project.create({ 'spec/a_spec.rb': spec });
  expectResults(await runIn(project, 'rspec --order rand'), 'RSpec', 'spec/a_spec.rb > sum > ', TITLES, {
    'spec/a_spec.rb > sum > (no title)': 'passed',
  });
  project.write({ 'spec/b_spec.rb': 'RSpec.describe(Absent) {}', 'spec/c_spec.rb': ')(' });
  expect((await runIn(project, 'rspec')).loadFailures).toMatchObject([
    { file: 'spec/b_spec.rb', cause: 'missing' },
    { file: 'spec/c_spec.rb', cause: 'syntax' },
  ]);
});

it.skipIf(lacks('minitest'))('minitest', async () => {
  const project = Project.create({
    Rakefile: "require 'rake/testtask'\nRake::TestTask.new { |t| t.pattern = 'test/*_test.rb' }\n",
    'test/b_test.rb': `require 'minitest/autorun'
      describe('sum') { it('adds') {}; it('fails') { flunk 'not 6' }; it('later') { skip } }`,
  });
  expectResults(await runIn(project, 'rake test'), 'minitest or test-unit', 'test/b_test.rb > sum > ', TITLES);
  project.write({
    'unit.rb': `require 'test/unit'
      class Sum < Test::Unit::TestCase; def test_adds; end; def test_fails; flunk 'not 6'; end; def test_later; omit; end; end`,
  });
  expectResults(await runIn(project, 'ruby unit.rb'), 'minitest or test-unit', 'unit.rb > Sum > ', METHODS);
  for (const [text, cause] of [
    ["require_relative 'absent'", 'missing'],
    [')(', 'syntax'],
  ]) {
    const result = await runIn(project.write({ 'test/a_test.rb': text }), 'rake test');
    expect(causes(result), result.output).toEqual({ 'test/a_test.rb': [cause, 'test/a_test.rb', 'test/b_test.rb'] });
  }
});

it.skipIf(lacks('phpunit'))('PHPUnit', async () => {
  const project = Project.create({
    'tests/SumTest.php': `<?php class SumTest extends PHPUnit\\Framework\\TestCase {
      function test_adds() {}
      function test_fails() { $this->assertSame(6, 5, 'not 6'); }
      function test_later() { $this->markTestSkipped(); } }`,
  });
  expectResults(await runIn(project, 'phpunit tests'), 'PHPUnit', 'tests/SumTest.php > SumTest > ', METHODS);
  for (const [text, cause] of [
    ['class ATest extends Absent {}', 'missing'],
    [')(', 'syntax'],
  ]) {
    const result = await runIn(project.write({ 'tests/ATest.php': `<?php ${text}` }), 'phpunit tests');
    expect(causes(result), result.output).toEqual({ 'tests/ATest.php': [cause, 'tests/ATest.php'] });
  }
});

it.skipIf(lacks('ctest'))('CTest', async () => {
  const project = Project.create({
    'CMakeLists.txt': `cmake_minimum_required(VERSION 3.17)
      project(a C)
      enable_testing()
      add_executable(a a.c)
      add_test(adds a)
      add_test(fails sh -c "echo not 6; exit 1")
      add_test(later sh -c "exit 77")
      add_test(flaky sh -c "test -f tried || ! touch tried")
      set_tests_properties(later PROPERTIES SKIP_RETURN_CODE 77)`,
    'a.c': 'int main(void) { return 0; }\n',
  });
  const command = 'cmake -B out && cmake --build out && cd out && ctest --output-on-failure --repeat until-pass:2';
  const result = await runIn(project, command);
  expectResults(result, 'CTest', '', TITLES, { flaky: 'passed' });
  expect(named(result, 'flaky').isFlaky).toBe(true);
  for (const [text, cause] of [
    ['int main(void) { return absent; }', 'missing'],
    [')(', 'syntax'],
  ])
    expect(causes(await runIn(project.write({ 'a.c': text }), command))).toEqual({ 'a.c': [cause] });
});

it.skipIf(lacks('meson'))('meson', async () => {
  const tests = { adds: 'true', fails: 'echo not 6; exit 1', later: 'exit 77' };
  const lines = Object.entries(tests).map(
    ([name, script]) => `test('${name}', find_program('sh'), args: ['-c', '${script}'])`,
  );
  const command = 'meson setup .adlc/scratch/meson && meson test -C .adlc/scratch/meson';
  const { tests: results } = await run({ 'meson.build': ["project('a')", ...lines].join('\n') }, command);
  expect(Object.fromEntries(results.map(({ name, status }) => [name.split(/\W/).at(-1), status]))).toEqual({
    adds: 'passed',
    fails: 'failed',
    later: 'skipped',
  });
});

describe('JavaScript', () => {
  const BODY = "test('adds', ok); test('fails', () => { throw new Error('not 6'); }); test.skip('later', ok);";
  const tests = (head, ok = '() => {}') => `${head}\nconst ok = ${ok};\n${BODY}\n`;
  const BROKEN = { 'b.test.js': "import './absent.js';", 'c.test.js': ')(}' };
  const UNLOADED = { 'b.test.js': ['missing', 'b.test.js'], 'c.test.js': ['syntax', 'c.test.js'] };
  const MODULE = { 'package.json': { type: 'module', scripts: { test: 'bun test' } } };

  it.skipIf(lacks('bun')).each(['bun test', 'CLAUDECODE=1 FORCE_COLOR=1 bun run test'])('%s', async (command) => {
    const result = await run({ ...MODULE, ...BROKEN, 'a.test.js': tests("import { test } from 'bun:test';") }, command);
    expectResults(result, 'bun', 'a.test.js > ', TITLES);
    expect(causes(result)).toEqual(UNLOADED);
  });

  it.skipIf(lacks('deno'))('Deno, whose outcome the hooks for Node leave alone', async () => {
    const project = Project.create({
      'deno.json': { tasks: { test: 'deno test --parallel' } },
      'a.test.js': `${tests('const test = Object.assign((...args) => Deno.test(...args), { skip: Deno.test.ignore });')}
        test('group', (t) => t.step('step', () => console.log('logged ... ok')));`,
    });
    const steps = { 'a.test.js > group': 'passed', 'a.test.js > group > step': 'passed' };
    for (const command of ['deno test', 'deno task test'])
      expectResults(await runIn(project, command), 'deno', 'a.test.js > ', TITLES, steps);
    expect(await runIn(project, 'deno test --filter adds')).toMatchObject({ code: 0, loadFailures: [] });
    for (const [file, text] of Object.entries(BROKEN))
      expect(causes(await runIn(project.write({ [file]: text }), `deno test ${file}`))).toEqual({
        [file]: UNLOADED[file],
      });
  });

  it.skipIf(lacks('ava'))('ava', async () => {
    const files = { ...MODULE, ...BROKEN, 'a.test.js': tests("import test from 'ava';", '(t) => t.pass()') };
    const result = await runIn(withModules('ava', files), 'node_modules/.bin/ava --tap');
    expectResults(result, 'ava', 'a.test.js > ', TITLES);
    expect(causes(result)).toEqual(UNLOADED);
  });

  it.skipIf(lacks('playwright'))('Playwright', async () => {
    const head =
      "import { test } from '@playwright/test';\ntest('flaky', () => test.expect(test.info().retry).toBe(1));";
    const project = withModules('playwright', { ...MODULE, 'a.test.js': tests(head) });
    const result = await runIn(project, 'node_modules/.bin/playwright test --retries 1');
    expectResults(result, 'Playwright', 'a.test.js > ', TITLES, { 'a.test.js > flaky': 'passed' });
    expect(named(result, 'flaky').isFlaky).toBe(true);
    expect(causes(await runIn(project.write(BROKEN), 'node_modules/.bin/playwright test'))).toEqual(UNLOADED);
  });
});

for (const [tool, command, settings] of [
  ['turbo', 'turbo run test', { 'turbo.json': { tasks: { test: {} } } }],
  ['turbo', 'turbo run test --cache=local:rw', { 'turbo.json': { tasks: { test: {} } } }],
  ['nx', 'nx run-many -t test', { 'nx.json': { targetDefaults: { test: { cache: true } } } }],
])
  it.skipIf(lacks(tool))(`${command} runs the tests that its cache knows`, async () => {
    const project = withModules(tool, {
      ...settings,
      '.gitignore': 'node_modules\n.turbo\n.nx\n',
      'package.json': { name: 'root', packageManager: 'npm@10.0.0', workspaces: ['a'] },
      'package-lock.json': { lockfileVersion: 3, packages: { '': { name: 'root' }, a: { name: 'a' } } },
      'a/package.json': { name: 'a', scripts: { test: 'node --test' } },
      'a/a.test.js': "require('node:test')('adds', () => {});",
    });
    const quiet = `TURBO_TELEMETRY_DISABLED=1 TURBO_NO_UPDATE_NOTIFIER=1 NX_NO_CLOUD=true ${command}`;
    const result = await runIn(project, `${quiet} && ${quiet}`);
    expect(statuses(result), result.output).toEqual({
      'a/a.test.js > adds': 'passed',
      'a/a.test.js > adds #2': 'passed',
    });
  });
