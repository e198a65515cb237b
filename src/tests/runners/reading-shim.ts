// Records a tool that takes no test options from the environment, through a wrapper of the same name on PATH.
import { execFile } from 'node:child_process';
import { delimiter, join } from 'node:path';
import { isInstalled } from '../../repo/base-programs.ts';
import { listNames, readText, stat, writeAtomic } from '../../repo/files.ts';
import { packagePath } from '../../repo/package.ts';
import { shellQuote } from '../../repo/text.ts';
import { joinReadings, testMarks } from './reports.ts';
import type { Launch, Reading, RunContext, Runner } from './runner.ts';

/** One start of the tool, as hooks/record.mjs saved it. */
export interface Recording {
  readonly launch: Launch;
  /** The files with its output. */
  readonly stdout: string;
  readonly stderr: string;
  /** Undefined where it was stopped before it ended. */
  readonly code?: number;
}

type Reader = (recording: Recording, root: string) => Promise<Reading | undefined>;

function script(tool: string, testCall: string, bin: string, reports: string, marks: readonly string[]): string {
  const record = [process.execPath, packagePath('src', 'tests', 'runners', 'hooks', 'record.mjs'), reports, tool];
  return `#!/bin/sh
bin=${shellQuote(bin)}
PATH=":$PATH:"
while :; do case $PATH in *":$bin:"*) PATH="\${PATH%%":$bin:"*}:\${PATH#*":$bin:"}" ;; *) break ;; esac; done
PATH=\${PATH#:}
PATH=\${PATH%:}
[ -z "${marks.map((name) => `$${name}`).join('')}" ] && case "$* " in ${testCall}) exec ${record.map(shellQuote).join(' ')} "$@" ;; esac
exec ${tool} "$@"
`;
}

/** Puts the wrapper first on PATH, but only if the tool is installed, so that `command -v` still tells the truth. */
export function installShim(
  tool: string,
  { root, folder, env }: RunContext,
  text: (bin: string) => string,
): NodeJS.ProcessEnv {
  if (process.platform === 'win32' || !isInstalled(tool, root, env.PATH)) return {};
  const bin = join(folder, 'bin');
  writeAtomic(join(bin, tool), text(bin), { mode: 0o755, durable: false });
  return { PATH: `${bin}${delimiter}${env.PATH}` };
}

/** `testCall` is a shell `case` pattern for the arguments, each followed by a space, of a call that runs tests. */
export const shimmedRunner = (tool: 'go' | 'cargo', testCall: string, read: Reader): Runner => ({
  name: tool,
  listen: (context) => ({
    env: installShim(tool, context, (bin) => script(tool, testCall, bin, context.folder, testMarks(context.env))),
    async read() {
      const readings: (Reading | undefined)[] = [];
      for (const name of listNames(context.folder)) {
        const path = (file: string): string => join(context.folder, name, file);
        if (!stat(path('stderr'))) continue;
        const code = readText(path('code'));
        const launch: Launch = JSON.parse(readText(path('launch')) ?? '');
        const recording = { launch, stdout: path('stdout'), stderr: path('stderr'), code: code ? +code : undefined };
        readings.push(await read(recording, context.root));
      }
      return joinReadings(readings);
    },
  }),
});

/** Runs a program in the launch's folder and environment, and returns its output even if it fails. */
export function ask({ cwd, env }: Launch, program: string, args: readonly string[]): Promise<string> {
  const options = { cwd, env: { ...env, ADLC_PI_IN_TEST: '1' }, maxBuffer: 2 ** 28, timeout: 60_000 };
  return new Promise((resolve) => execFile(program, args, options, (_error, stdout) => resolve(stdout)));
}
