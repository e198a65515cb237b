// The person's versions of files, through the guard's two checks around a real shell.
import { spawnSync } from 'node:child_process';
import * as fs from 'node:fs';
import fc from 'fast-check';
import { describe, expect, it, onTestFinished } from 'vitest';
import { namedPaths } from '../../src/guard/before.ts';
import { EffectCheck } from '../../src/guard/effect-check.ts';
import { readScript } from '../../src/guard/shell/script.ts';
import { listDisplaced, recover } from '../../src/repo/displaced.ts';
import { hiddenCode, ignoredWrites } from '../../src/ticket/candidate.ts';
import { loadTicketState } from '../../src/ticket/state.ts';
import { adopted, OLD_RAIL, Project, workspace } from '../support.ts';

const MARKED = '// @ts-ignore\n';

/** No call is refused here, so the check after it has everything to do. */
function session(project, watches) {
  const ws = workspace(project);
  const effects = new EffectCheck(ws, () => {}, watches);
  onTestFinished(() => effects.dispose());
  const run = (command) => spawnSync('sh', ['-c', command], { cwd: project.dir });
  const call = async (scope, action) => {
    await effects.open('call', loadTicketState(ws), scope);
    action();
    return effects.close('call', scope.target);
  };
  return {
    ws,
    run,
    end: () => effects.dispose(),
    write: (target, text) => call({ target }, () => project.write({ [target]: text })),
    /** `meanwhile` is the person's doing, for which only a command that starts a program leaves time. */
    sh: (line, meanwhile) => {
      const command = meanwhile ? `${line}; sleep 0` : line;
      const script = readScript(command, project.dir);
      const { onlyWritesNamedFiles } = script;
      return call({ command: onlyWritesNamedFiles ? undefined : command, named: namedPaths(ws, script) }, () => {
        run(command);
        meanwhile?.();
      });
    },
    kept: () => listDisplaced(ws).map(({ id, path }) => [path, project.read(`.git/adlc-pi/displaced/${id}`)]),
  };
}

