// What a path is: one of the lifecycle's files, a trust root, a test or a cache.

import { isWithin } from './files.ts';
import { sha256 } from './json.ts';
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

// What a path is for, by the names that test runners and their users usually give.

const TEST_FOLDER =
  /(^|\/)(tests?|specs?|e2e|testdata|test[-_]?(utils?|helpers?)|__(tests|mocks|fixtures|snapshots)__)\//;
const TEST_FILE =
  /[._-](test|spec)(-d)?\.\w+$|(^|\/)(test_[^/]*|tests)\.py$|(^|\/)test_(?!helper)[^/]*\.rb$|(^|\/)tests\/[^/]+\.rs$|(^|\/)tests\.rs$|[a-z]Tests?\.(java|kt|php)$/;
const SNAPSHOT =
  /(^|\/)__snapshots__\/|\.(snap|snapshot|ambr|golden)$|\.approved\.\w+$|(^|\/)tests?\/(.*\/)?snapshots\//;

/** A file that holds tests, as opposed to their fixtures and helpers. */
export const isTestFile = (path: string): boolean =>
  TEST_FILE.test(path) && !/(^|\/)(testdata|(__)?fixtures(__)?)\//.test(path);

export const isSnapshot = (path: string): boolean => SNAPSHOT.test(path);

/** A test, or a file that lies among tests. */
export const isTestPath = (path: string): boolean =>
  TEST_FOLDER.test(path) || TEST_FILE.test(path) || isSnapshot(path) || /(^|\/)(test_|conftest\.py$)/.test(path);

/** A fixture, helper, snapshot or conftest.py. P3 may write these beside the rails, and they freeze with them. */
export const isSupportFile = (path: string): boolean => isTestPath(path) && !isTestFile(path);

const CHANGELOG =
  /(^|\/)([Cc]hange[Ll]og|CHANGELOG|[Cc]hanges|CHANGES|History|HISTORY|NEWS|RELEASE[-_]?NOTES)(\.(md|rst|txt|adoc))?$|(^|\/)(\.changeset|changelog\.d|newsfragments)\/[^/]+\.(md|rst|txt)$/;

export const isChangelog = (path: string): boolean => CHANGELOG.test(path);

/** What running tests leaves beside them. Freezing these would fail every test run. */
const CACHE =
  /(^|\/)(\.git|node_modules|__pycache__|\.(pytest|mypy|ruff)_cache|\.hypothesis|\.DS_Store)(\/|$)|\.pyc$|\.sw[op]$/;
export const isCache = (path: string): boolean => CACHE.test(path);

// The files that decide how the gates work. The guard, proposals, the P4 gate and CI all ask here.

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
