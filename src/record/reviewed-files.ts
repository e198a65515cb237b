// The files that a review saw, from the list in its evidence.
import { readBytes } from '../base/files.ts';
import { isRecord, type JsonObject } from '../base/json.ts';
import { jsonValueOf } from '../base/reformatted.ts';
import { at } from '../git/repo.ts';
import type { Entry } from '../ledger/entry.ts';
import type { Workspace } from '../workspace/workspace.ts';
import { isUnchanged } from './artifacts.ts';

export interface ReviewedFile {
  readonly path: string;
  /** Tree entries; null where there was no such file. */
  readonly before: string | null;
  readonly after: string | null;
}

/** A JSON file that an entry names by its hash. Undefined unless it is as recorded. */
export function recordedJson(ws: Workspace, { path, hash }: JsonObject): JsonObject | undefined {
  if (typeof path !== 'string' || !isUnchanged(ws, { path, hash })) return undefined;
  const value = jsonValueOf(path, readBytes(at(ws, path)));
  return isRecord(value) ? value : undefined;
}

export const inputsOf = (review: Entry | undefined): JsonObject =>
  isRecord(review?.reviewPacket) && isRecord(review.reviewPacket.inputs) ? review.reviewPacket.inputs : {};

/** Empty for a review that was made outside pi. */
export function filesIn(inputs: unknown): ReviewedFile[] {
  const files = isRecord(inputs) && Array.isArray(inputs.files) ? inputs.files : [];
  return files.filter((file) => isRecord(file) && typeof file.path === 'string' && 'after' in file);
}
