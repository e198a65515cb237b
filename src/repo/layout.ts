// Where the lifecycle's files live, relative to the repository's root.
import { sha256 } from './base-hash.ts';
import { isWithin } from './base-paths.ts';
import { slugify } from './text.ts';

export const ADLC = '.adlc';
export const CONFIG = '.adlc/config.json';
export const POINTER = '.adlc/current-ticket.json';
export const LEGACY_STORE = '.adlc/tickets.json';
export const SHARDED_STORE = '.adlc/tickets';
export const LEGACY_ARCHIVE = '.adlc/tickets.archive.json';
export const SHARDED_ARCHIVE = '.adlc/ticket-archive';
export const ROOT_LEDGER = '.adlc/manifest.jsonl';
export const SEGMENTS = '.adlc/manifest.d';
export const SPECS = '.adlc/specs';
export const EVIDENCE = '.adlc/evidence';
export const FINDINGS = '.adlc/findings.jsonl';
export const LESSONS = '.adlc/lessons';
export const LENS_NOTES = '.adlc/lenses';
/** For the model's throwaway scripts. `init` has git ignore it. */
export const SCRATCH = '.adlc/scratch';
export const WORKFLOW = '.github/workflows/adlc-rails-guard.yml';
export const WORK_WORKFLOW = '.github/workflows/adlc-work.yml';
export const HANDOFFS = '.adlc/handoffs';
export const DENY_SENTINEL = '.adlc/.deny-store';

/** An id is free text; one that is not a safe file name gets one made from it. */
export const fileNameOf = (id: string): string =>
  /^\w[\w.-]{0,99}$/.test(id) ? id : `${slugify(id, 40) || 'ticket'}-${sha256(id).slice(0, 8)}`;

export const specPathOf = (id: string): string => `${SPECS}/${fileNameOf(id)}.md`;
export const evidenceDirOf = (id: string): string => `${EVIDENCE}/${fileNameOf(id)}`;

/** Lifecycle files and notes: never code, a stray, or part of a review. */
export const isOurs = (path: string): boolean => isWithin(path, ADLC) || isWithin(path, '.omo');
