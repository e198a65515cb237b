// What a criterion's `Check:` command proves, once it has passed.

import {
  type CommandResult,
  childOf,
  nameOf,
  readFromDisk,
  readFromTree,
  succeeded,
  type Workspace,
} from '../repo/index.ts';
import type { TreeChange } from '../ticket/index.ts';
import { MAX_SOURCE_BYTES } from './inline-tests.ts';
import type { CheckProof } from './marks.ts';
import { Folder } from './project/project.ts';
import {
  folderAt,
  launched,
  type ProjectScript,
  packageScripts,
  ScriptReader,
  statementsOf,
} from './project/scripts.ts';
import type { TestRun } from './run-tests.ts';
import { isRealTest } from './ties.ts';
import { type Written, writtenPaths } from './written-rails.ts';

const NO_TEST = /no tests? (to run|found|ran|executed)|\b(ran|running) 0 tests|\b0 (examples|passing|runs)\b/i;
const INTERPRETER = /^(node|tsx|ts-node|deno|bun|(ba|z|da)?sh|python[\d.]*|ruby|perl|php|go)$/;
const SCRIPT = /\.([cm]?[jt]sx?|sh|py|rb|pl|php|go)$/;
/** With these, an interpreter reads the file and does not run it. */
const ONLY_READS = /^(--check|-[cnl]|check|lint|fmt|vet|build)$/;

/** As much of the judge's `Build` as is needed here. */
interface Subject {
  readonly ws: Workspace;
  readonly change: TreeChange;
  readonly written: Written;
  readonly joined: Readonly<Record<string, number>>;
}

function runsOneOf(files: ReadonlySet<string>, words: readonly string[], folder: Folder): boolean {
  const [program = '', ...args] = launched(words);
  const isInterpreted = INTERPRETER.test(program) && !args.some((arg) => ONLY_READS.test(arg));
  const operands = args.filter((arg) => !arg.startsWith('-'));
  const script = isInterpreted ? operands.filter((arg, index) => index === 0 || SCRIPT.test(arg)) : [program];
  const spellings = script.flatMap((path) => [path, `${path}.js`, `${path.replaceAll('.', '/')}.py`]);
  return spellings.some((path) => files.has(folderAt(folder, path)?.path ?? ''));
}

async function isNewScript(
  { ws, change }: Subject,
  built: ReadonlySet<string>,
  { kind, name, folder }: ProjectScript,
): Promise<boolean> {
  if (kind === 'recipe')
    return [...built].some(
      (path) => /^((GNU)?make|\.?just)file$/i.test(nameOf(path)) && path === childOf(folder.path, nameOf(path)),
    );
  const manifest = childOf(folder.path, 'package.json');
  if (kind !== 'package' || name === '' || !built.has(manifest)) return false;
  const before = (await readFromTree(ws, change.baseline.tree, [manifest], MAX_SOURCE_BYTES)).get(manifest);
  return !String(before ?? '').includes(JSON.stringify(packageScripts(folder)[name]));
}

/** Whether the build wrote what decides the exit code. In `node cli.js | grep 6` it is grep that decides. */
async function isSelfWritten(build: Subject, built: ReadonlySet<string>, command: string): Promise<boolean> {
  const root = new Folder(build.ws, '');
  const reached = new ScriptReader(root, [...build.change.tree.keys()]).reach(command, root) ?? [];
  const scripts = reached.flatMap((each) => each.scripts);
  for (const script of scripts) if (await isNewScript(build, built, script)) return true;
  const runsBuilt = (words: readonly string[]): boolean =>
    reached.some((each) => String(each.words) === String(words) && runsOneOf(built, words, each.folder));
  // A script from before the build may run the new code, and judge its output.
  return [command, ...scripts.flatMap(({ kind, source }) => (kind === 'file' ? [] : source))]
    .flatMap((source) => statementsOf(source) ?? [])
    .some(({ commands }) => commands.length > 0 && commands.every(runsBuilt));
}

/** `runBefore` runs the command on the code from before the ticket, with the rails laid over it. */
export async function proofOf(
  build: Subject,
  run: TestRun,
  runBefore: () => Promise<CommandResult>,
): Promise<CheckProof> {
  const frozen = writtenPaths(build.written).filter((path) => !(path in build.joined));
  const built = new Set(build.change.paths).difference(new Set(frozen));
  const textOf = (file: string): string => String(readFromDisk(build.ws, file, MAX_SOURCE_BYTES) ?? '');
  const passed = run.tests.filter((test) => test.status === 'passed' && isRealTest(test, textOf));
  if (passed.length === 0 && (run.runners.length > 0 || NO_TEST.test(run.output))) return 'no-test';
  const isOnlyBuilt = passed.length > 0 && passed.every(({ file = '' }) => built.has(file));
  if (isOnlyBuilt || (await isSelfWritten(build, built, run.command))) return 'self-written';
  const before = await runBefore();
  return succeeded(before) ? 'passed' : before.ending === 'exited' ? 'fixed' : 'unknown';
}
