import { readLocal, writeLocal } from '../workspace/local-state.ts';
import type { Workspace } from '../workspace/workspace.ts';

const EVERY_MS = 7 * 24 * 3600 * 1000;
const FILE = 'maintained.json';

export const isMaintenanceDue = (ws: Workspace): boolean => Date.now() - (readLocal<number>(ws, FILE) ?? 0) >= EVERY_MS;

export const markMaintained = (ws: Workspace): void => writeLocal(ws, FILE, Date.now());
