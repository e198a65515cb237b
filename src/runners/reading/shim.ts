// Listens to a tool whose `test` takes no options from the environment, through a script of the same name on PATH.
import { execFile } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { listNames, readText, stat } from '../../base/files.ts';
import { packagePath } from '../../base/package.ts';
import { isInstalled } from '../../base/programs.ts';
import { shellQuote } from '../../base/text.ts';
import { joinReadings, testMarks } from './reports.ts';
import type { Launch, Listener, Reading, RunContext } from '../runner.ts';

/** One start of the tool, as hooks/record.mjs saved it. */
export interface Recording {
  readonly launch: Launch;
  /** The files that hold what it printed. */
  readonly stdout: string;
  readonly stderr: string;
  /** Undefined where it was stopped before it ended. */
  readonly code?: number;
}

export interface Shim {
  readonly tool: 'go' | 'cargo';
  /** A shell `case` pattern for the arguments, each followed by a space, of a call that runs tests. */
  readonly testCall: string;
  read(recording: Recording, root: string): Promise<Reading | undefined>;
}

function script({ tool, testCall }: Shim, bin: string, reports: string, marks: readonly string[]): string {
  const record = [process.execPath, packagePath('src', 'runners', 'hooks', 'record.mjs'), reports, tool];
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

export function listenThroughShim(shim: Shim, { root, folder, env }: RunContext): Listener {
  // A script that asks whether the tool is installed must get the true answer.
  if (process.platform === 'win32' || !isInstalled(shim.tool, folder, env.PATH)) return { read: () => undefined };
  const [bin, reports] = [join(folder, 'bin'), join(folder, 'reports')];
  for (const path of [bin, reports]) mkdirSync(path);
  writeFileSync(join(bin, shim.tool), script(shim, bin, reports, testMarks(env)), { mode: 0o755 });
  return {
    env: { PATH: `${bin}${delimiter}${env.PATH}` },
    async read() {
      const readings: (Reading | undefined)[] = [];
      for (const name of listNames(reports)) {
        const path = (file: string): string => join(reports, name, file);
        if (!stat(path('stderr'))) continue;
        const code = readText(path('code'));
        const launch: Launch = JSON.parse(readText(path('launch')) ?? '');
        const recording = { launch, stdout: path('stdout'), stderr: path('stderr'), code: code ? +code : undefined };
        readings.push(await shim.read(recording, root));
      }
      return joinReadings(readings);
    },
  };
}

/** What a program prints when it is started as the launch was. One that fails gives what it printed until then. */
export function ask({ cwd, env }: Launch, program: string, args: readonly string[]): Promise<string> {
  const options = { cwd, env: { ...env, ADLC_PI_IN_TEST: '1' }, maxBuffer: 2 ** 28, timeout: 60_000 };
  return new Promise((resolve) => execFile(program, args, options, (_error, stdout) => resolve(stdout)));
}
