// Code that the model wrote where no diff shows it: in an ignored file, or among the notes in .adlc and .omo.
import { lstat } from '../base/files.ts';
import { at } from '../git/repo.ts';
import { fileNameOf } from '../workspace/layout.ts';
import { readLocal, writeLocal } from '../workspace/local-state.ts';
import { isCache } from '../workspace/path-kinds.ts';
import type { Workspace } from '../workspace/workspace.ts';

const CODE =
  /\.([cm]?[jt]sx?|vue|svelte|astro|py[ix]?|rb|php|pl|lua|r|jl|go|rs|zig|swift|dart|java|kts?|scala|groovy|clj|cs|fs|exs?|erl|hs|ml|[ch](c|h|pp|xx)?|mm?|(ba|z)?sh|ps1|sql)$/i;
const DEPENDENCY = /(^|\/)(\.?venv|site-packages|vendor|\.yarn|\.cache)\//;

const fileOf = (ticketId: string): string => `hidden-code/${fileNameOf(ticketId)}.json`;
const remembered = (ws: Workspace, ticketId: string): string[] => readLocal(ws, fileOf(ticketId)) ?? [];

/** `paths` are hidden files that the model wrote itself, not through a build step. Those that hold code are noted. */
export function rememberHiddenCode(ws: Workspace, ticketId: string, paths: readonly string[]): void {
  const code = paths.filter((path) => CODE.test(path) && !isCache(path) && !DEPENDENCY.test(path));
  if (code.length > 0) writeLocal(ws, fileOf(ticketId), [...new Set([...remembered(ws, ticketId), ...code])].sort());
}

/** Those that still exist. */
export const hiddenCode = (ws: Workspace, ticketId: string): string[] =>
  remembered(ws, ticketId).filter((path) => lstat(at(ws, path)));
