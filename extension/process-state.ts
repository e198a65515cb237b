// What must outlive /reload, which resets every module.

interface ProcessState {
  key?: string;
  /** By repository root: the sessions whose deny could not be written. */
  readonly unrecorded: Map<string, Set<string>>;
}

const SLOT = Symbol.for('adlc-pi');
const holder = globalThis as { [SLOT]?: ProcessState };
holder[SLOT] ??= { unrecorded: new Map() };
const state = holder[SLOT];

/** pi's shell and MCP servers inherit the whole environment, so the key leaves it. */
export function takeManifestKey(): void {
  state.key = process.env.ADLC_MANIFEST_KEY || state.key;
  delete process.env.ADLC_MANIFEST_KEY;
}

export const manifestKey = (): string | undefined => state.key;

export function unrecordedDenies(root: string): Set<string> {
  const known = state.unrecorded.get(root) ?? new Set<string>();
  state.unrecorded.set(root, known);
  return known;
}
