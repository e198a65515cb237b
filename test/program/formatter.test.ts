import { execSync, spawnSync } from 'node:child_process';
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { packagePath } from '../../src/repo/package.ts';
import { parseSettings } from '../../src/repo/settings.ts';
import { findFormatters, formatCommands } from '../../src/tests/project/formatter.ts';
import { Project, ran, workspace } from '../support.ts';

const SCRIPTS = '**/*.{js,jsx,mjs,cjs,ts,tsx,mts,cts,json}';
const PRETTIER = 'node_modules/.bin/prettier --write --ignore-unknown';
const isMissing = (program) => spawnSync(program, ['--help']).error !== undefined;
const withSetting = (format, paths) =>
  Project.create({ '.adlc/config.json': { pi: { format } }, ...Object.fromEntries(paths.map((path) => [path, ''])) });
const format = (project, paths) =>
  formatCommands(workspace(project), paths).map((command) => execSync(command, { cwd: project.dir, encoding: 'utf8' }));

it.each([
  [{ 'package.json': { devDependencies: { prettier: '^3' } } }, {}],
  [{ 'package.json': {}, '.prettierrc': '' }, {}],
  [{ 'pyproject.toml': '[tool.ruff.lint]\n', '.venv/bin/ruff': '' }, {}],
  [{ 'pyproject.toml': '[tool.ruff.format]\n' }, {}],
  [
    {
      'package.json': { devDependencies: { prettier: '^3' }, scripts: { lint: 'prettier -c .' } },
      'node_modules/.bin/prettier': '',
      'a/package.json': { prettier: {} },
      'b/package.json': { prettier: {} },
      'b/.prettierignore': '',
    },
    { [SCRIPTS]: PRETTIER, [`b/${SCRIPTS}`]: `cd b && ../${PRETTIER}` },
  ],
  [
    { '.pre-commit-config.yaml': '- id: ruff-format\n', '.venv/bin/ruff': '' },
    { '**/*.py': '.venv/bin/ruff format --force-exclude --no-cache' },
  ],
  [
    { 'api/pyproject.toml': '[tool.black]\nextend-exclude = "gen|old"\n', 'api/venv/bin/black': '' },
    { 'api/**/*.py': "cd api && venv/bin/black -q --force-exclude='gen|old'" },
  ],
  [
    {
      'Cargo.toml': '[workspace.package]\nedition = "2024"\n',
      'a/Cargo.toml': '[package]\nedition.workspace = true\n',
      'b/Cargo.toml': '[package]\nname = "b"\n',
    },
    {
      '**/*.rs': 'rustfmt --edition 2024 --config skip_children=true',
      'b/**/*.rs': 'rustfmt --edition 2015 --config skip_children=true',
    },
  ],
])('in %j finds %j', (files, expected) => {
  expect(findFormatters(workspace(Project.create(files)))).toEqual(expected);
});

describe('the setting', () => {
  it('passes any name as one file, and leaves out test data and what is gone', () => {
    const names = ["it's é.js", '$(echo a).js', '-x.js'];
    const data = ['a/testdata/b.go', 'test/fixtures/c.js', '__snapshots__/d.js', 'e.snap'];
    expect(format(withSetting("printf '%s\\n'", [...names, ...data]), [...names, ...data, 'gone.js'])).toEqual([
      "it's é.js\n$(echo a).js\n./-x.js\n",
    ]);
  });

  it('takes the glob of the deepest folder, and gives paths from where the command runs', () => {
    const paths = ['a.js', 'my web/b.js', 'c.py', 'd/e.js'];
    const project = withSetting({ '**/*.js': 'one', 'my web/**': "cd 'my web' && two" }, paths);
    expect(formatCommands(workspace(project), paths)).toEqual(['one a.js d/e.js', "cd 'my web' && two b.js"]);
  });

  it('is off when empty, and refuses what is no command', () => {
    expect(formatCommands(workspace(withSetting({}, ['go.mod', 'a.go'])), ['a.go'])).toEqual([]);
    for (const format of ['', ['gofmt'], { '*.go': 1 }, false])
      expect(() => parseSettings({ pi: { format } })).toThrow('"pi.format" must be a command');
  });

  it('is written by init once, and one that is set stays', () => {
    const project = Project.create({ 'go.mod': '' });
    expect(ran(project, 'init')).toContain('with `gofmt -w`');
    expect(JSON.parse(project.read('.adlc/config.json')).pi).toEqual({
      test: 'go test ./...',
      format: { '**/*.go': 'gofmt -w' },
    });
    expect(ran(project, 'init')).toContain('Everything is in place.');
    project.write({ '.adlc/config.json': { pi: { format: {} } } });
    ran(project, 'init');
    expect(JSON.parse(project.read('.adlc/config.json')).pi.format).toEqual({});
  });
});

describe('real formatters', () => {
  it('biome formats a sub-package, less what its own list leaves out', () => {
    const project = Project.create({
      'web/package.json': {},
      'web/biome.json': { files: { includes: ['**', '!old'] } },
      'web/a.js': 'f( 1 )',
      'web/old/b.js': 'f( 1 )',
    });
    symlinkSync(packagePath('node_modules'), join(project.dir, 'node_modules'));
    format(project, ['web/a.js']);
    format(project, ['web/old/b.js']);
    expect([project.read('web/a.js'), project.read('web/old/b.js')]).toEqual(['f(1);\n', 'f( 1 )']);
  });

  it.skipIf(isMissing('gofmt'))('gofmt', () => {
    const project = Project.create({ 'go.mod': '', 'a_test.go': 'package   a' });
    format(project, ['a_test.go']);
    expect(project.read('a_test.go')).toBe('package a\n');
  });

  it.skipIf(isMissing('rustfmt'))('rustfmt reads the edition, and changes no other module', () => {
    const project = Project.create({
      'Cargo.toml': '[package]\nedition = "2021"\n',
      'src/lib.rs': 'mod b;\nasync  fn a( ){}',
      'src/b.rs': 'fn  b( ){}',
    });
    format(project, ['src/lib.rs']);
    expect([project.read('src/lib.rs'), project.read('src/b.rs')]).toEqual(['mod b;\nasync fn a() {}\n', 'fn  b( ){}']);
  });
});
