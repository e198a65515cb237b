import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { junit } from '../../src/tests/runners/junit.ts';
import { parseJunit } from '../../src/tests/runners/junit-xml.ts';
import { lacks, Project, PYTEST, testFile } from '../support.ts';
import { readWith, summary } from './read-with.ts';

const suite = (...cases) => `<?xml version="1.0"?>\n<testsuite name="all">\n${cases.join('\n')}\n</testsuite>\n`;
const testcase = (classname, name, inside = '') =>
  `<testcase classname="${classname}" name="${name}">${inside}</testcase>`;
const ONE = suite(testcase('cart', 'adds'));

describe('parseJunit', () => {
  it('reads each result, and is not misled by quoted XML, colours or surefire’s other attempts', () => {
    const { cases } = parseJunit(
      `\uFEFF${suite(
        '<!-- <testcase name="comment"/> -->',
        testcase('a', 'x &gt; 1', '<system-out><![CDATA[</testcase><testcase name="quoted"><failure/>]]></system-out>'),
        testcase(
          'a',
          'b > c',
          '<failure message="\u001B[31mred&#x1B;[0m">at a.js</failure><rerunFailure message="again"/>',
        ),
        testcase('a', 'flaky', '<flakyFailure message="once"/>'),
        testcase('a', 'later', '<skipped message="not yet"/>'),
        testcase('a', 'torn down', '<skipped/><error>boom</error>'),
        '<testcase name="off" status="notrun"/>',
      )}`,
    );
    expect(cases.map(({ name, status, message }) => [name, status, message])).toEqual([
      ['x > 1', 'passed', undefined],
      ['b > c', 'failed', 'red\nat a.js'],
      ['flaky', 'passed', undefined],
      ['later', 'skipped', 'not yet'],
      ['torn down', 'failed', 'boom'],
      ['off', 'skipped', undefined],
    ]);
  });

  it('keeps every case of a large suite, in order', () => {
    const names = Array.from({ length: 1201 }, (_, index) => `t${index}`);
    expect(parseJunit(suite(...names.map((name) => testcase('a', name)))).cases.map(({ name }) => name)).toEqual(names);
  });

  it('a report that ends early is cut short, wherever it ends', () => {
    const xml = suite(testcase('a', 'b', '<failure><![CDATA[x]]></failure>'), '<testcase name="c"/>').trim();
    for (let end = 0; end < xml.length; end++)
      expect(parseJunit(xml.slice(0, end)), xml.slice(0, end)).toEqual({ cases: [], fault: { kind: 'cut short' } });
  });

  it('gives cases or a fault for any text', () => {
    const pieces = [
      '<testsuite>',
      '</testsuite>',
      '<testcase',
      '</testcase>',
      ' name="&#x110000;"',
      '>',
      '/>',
      '<![CDATA[',
      '"',
      '<batch/>',
    ];
    const text = fc.array(fc.constantFrom(...pieces), { maxLength: 30 }).map((parts) => parts.join(''));
    fc.assert(
      fc.property(fc.oneof(text, fc.string({ unit: 'binary' })), (inside) => {
        const { cases, fault } = parseJunit(`<testsuite><testcase name="a"/>${inside}</testsuite>`);
        expect(cases[0]?.name).toBe(fault ? undefined : 'a');
      }),
      { numRuns: 1000 },
    );
  });
});

describe('the setting `report`', () => {
  it.each([
    ['rm report.out', 'missing'],
    ['true', 'stale'],
    ['head -c 70 whole > report.out', 'cut short'],
    ['sed s/name=/name/ whole > report.out', 'malformed'],
    ['echo "<html/>" > report.out', 'malformed'],
  ])('after `%s` the report is %s', async (command, kind) => {
    const { dir } = Project.create({ whole: ONE, 'report.out': ONE });
    expect(await readWith(junit, dir, command, 'report.out')).toMatchObject({
      tests: [],
      faults: [{ kind, report: 'report.out' }],
    });
  });

  it('is read when the run writes the same results again, in UTF-16 too', async () => {
    const bytes = Buffer.from(`\uFEFF${ONE}`, 'utf16le');
    const { dir } = Project.create({ whole: bytes, 'report.out': bytes });
    expect(summary(await readWith(junit, dir, 'cp whole report.out', 'report.out'))).toEqual([
      '?: cart > adds: passed',
    ]);
  });
});

