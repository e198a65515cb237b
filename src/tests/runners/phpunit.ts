// PHPUnit takes no options from the environment, so an added ini file has PHP run a hook first, which asks for JUnit.
import { writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { isInstalled, listNames, printable } from '../../repo/index.ts';
import { converterFor, readReport } from './junit.ts';
import { copyHook, fileFinder, testMarks, toMessage } from './reports.ts';
import { causeOf, type LoadFailure, type Reading, type Runner } from './runner.ts';

/** PHP's own words, or PHPUnit's from version 10. */
const FATAL =
  /(?:Fatal|Parse) error: +(.*?) in (\S.*?\.php)(?::| on line )\d+|^Message: +(.*)\nLocation: (.*\.php):\d+/m;

function loadFailuresIn(root: string, output: string): LoadFailure[] {
  const [, words, path, newWords, newPath] = FATAL.exec(printable(output)) ?? [];
  const [message, file] = [toMessage(words ?? newWords ?? ''), fileFinder(root)(path ?? newPath ?? '')];
  const cause = /Parse error: |^Message: +(Unmatched|Unclosed) '/m.test(output) ? 'syntax' : causeOf(message);
  return message ? [{ file, cause, message, blocks: file?.endsWith('Test.php') ? [file] : [] }] : [];
}

export const phpunit: Runner = {
  name: 'PHPUnit',
  listen({ root, folder, env, report }) {
    // Our report would replace the one that the settings ask for.
    if (report || !isInstalled('php', root, env.PATH)) return { read: () => undefined };
    writeFileSync(join(folder, 'marks'), testMarks(env).join(' '));
    writeFileSync(join(folder, 'hook.ini'), `auto_prepend_file='${copyHook('phpunit.php', folder)}'\n`);
    const { PHP_INI_SCAN_DIR: own } = env;
    return {
      // An empty entry stands for PHP's own folder, but an empty variable turns that off.
      env: { PHP_INI_SCAN_DIR: own === '' ? folder : `${own ?? ''}${delimiter}${folder}` },
      read({ output }): Reading | undefined {
        const convert = converterFor(root, '', () => undefined);
        const reports = listNames(folder)
          .filter((name) => name.endsWith('.xml'))
          .map((name) => readReport(join(folder, name), undefined, convert));
        if (reports.length === 0) return undefined;
        const faults = reports.flatMap(({ fault }) => (fault ? { ...fault, report: "PHPUnit's report" } : []));
        const loadFailures = faults.length > 0 ? loadFailuresIn(root, output) : [];
        // A message begins with the test's name.
        const tests = reports.flatMap(({ cases }) =>
          cases.map((test) => ({ ...test, message: test.message?.replace(/^\S+::.*\n/, '') })),
        );
        return { tests, loadFailures, faults: loadFailures.length > 0 ? [] : faults, launches: [] };
      },
    };
  },
};
