import { spawn } from 'node:child_process';
import { type ProcessTree, watchProcessTree } from './base-process-tree.ts';
import { MIB } from './files.ts';

const MAX_OUTPUT_BYTES = 32 * MIB;
/** How long a finished command's background jobs may hold its output open. */
const DRAIN_MS = 250;

export interface CommandResult {
  readonly command: string;
  readonly ending: 'exited' | 'timed out' | 'aborted' | 'killed';
  readonly code: number | null;
  /** Both streams, in order of arrival. Past the limit only the end is kept. */
  readonly output: string;
  readonly truncated: boolean;
}

export interface CommandOptions {
  readonly cwd: string;
  readonly timeoutSeconds: number;
  readonly env?: NodeJS.ProcessEnv;
  readonly signal?: AbortSignal;
  readonly onOutput?: (text: string) => void;
  /** Gets all of standard output, however large. */
  readonly onStdout?: (text: string) => void;
}

/** Runs a shell command with `CI=1` and no input. Every process that it starts ends with it. */
export async function runCommand(command: string, options: CommandOptions): Promise<CommandResult> {
  if (options.signal?.aborted) return { command, ending: 'aborted', code: null, output: '', truncated: false };
  const tree = watchProcessTree();
  try {
    return await runIn(tree, command, options);
  } finally {
    await tree.end();
  }
}

function runIn(tree: ProcessTree, command: string, options: CommandOptions): Promise<CommandResult> {
  const { cwd, signal } = options;
  const child = spawn(command, {
    cwd,
    env: {
      ...process.env,
      ...options.env,
      ...tree.env,
      CI: '1',
      ADLC_MANIFEST_KEY: undefined,
      NODE_TEST_CONTEXT: undefined,
    },
    shell: true,
    detached: process.platform !== 'win32',
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  tree.adopt(child.pid);
  const chunks: string[] = [];
  let size = 0;
  let truncated = false;
  let stopped: CommandResult['ending'] | undefined;
  const stop = (ending: CommandResult['ending']) => (): void => {
    stopped = ending;
    void tree.end();
  };
  const onAbort = stop('aborted');
  const timer = setTimeout(stop('timed out'), options.timeoutSeconds * 1000);
  signal?.addEventListener('abort', onAbort);
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding('utf8').on('data', (text: string) => {
      chunks.push(text);
      for (size += text.length; size > MAX_OUTPUT_BYTES; truncated = true) size -= chunks.shift()?.length ?? size;
      options.onOutput?.(text);
      if (stream === child.stdout) options.onStdout?.(text);
    });
  }
  return new Promise((resolve, reject) => {
    const release = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', onAbort);
    };
    child.on('error', (error) => {
      release();
      reject(error);
    });
    child.on('exit', () => {
      release();
      const cut = setTimeout(() => {
        child.stdout.destroy();
        child.stderr.destroy();
      }, DRAIN_MS);
      child.on('close', (code) => {
        clearTimeout(cut);
        // A shell reports a child that a signal ended as 128 plus the signal's number.
        const signalled = code === null || [129, 130, 131, 134, 137, 139, 143].includes(code);
        const ending = stopped ?? (signalled ? 'killed' : 'exited');
        resolve({ command, ending, code, output: chunks.join(''), truncated });
      });
    });
  });
}

export const succeeded = (result: CommandResult): boolean => result.ending === 'exited' && result.code === 0;

/** The command ran to its end and failed. A time-out, a signal or a missing program does not count. */
export const failedCleanly = (result: CommandResult): boolean =>
  result.ending === 'exited' && ![0, 126, 127].includes(result.code ?? 0);

export function describeEnding({ command, ending, code }: CommandResult): string {
  if (ending !== 'exited') return `\`${command}\` ${ending === 'timed out' ? ending : `was ${ending}`}`;
  return `\`${command}\` ${code === 126 || code === 127 ? `could not be run (exit ${code})` : `exited ${code}`}`;
}
