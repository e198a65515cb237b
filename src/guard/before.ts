// Before a call: refuse it only if it is certain to do harm. The rest is left to the check after it.

import { dirname, join } from 'node:path';
import {
  askGit,
  catching,
  isBadInput,
  isCache,
  isText,
  type JsonObject,
  listDir,
  lstat,
  type Workspace,
} from '../repo/index.ts';
import { modelStrays } from '../ticket/index.ts';
import { fenceOf } from './fence.ts';
import { type IsModels, judgeLosses } from './losses.ts';
import { KIND_NAMES, keyOf, type Policy, type Refusal, realEntry, realPath, resolveAsPi } from './policy.ts';
import { changesGitState, type GitUse, gitChanges, readGitCall } from './shell/git-rules.ts';
import { absoluteIn, type Script } from './shell/script.ts';
import { type Touch, touchesOf } from './shell/touches.ts';
import type { ShellValue } from './shell/words.ts';

/** How many entries of a folder are looked at. What lies beyond is left to the check after the call. */
const MAX_WALKED = 5000;
const WRITER_NAME = /write|edit|create|delete|remove|move|rename|patch|save|append|replace/i;
const PATH_ARGUMENT = /^(path|file|file_?path|file_?name|dest(ination)?|target(_?(path|file))?|new_?path)$/i;

export interface CallRefusal extends Refusal {
  readonly rule: string;
}

export const READ_ONLY_TOOLS: ReadonlySet<string> = new Set(['read', 'grep', 'find', 'ls', 'tool_search']);

/** The one file that a call of `write` or `edit` opens. */
export const targetOf = (tool: string, input: JsonObject, cwd: string): string | undefined =>
  (tool === 'write' || tool === 'edit') && typeof input.path === 'string' ? resolveAsPi(input.path, cwd) : undefined;

/** A write through a symlink is judged where it lands, and a guarded name is guarded wherever it leads. */
function judgeWrite(
  policy: Policy,
  absolute: string,
  real: string = keyOf(policy.ws, realPath(absolute)),
): Refusal | undefined {
  const typed = keyOf(policy.ws, absolute);
  if (typed === real) return policy.refusal(real);
  return (
    policy.guardedRefusal(typed) ?? policy.guardedRefusal(keyOf(policy.ws, realEntry(absolute))) ?? policy.refusal(real)
  );
}

/** The files in a folder, as suffixes of its path; for a file, the empty suffix. */
function* filesBelow(absolute: string, enters: (suffix: string) => boolean): Generator<string> {
  if (!lstat(absolute)?.isDirectory()) return yield '';
  const queue = [''];
  let walked = 0;
  for (const suffix of queue) {
    if (!enters(suffix)) continue;
    for (const entry of listDir(join(absolute, suffix))) {
      if (++walked > MAX_WALKED) return;
      if (entry.isDirectory()) queue.push(join(suffix, entry.name));
      else yield join(suffix, entry.name);
    }
  }
}

/** The files below `from`, each as the guard would name it below `to`. Folders that are free to write are passed over. */
function keysBelow(policy: Policy, from: string, to: string = from): IteratorObject<string> {
  const { ws } = policy;
  const matters = (suffix: string): boolean => {
    const absolute = join(to, suffix);
    const folder = keyOf(ws, absolute);
    if (ws.local.startsWith(absolute) || policy.mayHoldGuarded(folder)) return true;
    return folder !== absolute && !isCache(folder) && !policy.ignored.ignoresFolder(folder);
  };
  return filesBelow(from, matters).map((suffix) => keyOf(ws, join(to, suffix)));
}

/** The model may clear away a stray of its own that git does not track. */
function isLeftover({ ws, active }: Policy, { kind, path }: Refusal): boolean {
  const began = (active?.snapshot.context.base?.at || Number.POSITIVE_INFINITY) * 1000;
  const isNew = (kind === 'scope' || kind === 'phase') && (lstat(join(ws.root, path))?.birthtimeMs ?? 0) >= began;
  return (
    isNew &&
    modelStrays(ws, active?.ticket.id ?? '').has(path) &&
    askGit(ws.root, ['--literal-pathspecs', 'ls-files', '--', path]) === ''
  );
}

