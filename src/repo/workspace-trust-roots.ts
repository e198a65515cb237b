// The files that decide how the gates work. The guard, proposals, the P4 gate and CI all ask here.

import { isWithin } from './base-paths.ts';
import { CONFIG, SEGMENTS, SHARDED_STORE, WORK_WORKFLOW, WORKFLOW } from './layout.ts';

/** In the order in which GitHub looks. It reads the first that exists, and no other. */
export const CODEOWNERS_FILES: readonly string[] = ['.github/CODEOWNERS', 'CODEOWNERS', 'docs/CODEOWNERS'];

/** What pi loads from a project as settings, code or prompts. Other extensions may keep their state beside these. */
const LOADED_BY_PI = 'settings.json mcp.json extensions skills prompts themes SYSTEM.md APPEND_SYSTEM.md npm git'
  .split(' ')
  .map((name) => `.pi/${name}`);

/** The engine creates these with the first ticket or entry, so only a later change to one is a person's doing. */
export const STORE_MARKERS: readonly string[] = [`${SHARDED_STORE}/.store.json`, `${SEGMENTS}/.store.json`];

/** Files and folders, from the root. */
export const TRUST_ROOTS: readonly string[] = [
  CONFIG,
  '.adlc/admin.pub',
  ...STORE_MARKERS,
  WORKFLOW,
  WORK_WORKFLOW,
  ...CODEOWNERS_FILES,
  ...LOADED_BY_PI,
];

export function isTrustRoot(path: string, ignoresCase = false): boolean {
  const fold = (text: string): string => (ignoresCase ? text.toLowerCase() : text);
  // pi reads the .pi folder of whichever folder it is started in.
  const fromRoot = fold(path).replace(/^(?!\/).*\/(?=\.pi\/)/, '');
  return TRUST_ROOTS.some((root) => isWithin(fromRoot, fold(root)));
}
