import { symlinkSync } from 'node:fs';
import { createWriteToolDefinition } from '@earendil-works/pi-coding-agent';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { judgeScript, judgeTool } from '../../src/guard/before.ts';
import { Policy, resolveAsPi } from '../../src/guard/policy.ts';
import { GIT_RULES, gitChanges, readGitCall } from '../../src/guard/shell/git-rules.ts';
import { RULES } from '../../src/guard/shell/rules.ts';
import { readScript } from '../../src/guard/shell/script.ts';
import { touchesOf } from '../../src/guard/shell/touches.ts';
import { IgnoreRules } from '../../src/repo/ignore-rules.ts';
import { loadTicketState } from '../../src/ticket/state.ts';
import { adopted, OLD_RAIL, Project, ran, workspace } from '../support.ts';

const examplesOf = (rules) =>
  rules.flatMap(({ id, examples }) => [
    ...examples.changes.map((command) => [id, true, command]),
    ...examples.spares.map((command) => [id, false, command]),
  ]);

describe('each rule’s examples', () => {
  const project = Project.create({ f: '1', g: '1', 'd/f': '1' }).write({ f: '2', new: '' });
  const invocations = (command) => readScript(command, project.dir).invocations;

  it('exist on both sides', () => {
    expect(
      [...RULES, ...GIT_RULES].filter(({ examples }) => !examples.changes.length || !examples.spares.length),
    ).toEqual([]);
  });

  it.each(examplesOf(RULES))('%s finds a change (%s) in %j', (id, changes, command) => {
    const touches = invocations(command)
      .flatMap((invocation) => touchesOf(invocation))
      .filter(({ path }) => path === project.path('f'));
    expect(touches.map(({ rule }) => rule)).toEqual(changes ? [id] : []);
  });

  it.each(examplesOf(GIT_RULES))('%s finds a change (%s) in %j', (id, changes, command) => {
    const { rule, paths } = gitChanges(readGitCall(invocations(command)[0]));
    expect([rule.id, paths.some((path) => [project.path('f'), project.path('new')].includes(path))]).toEqual([
      id,
      changes,
    ]);
  });
});