function judgeTouch(policy: Policy, { how, path, source, isRecursive }: Touch): Refusal | undefined {
  const stats = lstat(path);
  if (how === 'remove') {
    if (!stats || (stats.isDirectory() && !isRecursive)) return undefined;
    const refusals = keysBelow(policy, realEntry(path)).map((key) => policy.refusal(key));
    return refusals.find((refusal) => refusal && !isLeftover(policy, refusal));
  }
  const origin = source === undefined ? undefined : lstat(source);
  if (source && origin?.isDirectory())
    return keysBelow(policy, source, realPath(path))
      .map((key) => policy.refusal(key))
      .find(Boolean);
  if (stats?.isDirectory() || (how === 'create' && stats) || (how === 'alter' && !stats)) return undefined;
  // The source does not exist yet, so it may be a folder, and git may ignore a folder of this name.
  if (source && !origin && !policy.refusal(keyOf(policy.ws, join(realPath(path), 'file'))))
    return policy.guardedRefusal(keyOf(policy.ws, realEntry(path)));
  return how === 'replace' ? policy.refusal(keyOf(policy.ws, realEntry(path))) : judgeWrite(policy, path);
}

function judgeGit(policy: Policy, use: GitUse): CallRefusal | undefined {
  const changes = gitChanges(use);
  if (!changes) return undefined;
  const keys = changes.paths.values().flatMap((path) => keysBelow(policy, realEntry(path)));
  const path = keys.find((key) => policy.guardedKindOf(key) && !key.endsWith('/.lineage'));
  const kind = path === undefined ? undefined : policy.guardedKindOf(path);
  if (path === undefined || !kind) return undefined;
  const text = `git ${use.subcommand} would change ${path}, which is ${KIND_NAMES[kind]}. ${changes.rule.advice}.`;
  return { rule: changes.rule.id, kind, path, text };
}

function judgeWrites(policy: Policy, { invocations }: Script): CallRefusal | undefined {
  const folders = new Set<ShellValue>();
  let knowsGitState = !policy.state.away;
  for (const invocation of invocations) {
    const use = invocation.program === 'git' ? readGitCall(invocation) : undefined;
    const verdict = use && knowsGitState ? catching(isBadInput, () => judgeGit(policy, use)) : undefined;
    if (verdict) return verdict;
    if (invocation.program === 'git' && changesGitState(use)) knowsGitState = false;
    if (invocation.program === 'mkdir') for (const arg of invocation.args) folders.add(absoluteIn(invocation.cwd, arg));
    const acting = use?.subcommand === 'mv' ? { ...use, program: 'mv' } : invocation;
    for (const touch of catching(isBadInput, () => touchesOf(acting, folders)) ?? []) {
      const refusal = catching(isBadInput, () => judgeTouch(policy, touch));
      if (refusal) return { ...refusal, rule: touch.rule };
    }
  }
  return undefined;
}

export function judgeScript(policy: Policy, script: Script, isModels: IsModels = () => false): CallRefusal | undefined {
  const written = judgeWrites(policy, script);
  if (written) return written;
  // A worker's repository holds nothing that only the person has.
  const fence = fenceOf(policy.ws);
  const hasTicket = policy.active || policy.state.away;
  const refusal = fence ? fence.judgeScript(script) : hasTicket && judgeLosses(policy, script, isModels);
  return refusal ? { ...refusal, rule: refusal.kind } : undefined;
}

/** The paths that a script is sure to write or remove. */
export function namedPaths(ws: Workspace, { invocations }: Script): string[] {
  const keyFor = ({ how, path }: Touch): string =>
    keyOf(ws, how === 'remove' || how === 'replace' ? realEntry(path) : realPath(path));
  return invocations.flatMap(
    (invocation) => catching(isBadInput, () => touchesOf(invocation, new Set()).map(keyFor)) ?? [],
  );
}

/** What another tool does with a path is unknown, so only a guarded file or the fence is reason enough to stop it. */
function judgeArguments(policy: Policy, input: JsonObject, cwd: string): Refusal | undefined {
  const judge = (path: string): Refusal | undefined =>
    catching(isBadInput, () => {
      const real = realPath(resolveAsPi(path, cwd));
      // The argument may be no file's name at all, such as /users in a request.
      const isFile = lstat(real) || (lstat(dirname(real)) && dirname(dirname(real)) !== dirname(real));
      return (
        policy.guardedRefusal(keyOf(policy.ws, real)) ?? (isFile ? fenceOf(policy.ws)?.judgePath(real) : undefined)
      );
    });
  const paths = Object.entries(input).flatMap(([name, value]) =>
    PATH_ARGUMENT.test(name) && isText(value) ? value : [],
  );
  return paths.map(judge).find(Boolean);
}

/** For every tool but bash. `real` is where its target leads, if the caller knows already. */
export function judgeTool(
  policy: Policy,
  tool: string,
  input: JsonObject,
  cwd: string,
  real?: string,
): CallRefusal | undefined {
  const target = targetOf(tool, input, cwd);
  if (!target && !WRITER_NAME.test(tool)) return undefined;
  const refusal = target
    ? (judgeWrite(policy, target, real) ?? fenceOf(policy.ws)?.judgePath(realPath(target)))
    : judgeArguments(policy, input, cwd);
  return refusal && { ...refusal, rule: `${tool} tool` };
}
