import { globSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, it } from 'vitest';
import { isOlder, OLDEST_NODE, packagePath } from '../../src/base/package.ts';

const sources = globSync('{machines,src,extension,ui}/**/*.ts', { cwd: packagePath() }).map((path) => ({
  path,
  text: readFileSync(packagePath(path), 'utf8'),
}));

const LIBRARIES = [
  'node:',
  'xstate',
  'minimatch',
  'ignore',
  'diff',
  'unbash',
  'valibot',
  'tap-parser',
  '@rgrove/parse-xml',
  'string-width',
  'smol-toml',
];
const MAY_IMPORT = {
  machines: ['machines/', 'xstate'],
  src: ['machines/', 'src/', ...LIBRARIES],
  extension: ['machines/', 'src/', 'extension/', 'node:', '@earendil-works/', 'typebox'],
  ui: ['machines/', 'src/', 'ui/', 'node:', 'xstate', 'ink', 'react'],
};

const importsOf = ({ path, text }) =>
  [...text.matchAll(/(?:from |import\()'([^']+)'/g)].map(([, target]) =>
    target.startsWith('.') ? join(dirname(path), target) : target,
  );

it('imports go one way: extension and ui, then src, then machines', () => {
  expect(sources.length).toBeGreaterThan(100);
  const wrong = sources.flatMap((source) =>
    importsOf(source)
      .filter((target) => !MAY_IMPORT[source.path.split('/')[0]].some((allowed) => target.startsWith(allowed)))
      .map((target) => `${source.path} → ${target}`),
  );
  expect(wrong).toEqual([]);
});

it('only the adapter in guard/shell knows the bash parser', () => {
  expect(
    sources
      .filter((source) => importsOf(source).includes('unbash'))
      .map(({ path }) => path)
      .sort(),
  ).toEqual(['src/guard/shell/script.ts', 'src/guard/shell/words.ts']);
});

it('nothing outside the machines branches on a phase’s name', () => {
  expect(
    sources
      .filter(({ path, text }) => !path.startsWith('machines/') && /[=!]== 'P\d'|case 'P\d'/.test(text))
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
