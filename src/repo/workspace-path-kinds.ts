// What a path is for, by the names that test runners and their users usually give.

const TEST_FOLDER =
  /(^|\/)(tests?|specs?|e2e|testdata|test[-_]?(utils?|helpers?)|__(tests|mocks|fixtures|snapshots)__)\//;
const TEST_FILE =
  /[._-](test|spec)(-d)?\.\w+$|(^|\/)test_[^/]*\.py$|(^|\/)tests\/[^/]+\.rs$|(^|\/)tests\.rs$|[a-z]Tests?\.(java|kt)$/;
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

/** What running tests leaves beside them. Freezing these would fail every test run. */
const CACHE =
  /(^|\/)(\.git|node_modules|__pycache__|\.(pytest|mypy|ruff)_cache|\.hypothesis|\.DS_Store)(\/|$)|\.pyc$|\.sw[op]$/;
export const isCache = (path: string): boolean => CACHE.test(path);