describe('with no setting', () => {
  it('finds what this run wrote in each module, and maps classes to files', async () => {
    const { dir } = Project.create({
      'api/src/test/java/shop/CartTest.java': '',
      'web/src/test/java/shop/CartTest.java': '',
      'web/src/test/kotlin/Specs.kt': 'class PriceSpec {}',
      'api/target/surefire-reports/TEST-shop.Gone.xml': suite(testcase('shop.Gone', 'old')),
      'web/build/test-results/test/.keep': '',
      'api/target/test-classes/.keep': '',
      one: suite(testcase('shop.CartTest$Empty', 'free')),
      two: suite(testcase('shop.CartTest', 'adds'), testcase('shop.PriceSpec', 'rounds')),
    });
    const command = `cp one api/target/surefire-reports/TEST-a.xml; cp two web/build/test-results/test/TEST-b.xml
      cp one api/target/test-classes/fixture.xml; echo '<coverage/>' > coverage.xml`;
    const reading = await readWith(junit, dir, command);
    expect(summary(reading)).toEqual([
      'api/src/test/java/shop/CartTest.java: shop.CartTest$Empty > free: passed',
      'web/src/test/java/shop/CartTest.java: shop.CartTest > adds: passed',
      'web/src/test/kotlin/Specs.kt: shop.PriceSpec > rounds: passed',
    ]);
    expect(reading.faults).toEqual([]);
    expect(await readWith(junit, dir, 'true')).toBeUndefined();
  });

  it.each([
    [`<?xml version="1.0"?><!-- ${'a <licence> '.repeat(1000)}--><testsuite><testcase name="a"/></testsuite>`, 1, []],
    ['<testsuites/>', 0, []],
    ['', 0, [{ kind: 'cut short', report: 'junit.xml' }]],
  ])('takes a file with a long comment, with no test or with nothing for a report: %#', async (text, count, faults) => {
    const { dir } = Project.create({ text });
    const reading = await readWith(junit, dir, 'cp text junit.xml; touch sitemap.xml');
    expect([reading.tests.length, reading.faults]).toEqual([count, faults]);
  });

  it('changes an old report of Gradle’s, so that its task is no longer up to date', async () => {
    const path = 'build/test-results/test/TEST-a.xml';
    const project = Project.create({ [path]: ONE });
    await readWith(junit, project.dir, 'true');
    expect(project.read(path)).toBe(`${ONE}\n`);
  });

  it.each([
    ['[ERROR] $PWD/src/test/java/ATest.java:[5,20] cannot find symbol', 'missing'],
    ["$PWD/src/test/java/ATest.java:5: error: ';' expected", 'syntax'],
    [':compileTestJava$PWD/src/test/java/ATest.java:2: error: cannot find symbol', 'missing'],
  ])('reads the compile error %s', async (line, cause) => {
    const files = ['src/test/java/ATest.java', 'src/test/java/BTest.java'];
    const { dir } = Project.create({ [files[0]]: '', [files[1]]: '', 'other/src/test/java/CTest.java': '' });
    expect(await readWith(junit, dir, `echo "${line}"; exit 1`, 'report.xml')).toMatchObject({
      loadFailures: [{ file: files[0], cause, blocks: files }],
      faults: [],
    });
  });

  it('reads the nested suites of node:test', async () => {
    const { dir } = Project.create({
      'a.test.mjs': testFile(
        "import { describe } from 'node:test';",
        "describe('cart', () => test('adds', () => {}));",
      ),
    });
    const reading = await readWith(junit, dir, 'node --test --test-reporter=junit > out.xml');
    expect(reading.tests).toMatchObject([{ name: 'cart > adds', status: 'passed' }]);
  });

  it.skipIf(lacks('pytest'))('maps pytest’s modules to files, from a package’s folder too', async () => {
    const { dir } = Project.create({
      'py/tests/test_a.py': 'class TestCart:\n    def test_adds(self): assert 1 == 2\n',
      'py/tests/test_b.py': 'import absent\n',
    });
    const reading = await readWith(junit, dir, `cd py; ${PYTEST} --continue-on-collection-errors --junitxml=out/r.xml`);
    expect(summary(reading)).toEqual(['py/tests/test_a.py: tests.test_a.TestCart > test_adds: failed']);
    expect(reading.loadFailures).toMatchObject([{ file: 'py/tests/test_b.py', cause: 'missing' }]);
  });
});
