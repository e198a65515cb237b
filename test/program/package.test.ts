import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, globSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { COMMANDS } from '../../extension/commands.ts';
import { drawings } from '../../scripts/draw-machines.ts';
import { CLEAN_ENV, scratchFolder } from '../../scripts/harness/project.ts';
import { packagePath } from '../../src/repo/package.ts';
import { GROUPS } from '../../ui/main.ts';
import { MODEL_GATES } from '../../ui/verbs/model-gates.ts';
import { flagsOf } from '../../ui/verbs/verb.ts';
import { adopted, fails, OLD_RAIL, Pi, Project, ran } from '../support.ts';

const read = (path) => readFileSync(packagePath(path), 'utf8');
const anchorsOf = (text) =>
  [...text.matchAll(/^#+ (.+)$/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
const verbs = Object.assign({}, ...(await Promise.all(GROUPS.map(async ({ load }) => (await load()).verbs))));
const PROMPTS = globSync('*.md', { cwd: packagePath('skills/prompts') }).map((name) => name.replace('.md', ''));
const MANUAL = globSync(['docs/*.md', 'README.md'], { cwd: packagePath() });
const TOOLS = ['adlc_ticket', 'adlc_advance', 'adlc_prosecute', 'adlc_propose', 'adlc_gate'];

describe('the skills, prompts and docs', () => {
  it.each([...globSync('skills/**/*.md', { cwd: packagePath() }), ...MANUAL])(
    '%s names only commands, tools and flags that exist',
    (path) => {
      const text = read(path);
      const commands = [...text.matchAll(/(?<![\w./])\/(adlc-[a-z-]+|ticket)\b/g)].map(([, name]) => name);
      expect(commands.filter((name) => !(name in COMMANDS) && !PROMPTS.includes(name))).toEqual([]);
      expect((text.match(/\badlc_[a-z]+/g) ?? []).filter((name) => !TOOLS.includes(name))).toEqual([]);
      const spans = [...text.matchAll(/`([^`\n]+)`|^(adlc-pi [a-z].*)$/gm)].map(([, inline, line]) =>
        (inline ?? line).replace(/ +[#|] .*/, ''),
      );
      for (const span of spans) {
        const [, program, name = '', rest = ''] = /^(adlc-pi )?([a-z][a-z-]*)( .*)?$/.exec(span) ?? [];
        if (!program && !(name in verbs) && !(path.startsWith('skills/') && rest.startsWith(' --'))) continue;
        expect(Object.keys(verbs).concat('help'), span).toContain(name);
        if (!program && /^skills\/(adlc|prompts)/.test(path) && rest)
          expect(Object.keys(MODEL_GATES), span).toContain(name);
        for (const [, flag] of rest.matchAll(/--([\w-]+)/g))
          expect(name === 'help' ? ['all'] : Object.keys(flagsOf(verbs[name])), span).toContain(flag);
      }
    },
  );

  it('the reference has every command, tool and verb', () => {
    const names = [...Object.keys(COMMANDS).map((name) => `/${name}`), ...TOOLS, ...Object.keys(verbs)];
    expect(names.filter((name) => !read('docs/reference.md').includes(`\`${name}`))).toEqual([]);
    expect(GROUPS.flatMap((group) => group.names).sort()).toEqual(Object.keys(verbs).sort());
  });

  it.each([...MANUAL, 'CHANGELOG.md', 'CONTRIBUTING.md'])('%s links only to files and headings that exist', (path) => {
    for (const [, file, heading] of read(path).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g)) {
      const target = file ? join(dirname(path), file) : path;
      expect(existsSync(packagePath(target)), target).toBe(true);
      if (heading) expect(anchorsOf(read(target)), target).toContain(heading);
    }
  });

  it('the architecture names only files and constants that exist', () => {
    const text = read('docs/architecture.md');
    const paths = [...text.matchAll(/`([\w.-]+\/[\w./-]*)`/g)].map(([, path]) => path);
    expect(paths).toContain('src/tests/judge.ts');
    expect(paths.filter((path) => !existsSync(packagePath(path)))).toEqual([]);
    for (const [, name, path] of text.matchAll(/`(\w+)` in `([\w./-]+\.ts)`/g))
      expect(read(path), path).toMatch(new RegExp(`(const|type|function) ${name}\\b`));
  });

  it('the reference has every setting', () => {
    const inside = (group) => group.anyOf[0].properties;
    const keys = Object.entries(inside(JSON.parse(read('docs/config.schema.json')).properties.pi)).flatMap(
      ([key, group]) =>
        ['review', 'work'].includes(key) ? Object.keys(inside(group)).map((inner) => `${key}.${inner}`) : key,
    );
    expect(keys).toContain('review.maxRounds');
    expect(keys.filter((key) => !read('docs/reference.md').includes(`| \`${key}\` |`))).toEqual([]);
  });

  it('the diagrams are up to date (npm run docs draws them)', () => {
    for (const [path, content] of Object.entries(drawings())) expect(read(path), path).toBe(content);
  });
});

