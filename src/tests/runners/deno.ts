// `deno test`, from what it prints. `deno task` starts it by its own path, where no flag for JUnit could be added.
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { printable } from '../../repo/index.ts';
import { fileFinder, linesOf, shimmedRunner, shorten, toMessage } from './reports.ts';
import { causeOf, type LoadFailure, type Runner, type TestResult } from './runner.ts';

/** With --parallel each line names its file, and its steps are joined by " ... ". Otherwise they are indented. */
const RESULT = /^(?:(\.\S*) => )?( *)(.*) \.\.\.(?: (ok|FAILED|ignored|cancelled|INCOMPLETE)\b.*)?$/;
const ERROR = /^(?:(.*) => (\S+):\d+:\d+|(\S+) \(uncaught error\))$/;
/** A module that is missing, does not parse or has a wrong type stops the run before its first test. */
const UNLOADED = /^((?:TS\d+ \[ERROR\]|error): .*)(?:\n.*){0,4}?\n? +at (file:.*?):\d+:\d+$/gm;
const STATUS: Readonly<Record<string, TestResult['status']>> = { ok: 'passed', ignored: 'skipped' };

export const deno: Runner = shimmedRunner(
  'deno',
  '"test "*|"task "*',
  async ({ launch, stdout, stderr, code }, root) => {
    const find = fileFinder(root);
    // An example in a doc comment is a file of its own, named after its lines.
    const steady = (text: string): string => text.replace(/[$#]\d+-\d+\.[jt]sx?$/, '');
    const fileNamed = (path: string): string | undefined => find(resolve(launch.cwd, steady(path)));
    const [results, titles, errors]: [TestResult[], string[], Map<string, string>] = [[], [], new Map()];
    let [isRunning, isOutput, hasBegun, passes] = [false, false, false, 0];
    let file: string | undefined;
    let blamed: string | undefined;
    for await (const raw of linesOf(stdout)) {
      const line = printable(raw);
      if (/^-+ (.*output|.*output end) -+$/.test(line)) isOutput = !line.includes(' end ');
      const running = /^running \d+ tests? from (.*)/.exec(line)?.[1];
      const [, path, indent = '', title, word] = (!isOutput && !blamed && RESULT.exec(line)) || [];
      const [, failed, place, uncaught] = ERROR.exec(line) ?? [];
      const total = /^(?:ok|FAILED) \| (\d+) passed/.exec(line)?.[1];
      if (running ?? path) [file, isRunning, hasBegun] = [fileNamed(running ?? path ?? ''), true, true];
      if (total) [isRunning, hasBegun, passes, blamed] = [false, true, passes + Number(total), undefined];
      else if (title !== undefined && isRunning) {
        titles.splice(indent.length / 2, titles.length, steady(title).replaceAll(' ... ', ' > '));
        if (word) results.push({ file, name: titles.join(' > '), status: STATUS[word] ?? 'failed' });
      } else if (!isOutput && (failed ?? uncaught)) {
        blamed = uncaught
          ? `\0${fileNamed(uncaught)}`
          : `${failed?.replaceAll(' ... ', ' > ')}\0${fileNamed(place ?? '')}`;
      } else if (blamed) errors.set(blamed, shorten(`${errors.get(blamed) ?? ''}${line}\n`));
    }
    const messageOf = (key: string): string =>
      toMessage(errors.get(key)?.replace(/^error: (\(in promise\) )?|^ FAILURES $/gm, '') ?? '');
    const tests = results.map((test) =>
      test.status === 'failed' ? { ...test, message: messageOf(`${test.name}\0${test.file}`) } : test,
    );
    const unloaded = [...errors.keys()]
      .filter((key) => key.startsWith('\0'))
      .map((key) => [key.slice(1), messageOf(key)]);
    if (!hasBegun && code !== 0) {
      const text = printable((await Array.fromAsync(linesOf(stderr))).join('\n'));
      for (const [, words = '', url = ''] of text.matchAll(UNLOADED))
        unloaded.push([find(fileURLToPath(url)) ?? '', words.replace(' [ERROR]', '')]);
    }
    const loadFailures = unloaded.flatMap(([path, message = '']): LoadFailure[] =>
      path ? [{ file: path, cause: causeOf(message), message, blocks: [path] }] : [],
    );
    // Another reporter counts tests that it does not name.
    if (passes > tests.length || (!hasBegun && loadFailures.length === 0)) return undefined;
    return {
      tests,
      loadFailures,
      faults: isRunning ? [{ kind: 'cut short', report: "deno's output" }] : [],
      launches: [launch],
    };
  },
);
