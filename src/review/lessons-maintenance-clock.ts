import type { Workspace } from '../repo/workspace.ts';
import { readLocal, writeLocal } from '../repo/workspace-local-state.ts';

const EVERY_MS = 7 * 24 * 3600 * 1000;
const FILE = 'maintained.json';

export const isMaintenanceDue = (ws: Workspace): boolean => Date.now() - (readLocal<number>(ws, FILE) ?? 0) >= EVERY_MS;

export const markMaintained = (ws: Workspace): void => writeLocal(ws, FILE, Date.now());