it('graph marks the current state', () => {
  expect(ran(adopted(), 'graph')).toMatch(/class build current[\s\S]*class ok current[\s\S]*`build` \(current\)/);
});

it('install registers the package with pi, and doctor follows the set-up and names each fix', async () => {
  const project = adopted();
  const env = { PI_CODING_AGENT_DIR: scratchFolder() };
  const doctor = (code) =>
    Object.fromEntries(ran(project, 'doctor --json', code, env).checks.map(({ name, ...check }) => [name, check]));
  expect(doctor(0).extension).toMatchObject({ level: 'warning', fix: expect.stringContaining('adlc-pi install') });
  ran(project, 'install', 0, env);
  expect(doctor(0).extension.detail).toMatch(/this project only.*headless/);
  const pi = await Pi.start(project, { source: null });
  fails(await pi.write(OLD_RAIL, ''));
  const { data } = await pi.request({ type: 'get_commands' });
  expect(data.commands.map(({ name }) => name)).toEqual(
    expect.arrayContaining([...PROMPTS, 'skill:adlc', 'skill:adlc-distill']),
  );
  for (const { description } of data.commands) expect(description).toMatch(/^\w/);
  expect(await pi.slash('/adlc-status')).toMatch(/● P4[\s\S]*another terminal: node .*adlc-pi.js status/);
  ran(project, 'install --global', 0, env);
  expect(doctor(0).extension.level).toBe('ok');
  project.write({
    '.pi/settings.json': { packages: ['npm:@adlc/pi'] },
    '.adlc/config.json': { pi: { test: 'no-such-runner' } },
  });
  expect(doctor(2)).toMatchObject({
    clash: { level: 'error', fix: expect.stringContaining('pi remove npm:@adlc/pi') },
    'test command': { level: 'error' },
  });
});

it.each([
  ['./zoë/run-tests --all', 'warning'],
  ['CI=1 "$RUNNER" test', 'warning'],
  ['CI=1 node --test', 'ok'],
  ['CI=1 ./zoë/missing', 'error'],
])('doctor takes the whole name of the test program in %s', (test, level) => {
  const project = adopted({ settings: { test } }).write({ 'zoë/run-tests': '' });
  const { checks } = ran(project, 'doctor --json', level === 'error' ? 2 : 0, { PI_CODING_AGENT_DIR: scratchFolder() });
  expect(checks.find(({ name }) => name === 'test command').level).toBe(level);
});

it('unpacked under node_modules, the program runs, and the machines import and are typed', () => {
  const app = new Project(scratchFolder()).write({
    'package.json': { type: 'module' },
    'node_modules/adlc-pi/.keep': '',
    'node_modules/@rgrove/.keep': '',
  });
  const run = (program, ...args) => spawnSync(program, args, { cwd: app.dir, env: CLEAN_ENV, encoding: 'utf8' }).stdout;
  const tarball = execFileSync('npm', ['pack', '--silent', '--pack-destination', app.dir], {
    cwd: packagePath(),
    encoding: 'utf8',
  }).trim();
  run('tar', '-xzf', tarball, '-C', 'node_modules/adlc-pi', '--strip-components=1');
  for (const name of Object.keys(JSON.parse(read('package.json')).dependencies)) {
    const link = app.path(`node_modules/${name}`);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(packagePath('node_modules', name), link);
  }
  expect(run('node', 'node_modules/adlc-pi/bin/adlc-pi.js', 'status')).toContain('Not set up here');
  app.write({
    'use.ts':
      "import { after, INITIAL, phaseOf } from 'adlc-pi';\nphaseOf(after(INITIAL, { type: 'ticket.opened' }));\nafter(INITIAL, { type: 'model.approved' });\n",
    'names.js': `console.log(String(Object.keys(await import('adlc-pi'))) === String(Object.keys(await import('./node_modules/adlc-pi/machines/index.ts'))));`,
  });
  expect(run('node', 'names.js')).toBe('true\n');
  const errors = run(
    'tsc',
    '--noEmit',
    '--strict',
    '--module',
    'nodenext',
    '--allowImportingTsExtensions',
    '--skipLibCheck',
    'use.ts',
  ).match(/^\S+: error/gm);
  expect(errors).toEqual([expect.stringMatching(/^use.ts\(3,/)]);
});

it('the demo is labelled as scripted, and shows the refusals, a proposal, the finding and the report', () => {
  const { stdout, status, stderr } = spawnSync(process.execPath, [packagePath('scripts/demo.ts')], {
    env: CLEAN_ENV,
    encoding: 'utf8',
  });
  expect([status, stderr]).toEqual([0, '']);
  expect(stdout).toMatch(
    /SCRIPTED[\s\S]*is a frozen rail[\s\S]*TICKET-DONE was checked. GATE FAILED[\s\S]*Allow this exception[\s\S]*1 finding survived[\s\S]*✓ P7[\s\S]*with 1 exception/,
  );
});