describe.each([
  ['the watcher', true],
  ['git alone', false],
])('with %s', (_, watches) => {
  it('every version that the person saved is in the tree, in git or in recover', async () => {
    const file = fc.constantFrom('lib/greet.js', 'lib/new/a.js', 'NOTES.txt', 'my notes é.txt', '.env', OLD_RAIL);
    const gitCommand = fc.constantFrom(
      'git add -A',
      'git add -A && git commit -m Work',
      'git stash -u',
      'git stash apply',
      'git switch other',
      'git switch main',
    );
    const command = fc.oneof(
      fc
        .tuple(file, file)
        .chain(([a, b]) =>
          fc.constantFrom(
            `rm '${a}'`,
            `echo model > '${a}'`,
            `mv '${a}' '${b}'`,
            `mv '${a}' '${b}'; echo '${MARKED}' >> '${b}'`,
            `echo '${a}' | while read name; do echo program > "$name"; done`,
            `git checkout HEAD -- '${a}'`,
          ),
        ),
      fc.constantFrom('git reset --hard', 'git clean -fdx', 'rm -r lib', 'git switch -f other'),
      gitCommand,
    );
    const step = fc.oneof(
      { arbitrary: fc.record({ saves: file }), weight: 3 },
      { arbitrary: fc.record({ runs: gitCommand }), weight: 1 },
      { arbitrary: fc.record({ writes: file, text: fc.constantFrom('model\n', MARKED) }), weight: 1 },
      { arbitrary: fc.record({ sh: command, saves: fc.option(file, { nil: undefined, freq: 2 }) }), weight: 4 },
    );
    const property = fc.asyncProperty(fc.array(step, { minLength: 6, maxLength: 12 }), async (steps) => {
      const project = adopted({ files: { '.gitignore': '.env\n' } });
      project.git('switch', '-qc', 'other');
      project.write({ 'lib/greet.js': '// other\n' }).commit('Other').git('switch', '-q', 'main');
      const { run, write, sh, kept, end } = session(project, watches);
      const saved = new Set();
      const save = (path, version) => {
        // What the person overwrites is theirs to lose.
        for (const old of saved) if (project.read(path)?.includes(old)) saved.delete(old);
        project.write({ [path]: `${version}\n` });
        saved.add(version);
      };
      for (const [n, step] of steps.entries()) {
        const saves = step.saves && (() => save(step.saves, `saved-${n}-by-hand`));
        if (step.sh) await sh(step.sh, saves);
        else if (step.writes) await write(step.writes, step.text);
        else if (step.runs) run(step.runs);
        else saves();
      }
      await end();
      const inTree = run('grep -rh --exclude-dir=.git saved- .').stdout;
      const inGit = run('git grep -h saved- $(git rev-list --all --reflog); git grep -h --cached saved-').stdout;
      const everywhere = `${inTree}${inGit}${kept()}`;
      expect([...saved].filter((version) => !everywhere.includes(version))).toEqual([]);
    });
    await fc.assert(property, { numRuns: 15 });
  });

  it('keeps the person’s version once, and none that the model rewrites by name', async () => {
    const project = adopted().write({ 'lib/greet.js': 'mine\n', 'out/local.txt': 'ignored\n' });
    const { ws, write, sh, kept } = session(project, watches);
    for (let n = 0; n < 3; n++) {
      await write('lib/greet.js', `${n}\n`);
      await sh(`echo ${n} > lib/greet.js; echo ${n} > NOTES.txt; echo ${n} > out/local.txt`);
    }
    expect(kept()).toEqual([
      ['out/local.txt', 'ignored\n'],
      ['lib/greet.js', 'mine\n'],
    ]);
    recover(ws, { path: 'lib/greet.js' });
    expect(project.read('lib/greet.js')).toBe('mine\n');
  });

  it('a rename that adds a marker goes back to its old name, and the undone version names the marker', async () => {
    const project = adopted({ files: { 'lib/other.js': 'other\n' } });
    const before = project.read('lib/greet.js');
    const { ws, sh } = session(project, watches);
    await sh(`rm lib/other.js; mv lib/greet.js lib/hi.js; echo '${MARKED}' >> lib/hi.js`);
    expect(['greet', 'hi', 'other'].map((name) => project.read(`lib/${name}.js`))).toEqual([
      before,
      undefined,
      undefined,
    ]);
    expect(listDisplaced(ws)).toMatchObject([{ path: 'lib/hi.js', markers: ['@ts-ignore'] }]);
  });

  it('a file in a submodule that gains a marker is put back', async () => {
    const project = adopted();
    const { dir } = Project.create({ 'a.js': 'a\n', 'deep/b.js': 'b\n' });
    project.git('-c', 'protocol.file.allow=always', 'submodule', '--quiet', 'add', dir, 'lib/sub');
    const { write, sh } = session(project.commit('Add'), watches);
    await write('lib/sub/a.js', MARKED);
    await sh(`echo '${MARKED}' >> lib/sub/deep/b.js`);
    expect([project.read('lib/sub/a.js'), project.read('lib/sub/deep/b.js')]).toEqual(['a\n', 'b\n']);
  });

  it('remembers hidden code that the model wrote, and not what a program made', async () => {
    const project = adopted({ files: { 'build.sh': 'cp lib/greet.js out/built.js\n' } });
    const { ws, write, sh } = session(project, watches);
    for (const path of ['out/a.js', 'out/gone.js', 'out/a.txt', 'node_modules/x/a.js', 'lib/a.js'])
      expect((await write(path, '1\n')).changed).toEqual(path === 'lib/a.js' ? [path] : []);
    await sh('mkdir .omo; echo 1 > .omo/b.py; sh build.sh; rm out/gone.js');
    expect(hiddenCode(ws, 'T1')).toEqual(['.omo/b.py', 'out/a.js']);
  });

  it('remembers each ignored file that a call named, and whether it was there before', async () => {
    const project = adopted({ files: { 'build.sh': 'cp lib/greet.js out/built.js\n' } });
    project.write({ 'node_modules/x/index.js': 'old\n', 'out/old.json': '{}', 'out/same.json': '{}' });
    const { ws, write, sh } = session(project, watches);
    for (const path of ['out/data.json', 'node_modules/x/index.js', 'node_modules/.cache/a', 'out/__pycache__/a.pyc'])
      await write(path, '1\n');
    await write('out/data.json', '2\n');
    await write('out/same.json', '{}');
    await sh('rm out/old.json');
    await sh('echo 1 > out/old.json; echo 1 > node_modules/x/extra.js; sh build.sh');
    expect(ignoredWrites(ws, 'T1')).toEqual([
      { path: 'node_modules/x/extra.js', isNew: true },
      { path: 'node_modules/x/index.js', isNew: false },
      { path: 'out/data.json', isNew: true },
      { path: 'out/old.json', isNew: false },
    ]);
  });
});

it('a rail that cannot be put back is in recover once there is room', async () => {
  const project = adopted().write({ [OLD_RAIL]: 'mine\n' });
  const { ws, sh } = session(project, true);
  const store = project.path('.git/adlc-pi/displaced');
  await expect(sh(`echo wrecked > ${OLD_RAIL}`, () => fs.writeFileSync(store, ''))).rejects.toThrow(
    /could not be put back/,
  );
  fs.rmSync(store);
  await sh('true');
  recover(ws, { path: OLD_RAIL });
  expect(project.read(OLD_RAIL)).toBe('mine\n');
});
