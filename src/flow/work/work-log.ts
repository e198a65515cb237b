// A plain-text log for each ticket: what was installed, said, called and answered.

import { appendFileSync, renameSync } from 'node:fs';
import { catching, isSystemError } from '../../repo/errors.ts';
import { lstat, MIB } from '../../repo/files.ts';
import { printable } from '../../repo/text.ts';

/** The log is two files of about this size. */
const MAX_LOG_BYTES = 4 * MIB;
const MAX_ENTRY_CHARS = 4000;

export type Log = (kind: string, text: string) => void;

const withoutMiddle = (text: string): string =>
  text.length <= MAX_ENTRY_CHARS
    ? text
    : `${text.slice(0, MAX_ENTRY_CHARS / 2)}\n…\n${text.slice(-MAX_ENTRY_CHARS / 2)}`;

/** An entry that cannot be written, as on a full disk, is dropped. */
export const logTo =
  (path: string): Log =>
  (kind, text) => {
    const body = printable(withoutMiddle(text.trim())).replaceAll('\n', '\n    ');
    if (body === '') return;
    catching(isSystemError, () => {
      if ((lstat(path)?.size ?? 0) > MAX_LOG_BYTES) renameSync(path, `${path}.old`);
      appendFileSync(path, `${new Date().toISOString().slice(0, 19)}Z ${kind}: ${body}\n`);
    });
  };