describe('in P4', () => {
  const project = adopted({ files: { 'out/kept.js': '' } }).write({ 'lib/greet.js': '// uncommitted\n' });
  symlinkSync('../rails', project.path('lib/link'));
  project.write({ '.git/adlc-pi/log.jsonl': '' });
  const policyFor = (ws) => new Policy(ws, loadTicketState(ws), new IgnoreRules(ws));
  const policy = policyFor(workspace(project));
  const judge = (command) => judgeScript(policy, readScript(command, project.dir));

  it.each([
    'npm run build && npm test 2>&1 | tail -5',
    'rm -rf out coverage && mkdir -p out && cp -r lib out/ && echo x > out/a.js',
    'rm lib/link',
    'echo x > /tmp/scratch; echo y > run.log; echo z >> .adlc/notes.md',
    `cp ${OLD_RAIL} lib/ && touch ${OLD_RAIL}`,
    'git stash && git stash pop',
    'git reset --hard',
    'git add -A && git commit -m "rm -rf rails" && git checkout -b next',
    'rm -f .git/index.lock',
    'cd "$(mktemp -d)" && echo x > NOTES.txt',
    'if false; then rm -rf rails; fi',
    'echo "unterminated',
  ])('runs %j', (command) => {
    expect(judge(command)).toBeUndefined();
  });

  it.each([
    ['echo x > NOTES.txt', 'scope'],
    ['cp -r lib docs', 'scope'],
    ['cd lib && rm ../rails/*.js', 'rail'],
    ['echo x > lib/link/new.js', 'rail'],
    ['mv rails lib/old', 'rail'],
    [`git mv ${OLD_RAIL} lib/a.js`, 'rail'],
    ['rm -rf .git', 'protected'],
    ['sh <<E\necho {} > .adlc/config.json\nE', 'protected'],
    ['echo x > .git/adlc-pi/log.jsonl', 'protected'],
    ['echo {} > .adlc/handoffs/a.json', 'handoff'],
    ['echo x > .adlc/lessons/a.md', 'phase'],
  ])('refuses %j as %s', (command, kind) => {
    expect(judge(command)?.kind).toBe(kind);
  });

  it('gives one verdict for every spelling where the file system ignores case', () => {
    const folding = policyFor({ ...workspace(project), ignoresCase: true });
    expect(
      ['RAILS/Greet.test.js', '.ADLC/Config.JSON', 'LIB/a.js'].map(
        (path) => judgeTool(folding, 'write', { path }, project.dir)?.kind,
      ),
    ).toEqual(['rail', 'protected', undefined]);
  });

  it('never throws, whatever the command', () => {
    const words = [
      'rm',
      '-rf',
      'mv',
      'cp',
      'sed -i',
      'cd',
      'bash -c',
      'eval',
      'git',
      'env',
      'node -e',
      '>',
      '<<E\n',
      '\nE\n',
      '$(',
      ')',
      '`',
      '"',
      "'",
      '{',
      '}',
      ',',
      '[',
      '*',
      '~',
      '$x',
      'x=',
      ';',
      '&&',
      '|',
      'for i in',
      'do',
      'done',
      '\\',
      '\0',
      '..',
      'lib',
      ' ',
      ' ',
    ];
    const soup = fc
      .array(fc.constantFrom(...words), { maxLength: 20 })
      .chain((parts) => fc.constantFrom(parts.join(' '), parts.join('')));
    fc.assert(
      fc.property(fc.oneof(soup, fc.string({ unit: 'binary' })), (command) => void judge(command)),
      { numRuns: 4000 },
    );
    for (const huge of [
      '$('.repeat(20_000),
      'echo {a,b}'.repeat(5000),
      `echo ${'{a,b}'.repeat(40)}`,
      'x'.repeat(2_000_000),
    ])
      expect(judge(huge)).toBeUndefined();
  });

  it('explain prints the verdict and the rule', () => {
    expect(ran(project, ['explain', `sed -i s/a/b/ ${OLD_RAIL}`], 2)).toMatch(
      /^blocked by the rule sed-in-place: rails\/greet.test.js is a frozen rail/,
    );
    expect(ran(project, ['explain', 'npm test'])).toMatch(/^allowed/);
  });
});

it.each([
  ['echo "a; rm b" > c && git log | head', true],
  ['echo $(rm a)', false],
  ['ls; ./script', false],
  ['PATH=. ls', false],
  ['ls() { :; }; ls', false],
  ['if true; then ln a b; fi', false],
  ['git commit', false],
])('%j is plain: %s', (command, onlyWritesNamedFiles) => {
  expect(readScript(command, '/').onlyWritesNamedFiles).toBe(onlyWritesNamedFiles);
});

it('resolves a path exactly as pi’s write tool does', async () => {
  const opened = [];
  const tool = createWriteToolDefinition('/repo/sub', {
    operations: { mkdir: async () => {}, writeFile: async (path) => void opened.push(path) },
  });
  const start = fc.constantFrom('', '@', '@@', '~/', '@~/', '/', ' ', 'file:///', '\u00a0');
  const rest = fc.array(fc.constantFrom('a', '/', '..', '.', '\u2009', '\u3000', '%20', '@', '~', '\\'), {
    minLength: 1,
    maxLength: 6,
  });
  await fc.assert(
    fc.asyncProperty(start, rest, async (prefix, parts) => {
      const path = `${prefix}a${parts.join('')}`;
      await tool.execute('id', { path, content: '' });
      expect(resolveAsPi(path, '/repo/sub')).toBe(opened.pop());
    }),
    { numRuns: 300 },
  );
});

it.each([
  'rails/a.js',
  '.\\rails\\a.js',
  '/c/repo/rails/a.js',
  '/mnt/c/repo/rails/a.js',
  'file:///C:/repo/rails/a.js',
  'rails./a.js ',
  'rails\\a.js::$DATA',
  '\\\\?\\C:\\repo\\rails\\a.js',
  '~\\..\\repo\\rails\\a.js',
])('on Windows %j is the one file', (path) => {
  expect(resolveAsPi(path, 'C:\\repo', true, 'C:\\home')).toBe('C:\\repo\\rails\\a.js');
});
