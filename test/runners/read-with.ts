import { scratchFolder } from '../../scripts/harness/project.ts';
import { runCommand } from '../../src/repo/processes.ts';

/** What one runner alone reads from a command. */
export async function readWith(runner, root, command, report) {
  const listener = await runner.listen({ root, folder: scratchFolder(), env: process.env, report });
  return listener.read(await runCommand(command, { cwd: root, timeoutSeconds: 100, onStdout: listener.onStdout }));
}

export const summary = ({ tests }) => tests.map(({ file, name, status }) => `${file ?? '?'}: ${name}: ${status}`);
