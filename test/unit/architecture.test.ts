import { globSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { isOlder, OLDEST_NODE, packagePath } from '../../src/repo/package.ts';

const sources = globSync('{machines,src,extension,ui}/**/*.ts', { cwd: packagePath() }).map((path) => ({
  path,
  text: readFileSync(packagePath(path), 'utf8'),
}));

const manifest = JSON.parse(readFileSync(packagePath('package.json'), 'utf8'));
const dependencies = Object.keys(manifest.dependencies);
const VIEWER_LIBRARIES = ['ink', 'react'];
const ENGINE_LIBRARIES = dependencies.filter((name) => !VIEWER_LIBRARIES.includes(name));
const LIBRARIES = {
  machines: ['xstate'],
  // The last holds only types.
  src: ['node', ...ENGINE_LIBRARIES, '@octokit/openapi-types'],
  extension: ['node', ...Object.keys(manifest.peerDependencies)],
  ui: ['node', ...dependencies],
};

/** A folder imports only from those before it. */
const FOLDERS = [
  'machines',
  ...'repo ticket tests review guard proof flow'.split(' ').map((name) => `src/${name}`),
  'ui',
  'extension',
];

/** pi loads these as it starts, so they take the one small file that they need, and not all that the door leads to. */
const AT_START = {
  files: ['extension/index.ts', 'extension/process-state.ts', 'extension/driver.ts'],
  mayImport: 'src/repo/package.ts',
};

const folderOf = (path) => /^(src\/)?[^/]+/.exec(path)[0];
const libraryOf = (target) => /^(@[^/]+\/)?[^/:]+/.exec(target)[0];

/** Type imports, lazy imports and re-exports count too. */
const importsOf = ({ text }) =>
  Array.from(
    text.matchAll(/(?:^(?:import|export|\})[^'\n]*\bfrom |^import |\bimport\(\s*)'([^']+)'/gm),
    ([, target]) => target,
  );

const filesImportedBy = (source) =>
  importsOf(source)
    .filter((target) => target.startsWith('.'))
    .map((target) => join(dirname(source.path), target));

const unknownFolders = (files) => [
  ...new Set(files.map(({ path }) => folderOf(path)).filter((folder) => !FOLDERS.includes(folder))),
];

function goesBackwards(from, to) {
  const target = FOLDERS.indexOf(folderOf(to));
  return target === -1 || target > FOLDERS.indexOf(folderOf(from));
}

const backwardImports = (files) =>
  files.flatMap((source) =>
    filesImportedBy(source)
      .filter((target) => goesBackwards(source.path, target))
      .map((target) => `${source.path} → ${target}`),
  );

const importsPastDoors = (files) =>
  files.flatMap((source) =>
    filesImportedBy(source)
      .filter((target) => target.startsWith('src/') && folderOf(target) !== folderOf(source.path))
      .filter((target) => target !== `${folderOf(target)}/index.ts`)
      .filter((target) => !(AT_START.files.includes(source.path) && target === AT_START.mayImport))
      .map((target) => `${source.path} → ${target}`),
  );

const foreignLibraries = (files) =>
  files.flatMap((source) =>
    importsOf(source)
      .filter((target) => !target.startsWith('.') && !LIBRARIES[source.path.split('/')[0]].includes(libraryOf(target)))
      .map((target) => `${source.path} → ${target}`),
  );

function circles(files) {
  const imports = new Map(files.map((source) => [source.path, filesImportedBy(source)]));
  const finished = new Set();
  const visit = (path, trail) => {
    if (trail.includes(path)) return [[...trail.slice(trail.indexOf(path)), path].join(' → ')];
    if (finished.has(path)) return [];
    const found = (imports.get(path) ?? []).flatMap((target) => visit(target, [...trail, path]));
    finished.add(path);
    return found;
  };
  return files.flatMap(({ path }) => visit(path, []));
}

describe('the source', () => {
  it('has its imports read', () => expect(sources.flatMap(filesImportedBy).length).toBeGreaterThan(500));
  it('has no folder without a place in the order', () => expect(unknownFolders(sources)).toEqual([]));
  it('imports only from earlier folders', () => expect(backwardImports(sources)).toEqual([]));
  it('enters another folder only by its front door', () => expect(importsPastDoors(sources)).toEqual([]));
  it.each(FOLDERS.filter((folder) => folder.startsWith('src/')))('says at the door what %s is for', (folder) => {
    expect(sources.find(({ path }) => path === `${folder}/index.ts`).text).toMatch(/^\/\/ \w/);
  });
  it('gives each exported type a name of its own', () => {
    const names = sources.flatMap(({ text }) => text.match(/(?<=^export (?:interface|type|class) )\w+/gm) ?? []);
    expect(names.filter((name, index) => names.indexOf(name) !== index)).toEqual([]);
  });
  it('imports only the libraries that package.json names', () => expect(foreignLibraries(sources)).toEqual([]));
  it('has no files that form a circle', () => expect(circles(sources)).toEqual([]));
});

describe('the checks find', () => {
  const file = (path, text = '') => ({ path, text });

  it('a new folder, and a file in no folder', () => {
    expect(unknownFolders(['src/misc/a.ts', 'src/a.ts', 'src/repo/deep/a.ts'].map((path) => file(path)))).toEqual([
      'src/misc',
      'src/a.ts',
    ]);
  });

  it.each([
    ['src/repo/a.ts', '../ticket/index.ts'],
    ['machines/a.ts', '../src/repo/index.ts'],
    ['ui/a.ts', '../extension/b.ts'],
    ['ui/a.ts', '../scripts/b.ts'],
  ])('that %s imports %s', (path, target) => {
    expect(backwardImports([file(path, `import { b } from '${target}';`)])).toHaveLength(1);
  });

  it('an import past a door', () => {
    const imports = (target) => [file('src/flow/a.ts', `import { b } from '${target}';`)];
    expect(
      ['../repo/git.ts', '../repo/index.ts', './gates/b.ts'].flatMap((target) => importsPastDoors(imports(target))),
    ).toEqual(['src/flow/a.ts → src/repo/git.ts']);
  });

  it.each([
    ['src/repo/a.ts', 'vitest'],
    ['src/repo/a.ts', 'ink'],
    ['src/repo/a.ts', 'diff-match-patch'],
    ['machines/a.ts', 'node:fs'],
  ])('that %s uses %s', (path, library) => {
    expect(foreignLibraries([file(path, `import { b } from '${library}';`)])).toEqual([`${path} → ${library}`]);
  });

  it.each([
    "import {\n  a,\n} from './a.ts';",
    "import type { A } from './a.ts';",
    "export * from './a.ts';",
    "import './a.ts';",
    "const load = () => import('./a.ts');",
  ])('a circle through %j', (text) => {
    const others = [file('ui/a.ts', "import { b } from './b.ts';"), file('ui/b.ts', "import { c } from './c.ts';")];
    expect(circles([...others, file('ui/c.ts', text)])).toEqual(['ui/a.ts → ui/b.ts → ui/c.ts → ui/a.ts']);
  });
});

it('only the readers of the model’s commands and of the project’s scripts know the bash parser', () => {
  expect(
    sources
      .filter((source) => importsOf(source).includes('unbash'))
      .map(({ path }) => path)
      .sort(),
  ).toEqual(['src/guard/shell/script.ts', 'src/guard/shell/words.ts', 'src/tests/project/scripts.ts']);
});

const BRANCHES_ON_PHASE = /([=!]==| [<>]=?|case) 'P\d'|'P\d' ([=!]==|[<>]=?) /;

it.each(["to === 'P4'", "to <= 'P4'", "to > 'P4'", "'P4' < to", "case 'P4':"])(
  '%s branches on a phase’s name',
  (text) => expect(text).toMatch(BRANCHES_ON_PHASE),
);

it('nothing outside the machines branches on a phase’s name', () => {
  expect(
    sources
      .filter(({ path, text }) => !path.startsWith('machines/') && BRANCHES_ON_PHASE.test(text))
      .map(({ path }) => path),
  ).toEqual([]);
});

it('the machines read no clock and no chance', () => {
  expect(
    sources.filter(({ path, text }) => path.startsWith('machines/') && /\bDate\b|Math\.random|process\./.test(text)),
  ).toEqual([]);
});

it('the tests run on a Node that the package supports', () => {
  expect(isOlder(process.version, OLDEST_NODE)).toBe(false);
  expect([isOlder('1.9.3', '1.10.0'), isOlder('v22.2.0', '22.19.0')]).toEqual([true, true]);
});
